//! The service that clients call. A call that takes more than a few lines is in a module beside this one.

use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use serde_json::json;
use tonic::{Request, Response, Status, Streaming};
use withy_proto::v1;
use withy_run::words;

use super::call::{self, Call};
use super::publications::Publications;
use super::records::{self, Chunks};
use super::updates::Updates;
use super::{Answer, background, disk, hosting, inbox, memory};
use crate::machine::{Cancellation, RequestId};
use crate::runs::Runs;
use crate::series::{AllSeries, Schedules};
use crate::team::Team;
use crate::wire::{required, spec, view};

pub struct Clients {
    pub runs: Arc<Runs>,
    pub series: Arc<AllSeries>,
    pub schedules: Arc<Schedules>,
    pub team: Option<Arc<Team>>,
    pub health: background::Health,
    pub templates: hosting::Templates,
    pub publications: Publications,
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
    type GetBackupStream = Chunks;
    type WatchPublicationsStream = BoxStream<'static, Result<v1::Publication, Status>>;
    type HoldScheduleStream = BoxStream<'static, Result<v1::Schedule, Status>>;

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
        call.start_run(request).await.map(Response::new)
    }

    async fn resume_run(&self, request: Request<v1::ResumeRunRequest>) -> Answer<Updates> {
        let (call, request) = self.open(request)?;
        call.resume(request).await.map(Response::new)
    }

    async fn pause_run(&self, request: Request<v1::RunName>) -> Answer<v1::PauseRunResponse> {
        let (call, name) = self.open(request)?;
        call.pause(name).await?;
        Ok(Response::new(v1::PauseRunResponse {}))
    }

    async fn watch_run(&self, request: Request<v1::WatchRunRequest>) -> Answer<Updates> {
        let (call, request) = self.open(request)?;
        call.watch(request).await.map(Response::new)
    }

    async fn cancel_run(&self, request: Request<v1::EndRunRequest>) -> Answer<v1::EndRunResponse> {
        let (call, request) = self.open(request)?;
        call.end(request, Cancellation::graceful).await?;
        Ok(Response::new(v1::EndRunResponse {}))
    }

    async fn kill_run(&self, request: Request<v1::EndRunRequest>) -> Answer<v1::EndRunResponse> {
        let (call, request) = self.open(request)?;
        call.end(request, Cancellation::kill).await?;
        Ok(Response::new(v1::EndRunResponse {}))
    }

    async fn kill_all(&self, request: Request<v1::KillAllRequest>) -> Answer<v1::ListRunsResponse> {
        let (call, request) = self.open(request)?;
        let runs = call.kill_all(Cancellation::kill(&call.name(request.by))).await?;
        Ok(Response::new(v1::ListRunsResponse { runs, ..Default::default() }))
    }

    async fn start_series(&self, request: Request<v1::StartSeriesRequest>) -> Answer<v1::Series> {
        let (call, request) = self.open(request)?;
        call.start_series(request).await.map(Response::new)
    }

    async fn get_series(&self, request: Request<v1::GetSeriesRequest>) -> Answer<v1::Series> {
        let (call, request) = self.open(request)?;
        call.get_series(request).await.map(Response::new)
    }

    async fn adopt_loop(&self, request: Request<v1::Series>) -> Answer<v1::AdoptLoopResponse> {
        let (call, series) = self.open(request)?;
        call.adopt_loop(series).await?;
        Ok(Response::new(v1::AdoptLoopResponse {}))
    }

    async fn hold_schedule(
        &self,
        request: Request<v1::Schedule>,
    ) -> Answer<Self::HoldScheduleStream> {
        let (call, first) = self.open(request)?;
        let (schedule, hold) = self.schedules.hold(&call.caller, first).await?;
        let held = stream::once(async move {
            let _hold = hold;
            std::future::pending().await
        });
        Ok(Response::new(stream::iter([Ok(schedule)]).chain(held).boxed()))
    }

    async fn begin_firing(&self, request: Request<v1::ScheduleName>) -> Answer<v1::Schedule> {
        let (call, name) = self.open(request)?;
        Ok(Response::new(self.schedules.begin_firing(&call.caller, name).await?))
    }

    async fn end_firing(&self, request: Request<v1::EndFiringRequest>) -> Answer<v1::Schedule> {
        let (call, request) = self.open(request)?;
        Ok(Response::new(self.schedules.end_firing(&call.caller, request).await?))
    }

    async fn list_runs(
        &self,
        request: Request<v1::ListRunsRequest>,
    ) -> Answer<v1::ListRunsResponse> {
        let (call, request) = self.open(request)?;
        call.list_runs(request).await.map(Response::new)
    }

    async fn get_run(&self, request: Request<v1::RunName>) -> Answer<v1::Run> {
        let (call, name) = self.open(request)?;
        let run = view::whole(&*call.read(Some(name)).await?);
        Ok(Response::new(call.describe(run).await?))
    }

    async fn get_run_detail(&self, request: Request<v1::RunName>) -> Answer<v1::RunDetail> {
        let (call, name) = self.open(request)?;
        let mut detail = view::detail(&*call.read(Some(name)).await?);
        detail.run = Some(call.describe(detail.run.unwrap_or_default()).await?);
        Ok(Response::new(detail))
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
        call.dismiss(&id).await?;
        call.record(&id, None, "Dismiss", json!({})).await;
        Ok(Response::new(v1::DismissRunResponse {}))
    }

    async fn note_pull_request(
        &self,
        request: Request<v1::NotePullRequestRequest>,
    ) -> Answer<v1::NotePullRequestResponse> {
        let (call, request) = self.open(request)?;
        records::note_pull_request(&call, request).await
    }

    async fn set_template(&self, request: Request<v1::RunSpec>) -> Answer<v1::SetTemplateResponse> {
        let (call, spec) = self.open(request)?;
        self.templates.set(&call, spec)?;
        Ok(Response::new(v1::SetTemplateResponse {}))
    }

    async fn list_templates(
        &self,
        request: Request<v1::ListTemplatesRequest>,
    ) -> Answer<v1::ListTemplatesResponse> {
        let templates = self.templates.list(&self.open(request)?.0);
        Ok(Response::new(v1::ListTemplatesResponse { templates }))
    }

    async fn open_pull_request(&self, request: Request<v1::RunName>) -> Answer<v1::Publication> {
        let (call, name) = self.open(request)?;
        self.publications.ask(&call, name).await.map(Response::new)
    }

    async fn watch_publications(
        &self,
        request: Request<v1::ListRunsRequest>,
    ) -> Answer<Self::WatchPublicationsStream> {
        let (call, request) = self.open(request)?;
        Ok(Response::new(self.publications.watch(&call, &request.repository)?.map(Ok).boxed()))
    }

    async fn end_publication(&self, request: Request<v1::Publication>) -> Answer<v1::Publication> {
        let (call, publication) = self.open(request)?;
        self.publications.end(&call, publication.clone()).await?;
        Ok(Response::new(publication))
    }

    async fn get_fleet(&self, request: Request<v1::GetFleetRequest>) -> Answer<v1::Fleet> {
        let call = self.open(request)?.0;
        call.check_admin()?;
        Ok(Response::new(crate::fleet::of(&self.runs.launcher, &call.team()?.tokens)))
    }

    async fn get_backup(&self, request: Request<v1::GetBackupRequest>) -> Answer<Chunks> {
        let call = self.open(request)?.0;
        call.check_admin()?;
        tracing::info!(token = call.caller.name, what = "Backup", "a token acted");
        let pieces = crate::backup::write(self.runs.home.clone(), self.runs.journal.clone());
        let chunk = |piece: std::io::Result<Vec<u8>>| Ok(v1::Chunk { data: piece?.into() });
        Ok(Response::new(pieces.map(chunk).boxed()))
    }

    async fn get_plan(&self, request: Request<v1::RunName>) -> Answer<v1::Plan> {
        let (call, name) = self.open(request)?;
        Ok(Response::new((&call.spec(Some(name)).await?.plan).into()))
    }

    async fn get_transcript(&self, request: Request<v1::GetTranscriptRequest>) -> Answer<Chunks> {
        let (call, request) = self.open(request)?;
        records::transcript(&call, request).await
    }

    async fn get_picture(&self, request: Request<v1::GetPictureRequest>) -> Answer<v1::Picture> {
        let (call, request) = self.open(request)?;
        records::picture(&call, request).await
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
        if let Some(command) = request.command {
            spec.plan.set_check(command);
            if request.is_unconfined && self.team.is_none() {
                spec.plan.leave_sandbox();
            }
        }
        Ok(Response::new(self.runs.check(spec, commit, run_owner).await?.into()))
    }

    async fn check_spec(&self, request: Request<v1::StartRunRequest>) -> Answer<v1::Verdict> {
        let (call, request) = self.open(request)?;
        let spec = Arc::new(hosting::admit(&call, request.spec.try_into()?).await?);
        let run_owner = call.run_owner(&spec, request.belongings, false).await?;
        let spec = Arc::unwrap_or_clone(spec);
        Ok(Response::new(
            self.runs
                .check_spec(
                    spec,
                    (
                        request.filters,
                        request.code_of.as_deref().map(crate::wire::parse).transpose()?,
                    ),
                    None,
                    run_owner,
                )
                .await?
                .into(),
        ))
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
        let alerts = [self.health.alerts(), self.schedules.alerts(&call.caller).await].concat();
        Ok(Response::new(v1::Notices { alerts, notes }))
    }

    async fn check_health(&self, request: Request<v1::CheckHealthRequest>) -> Answer<v1::Notices> {
        let (call, request) = self.open(request)?;
        self.health.check(&call, request).await.map(Response::new)
    }

    async fn get_stats(&self, request: Request<v1::GetStatsRequest>) -> Answer<v1::Stats> {
        let (call, request) = self.open(request)?;
        background::stats(&call, request).await.map(Response::new)
    }

    async fn list_requests(
        &self,
        request: Request<v1::ListRunsRequest>,
    ) -> Answer<v1::ListRequestsResponse> {
        let (call, request) = self.open(request)?;
        let requests = inbox::list(&call, &request.repository).await?;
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
        Ok(Response::new(v1::ListStoredRunsResponse {
            runs: disk::list(&self.runs, &self.series).await?,
        }))
    }

    async fn remove_run(&self, request: Request<v1::RunName>) -> Answer<v1::RemoveRunResponse> {
        let (call, name) = self.open(request)?;
        call.check_admin()?;
        let id = call.find(Some(name)).await?;

        self.series.remove_run(&id).await?;
        tracing::info!(run = %id, token = call.caller.name, what = "Remove", "a token acted");
        Ok(Response::new(v1::RemoveRunResponse {}))
    }

    async fn claim_runs(
        &self,
        request: Request<v1::ClaimRunsRequest>,
    ) -> Answer<v1::ClaimRunsResponse> {
        if self.team.is_some() {
            return Err(Status::failed_precondition(
                "on a team's server, a repository is identified by its name, not its path",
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

    async fn accept_known_failures(
        &self,
        request: Request<v1::RunName>,
    ) -> Answer<v1::AcceptKnownFailuresResponse> {
        let (call, name) = self.open(request)?;
        let id = call.find(Some(name)).await?;
        self.runs.accept_known_failures(&id).await?;
        call.record(&id, None, "AcceptKnownFailures", json!({})).await;
        Ok(Response::new(v1::AcceptKnownFailuresResponse {}))
    }

    async fn get_audit(&self, request: Request<v1::RunName>) -> Answer<Chunks> {
        let (call, name) = self.open(request)?;
        records::audit(&call, name).await
    }

    async fn get_holdings(&self, request: Request<v1::GetHoldingsRequest>) -> Answer<v1::Holdings> {
        let (call, request) = self.open(request)?;
        hosting::holdings(&call, request).await.map(Response::new)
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
        let call = Call {
            runs: &self.runs,
            series: &self.series,
            team: self.team.as_deref(),
            caller: call::caller(&request)?,
        };
        Ok((call, request.into_inner()))
    }
}
