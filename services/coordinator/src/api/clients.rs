//! The service that clients call. A call that takes more than a few lines is in a module beside this one.

use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use serde_json::json;
use tonic::{Request, Response, Status, Streaming};
use withy_proto::v1;
use withy_run::{Pause, words};

use super::call::{self, Call};
use super::records::{self, Chunks};
use super::updates::{Role, updates};
use super::{Answer, disk, hosting, inbox, memory, upkeep};
use crate::machine::{Cancellation, RequestId};
use crate::runs::{Runs, RunsError};
use crate::spec::RunId;
use crate::team::{Team, TeamError};
use crate::wire::{required, spec, view};

type Updates = BoxStream<'static, Result<v1::Run, Status>>;

pub struct Clients {
    pub runs: Arc<Runs>,
    pub team: Option<Arc<Team>>,
    pub health: upkeep::Health,
}

#[tonic::async_trait]
impl v1::coordinator_server::Coordinator for Clients {
    type StartRunStream = Updates;
    type ResumeRunStream = Updates;
    type WatchRunStream = Updates;
    type GetTranscriptStream = Chunks;
    type GetDiffStream = Chunks;
    type GetTraceStream = Chunks;
    type GetPackStream = Chunks;
    type GetAuditStream = Chunks;

    async fn get_version(&self, request: Request<v1::GetVersionRequest>) -> Answer<v1::Version> {
        let server = hosting::terms(&self.open(request)?.0).await?;
        Ok(Response::new(v1::Version {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            server,
            protocol: withy_proto::PROTOCOL,
        }))
    }

    async fn start_run(&self, request: Request<v1::StartRunRequest>) -> Answer<Updates> {
        let (call, request) = self.open(request)?;
        let spec = Arc::new(hosting::admit(&call, request.spec.try_into()?).await?);
        let run_owner = call.run_owner(&spec, request.belongings, request.is_interactive).await?;
        let driven = self.runs.start(spec.clone(), run_owner).await?;
        let updates = updates(driven, Role::of_starter(request.is_detached));
        call.record(&spec.id, None, "Start", json!({ "base": spec.base.as_str() })).await;
        Ok(Response::new(updates))
    }

    async fn resume_run(&self, request: Request<v1::ResumeRunRequest>) -> Answer<Updates> {
        let (call, request) = self.open(request)?;
        let spec = call.spec(request.run).await?;
        let budget = spec::budget(request.budget)?.checked().map_err(crate::wire::Invalid::new)?;
        if let Some(ceiling) = call.ceiling(&spec).await? {
            ceiling.check(budget).map_err(TeamError::Refused)?;
        }
        let run_owner = call.run_owner(&spec, request.belongings, request.is_interactive).await?;
        let Some(driven) = self.runs.resume(&spec.id, run_owner, budget).await? else {
            return self.as_it_stands(&spec.id).await;
        };
        let updates = updates(driven, Role::of_starter(request.is_detached));
        let limits = json!({ "max_tokens": budget.max_tokens, "max_usd": budget.max_usd });
        call.record(&spec.id, None, "Resume", limits).await;
        Ok(Response::new(updates))
    }

    async fn pause_run(&self, request: Request<v1::RunName>) -> Answer<v1::PauseRunResponse> {
        let (call, name) = self.open(request)?;
        let id = call.find(Some(name)).await?;
        if let Some(driven) = self.runs.driven(&id) {
            driven.pause(Pause::Asked);
            call.record(&id, None, "Pause", json!({})).await;
        }
        Ok(Response::new(v1::PauseRunResponse {}))
    }

    async fn watch_run(&self, request: Request<v1::WatchRunRequest>) -> Answer<Updates> {
        let (call, v1::WatchRunRequest { run, is_interactive, is_owner }) = self.open(request)?;
        let id = call.find(run).await?;
        match self.runs.driven(&id) {
            Some(driven) => {
                Ok(Response::new(updates(driven, Role { is_owner, is_attendant: is_interactive })))
            }
            // The run is paused only until the next coordinator is up.
            None if self.team.is_some() && self.runs.is_stopping() => {
                Err(RunsError::Stopping.into())
            }
            None => self.as_it_stands(&id).await,
        }
    }

    async fn cancel_run(&self, request: Request<v1::EndRunRequest>) -> Answer<v1::EndRunResponse> {
        let (call, v1::EndRunRequest { run, by }) = self.open(request)?;
        self.runs.cancel(&call.find(run).await?, Cancellation::gentle(&call.name(by))).await?;
        Ok(Response::new(v1::EndRunResponse {}))
    }

    async fn kill_run(&self, request: Request<v1::EndRunRequest>) -> Answer<v1::EndRunResponse> {
        let (call, v1::EndRunRequest { run, by }) = self.open(request)?;
        self.runs.cancel(&call.find(run).await?, Cancellation::kill(&call.name(by))).await?;
        Ok(Response::new(v1::EndRunResponse {}))
    }

    async fn kill_all(&self, request: Request<v1::KillAllRequest>) -> Answer<v1::ListRunsResponse> {
        let (call, request) = self.open(request)?;
        let order = Cancellation::kill(&call.name(request.by));
        let kills = call.driven().await.into_iter().map(async |driven| {
            let id = driven.run.read().await.spec.id.clone();
            if !call.owns(&id, &view::outline(&*driven.run.read().await))
                && call.check_admin().is_err()
            {
                return Ok(None);
            }
            self.runs.cancel(&id, order.clone()).await?;
            Ok(Some(view::outline(&*driven.run.read().await)))
        });
        // One run that fails must not spare the others.
        let runs: Result<_, Status> = futures::future::join_all(kills)
            .await
            .into_iter()
            .filter_map(Result::transpose)
            .collect();
        Ok(Response::new(v1::ListRunsResponse { runs: runs?, ..Default::default() }))
    }

    async fn list_runs(
        &self,
        request: Request<v1::ListRunsRequest>,
    ) -> Answer<v1::ListRunsResponse> {
        let (call, request) = self.open(request)?;
        let mut runs = Vec::new();
        let mut unreadable = Vec::new();
        for id in call.list(&request.repository).await? {
            match self.runs.summary(&id).await {
                Ok(summary) => runs.extend(summary.run),
                Err(error) => unreadable.push(format!("run {id} is left out: {error}")),
            }
        }
        Ok(Response::new(v1::ListRunsResponse { runs, unreadable }))
    }

    async fn get_run(&self, request: Request<v1::RunName>) -> Answer<v1::Run> {
        let (call, name) = self.open(request)?;
        Ok(Response::new(view::whole(&*call.read(Some(name)).await?)))
    }

    async fn get_run_detail(&self, request: Request<v1::RunName>) -> Answer<v1::RunDetail> {
        let (call, name) = self.open(request)?;
        Ok(Response::new(view::detail(&*call.read(Some(name)).await?)))
    }

    async fn get_task_detail(
        &self,
        request: Request<v1::GetTaskDetailRequest>,
    ) -> Answer<v1::TaskDetail> {
        let (call, request) = self.open(request)?;
        records::task_detail(&call, request).await
    }

    async fn get_spec(&self, request: Request<v1::RunName>) -> Answer<v1::RunSpec> {
        let (call, name) = self.open(request)?;
        Ok(Response::new(call.spec(Some(name)).await?.as_ref().into()))
    }

    async fn dismiss_run(&self, request: Request<v1::RunName>) -> Answer<v1::DismissRunResponse> {
        let (call, name) = self.open(request)?;
        let id = call.find(Some(name)).await?;
        self.runs.dismiss(&id).await?;
        call.record(&id, None, "Dismiss", json!({})).await;
        Ok(Response::new(v1::DismissRunResponse {}))
    }

    async fn get_plan(&self, request: Request<v1::RunName>) -> Answer<v1::Plan> {
        let (call, name) = self.open(request)?;
        Ok(Response::new((&call.spec(Some(name)).await?.plan).into()))
    }

    async fn get_transcript(&self, request: Request<v1::GetTranscriptRequest>) -> Answer<Chunks> {
        let (call, request) = self.open(request)?;
        records::transcript(&call, request).await
    }

    async fn get_diff(&self, request: Request<v1::GetDiffRequest>) -> Answer<Chunks> {
        let (call, request) = self.open(request)?;
        records::diff(&call, request).await
    }

    async fn get_trace(&self, request: Request<v1::RunName>) -> Answer<Chunks> {
        let (call, name) = self.open(request)?;
        records::trace(&call, name).await
    }

    async fn get_pack(&self, request: Request<v1::GetPackRequest>) -> Answer<Chunks> {
        let (call, request) = self.open(request)?;
        records::pack(&call, request).await
    }

    async fn check_commit(&self, request: Request<v1::CheckCommitRequest>) -> Answer<v1::Verdict> {
        let (call, request) = self.open(request)?;
        let spec = call.spec(request.run).await?;
        let commit = spec::commit(&request.commit)?;
        let run_owner = call.run_owner(&spec, request.belongings, false).await?;
        call.record(&spec.id, None, "Check", json!({ "commit": commit.as_str() })).await;
        let mut spec = Arc::unwrap_or_clone(spec);
        if let Some(refs) = spec::refs(request.refs, request.default_branch)? {
            spec.repository.refs = refs;
        }
        Ok(Response::new(self.runs.check(spec, commit, run_owner).await?.into()))
    }

    async fn check_spec(&self, request: Request<v1::StartRunRequest>) -> Answer<v1::Verdict> {
        let (call, request) = self.open(request)?;
        let spec = Arc::new(hosting::admit(&call, request.spec.try_into()?).await?);
        let run_owner = call.run_owner(&spec, request.belongings, false).await?;
        let spec = Arc::unwrap_or_clone(spec);
        Ok(Response::new(self.runs.check_spec(spec, request.filters, run_owner).await?.into()))
    }

    async fn conclude_loop(
        &self,
        request: Request<v1::ConcludeLoopRequest>,
    ) -> Answer<v1::ConcludeLoopResponse> {
        let (call, request) = self.open(request)?;
        let id =
            call.find(Some(v1::RunName { repository: String::new(), name: request.run })).await?;
        self.runs.conclude(&id, words::one_line(&request.text, 500)).await?;
        Ok(Response::new(v1::ConcludeLoopResponse {}))
    }

    async fn get_memory(
        &self,
        request: Request<v1::GetMemoryRequest>,
    ) -> Answer<v1::MemoryListing> {
        let (call, request) = self.open(request)?;
        memory::get(&call, request).await.map(Response::new)
    }

    async fn change_memory(
        &self,
        request: Request<v1::ChangeMemoryRequest>,
    ) -> Answer<v1::ChangeMemoryResponse> {
        let (call, request) = self.open(request)?;
        memory::change(&call, request).await.map(Response::new)
    }

    async fn list_notices(&self, request: Request<v1::ListRunsRequest>) -> Answer<v1::Notices> {
        let (call, request) = self.open(request)?;
        let notes = memory::waiting(&call, spec::repository(&request.repository)?);
        Ok(Response::new(v1::Notices { alerts: self.health.alerts(), notes }))
    }

    async fn check_health(&self, request: Request<v1::CheckHealthRequest>) -> Answer<v1::Notices> {
        let (call, request) = self.open(request)?;
        self.health.check(&call, request).await.map(Response::new)
    }

    async fn get_stats(&self, request: Request<v1::GetStatsRequest>) -> Answer<v1::Stats> {
        let (call, request) = self.open(request)?;
        upkeep::stats(&call, request).await.map(Response::new)
    }

    async fn list_requests(
        &self,
        request: Request<v1::ListRunsRequest>,
    ) -> Answer<v1::ListRequestsResponse> {
        let (call, request) = self.open(request)?;
        let requests = inbox::list(&call, spec::repository(&request.repository)?).await;
        Ok(Response::new(v1::ListRequestsResponse { requests }))
    }

    async fn answer_request(
        &self,
        request: Request<v1::AnswerRequestRequest>,
    ) -> Answer<v1::OpenRequest> {
        let (call, v1::AnswerRequestRequest { id, answer, for_run, is_to_question }) =
            self.open(request)?;
        let answer = required(answer, "answer")?;
        let answer = v1::Answer { by: call.name(answer.by), ..answer };
        inbox::answer(&call, RequestId(id), answer.into(), for_run, is_to_question)
            .await
            .map(Response::new)
    }

    async fn add_rule(&self, request: Request<v1::AddRuleRequest>) -> Answer<v1::AddRuleResponse> {
        let (call, v1::AddRuleRequest { run, rule }) = self.open(request)?;
        inbox::add_rule(&call, &*call.spec(run).await?, spec::rule(rule)?).await?;
        Ok(Response::new(v1::AddRuleResponse {}))
    }

    async fn list_stored_runs(
        &self,
        request: Request<v1::ListStoredRunsRequest>,
    ) -> Answer<v1::ListStoredRunsResponse> {
        self.open(request)?.0.check_admin()?;
        Ok(Response::new(v1::ListStoredRunsResponse { runs: disk::list(&self.runs).await? }))
    }

    async fn remove_run(&self, request: Request<v1::RunName>) -> Answer<v1::RemoveRunResponse> {
        let (call, name) = self.open(request)?;
        call.check_admin()?;
        let id = call.find(Some(name)).await?;
        self.runs.remove(&id).await?;
        tracing::info!(run = %id, token = call.caller.name, what = "Remove", "a token acted");
        Ok(Response::new(v1::RemoveRunResponse {}))
    }

    async fn claim_runs(
        &self,
        request: Request<v1::ClaimRunsRequest>,
    ) -> Answer<v1::ClaimRunsResponse> {
        if self.team.is_some() {
            return Err(Status::failed_precondition(
                "on a team's server, a repository goes by its name and not its place",
            ));
        }
        disk::claim(&self.runs, request.into_inner()).await?;
        Ok(Response::new(v1::ClaimRunsResponse {}))
    }

    async fn steer_task(
        &self,
        request: Request<v1::SteerTaskRequest>,
    ) -> Answer<v1::SteerTaskResponse> {
        let (call, v1::SteerTaskRequest { run, task, text }) = self.open(request)?;
        let (spec, task) = call.task(run, &task).await?;
        self.runs.steer(&spec.id, task, &text).await?;
        call.record(&spec.id, Some(task), "Steer", json!({})).await;
        Ok(Response::new(v1::SteerTaskResponse {}))
    }

    async fn retry_task(
        &self,
        request: Request<v1::RetryTaskRequest>,
    ) -> Answer<v1::RetryTaskResponse> {
        let (call, v1::RetryTaskRequest { run, task }) = self.open(request)?;
        let (spec, task) = call.task(run, &task).await?;
        self.runs.retry(&spec.id, task).await?;
        call.record(&spec.id, Some(task), "Retry", json!({})).await;
        Ok(Response::new(v1::RetryTaskResponse {}))
    }

    async fn accept_plan(
        &self,
        request: Request<v1::AcceptPlanRequest>,
    ) -> Answer<v1::AcceptPlanResponse> {
        let (call, v1::AcceptPlanRequest { run, draft }) = self.open(request)?;
        let id = call.find(run).await?;
        self.runs.accept(&id, draft).await?;
        call.record(&id, None, "Accept", json!({})).await;
        Ok(Response::new(v1::AcceptPlanResponse {}))
    }

    async fn get_audit(&self, request: Request<v1::RunName>) -> Answer<Chunks> {
        let (call, name) = self.open(request)?;
        records::audit(&call, name).await
    }

    async fn get_holdings(&self, request: Request<v1::GetHoldingsRequest>) -> Answer<v1::Holdings> {
        let (call, request) = self.open(request)?;
        hosting::holdings(&call, &request.repository).await.map(Response::new)
    }

    async fn send_history(
        &self,
        request: Request<Streaming<v1::HistoryPiece>>,
    ) -> Answer<v1::SendHistoryResponse> {
        let (call, pieces) = self.open(request)?;
        hosting::receive(&call, pieces).await?;
        Ok(Response::new(v1::SendHistoryResponse {}))
    }
}

impl Clients {
    fn open<T>(&self, request: Request<T>) -> Result<(Call<'_>, T), Status> {
        let call =
            Call { runs: &self.runs, team: self.team.as_deref(), caller: call::caller(&request)? };
        Ok((call, request.into_inner()))
    }

    async fn as_it_stands(&self, id: &RunId) -> Answer<Updates> {
        let run = view::whole(&*self.runs.get(id).await?.read().await);
        Ok(Response::new(stream::iter([Ok(run)]).boxed()))
    }
}
