use std::sync::Arc;
use std::time::SystemTime;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::sync::OwnedRwLockReadGuard;
use tonic::{Request, Response, Status};
use withy_git::{GitError, Spool};
use withy_proto::{CHUNK_BYTES, chunks, v1};
use withy_telemetry::{Spans, names};

use super::disk;
use super::inbox;
use super::updates::{Role, updates};
use crate::machine::{Cancellation, RequestId, Run};
use crate::runs::Runs;
use crate::spec::RunId;
use crate::store::Store;
use crate::wire::{required, spec, view};
use crate::{text, trace, transcript};

type Updates = BoxStream<'static, Result<v1::Run, Status>>;
type Chunks = BoxStream<'static, Result<v1::Chunk, Status>>;
type Answer<T> = Result<Response<T>, Status>;

pub struct Clients(pub Arc<Runs>);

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

    async fn get_version(&self, _: Request<v1::GetVersionRequest>) -> Answer<v1::Version> {
        Ok(Response::new(v1::Version { version: env!("CARGO_PKG_VERSION").to_owned() }))
    }

    async fn start_run(&self, request: Request<v1::StartRunRequest>) -> Answer<Updates> {
        let request = request.into_inner();
        let (spec, belongings) = (request.spec.try_into()?, request.belongings.try_into()?);
        let driven = self.0.start(spec, belongings, request.is_interactive).await?;
        Ok(Response::new(updates(driven, Role::of_starter(request.is_detached))))
    }

    async fn resume_run(&self, request: Request<v1::ResumeRunRequest>) -> Answer<Updates> {
        let request = request.into_inner();
        let id = self.find(request.run).await?;
        let (belongings, budget) = (request.belongings.try_into()?, spec::budget(request.budget)?);
        Ok(Response::new(
            match self.0.resume(&id, belongings, budget, request.is_interactive).await? {
                Some(driven) => updates(driven, Role::of_starter(request.is_detached)),
                None => {
                    stream::iter([Ok(view::whole(&*self.0.get(&id).await?.read().await))]).boxed()
                }
            },
        ))
    }

    async fn pause_run(&self, request: Request<v1::RunName>) -> Answer<v1::PauseRunResponse> {
        if let Some(driven) = self.0.driven(&self.find(Some(request.into_inner())).await?).await {
            driven.pause("it was asked to");
        }
        Ok(Response::new(v1::PauseRunResponse {}))
    }

    async fn watch_run(&self, request: Request<v1::WatchRunRequest>) -> Answer<Updates> {
        let v1::WatchRunRequest { run, is_interactive } = request.into_inner();
        let id = self.find(run).await?;
        let role = if is_interactive { Role::Attendant } else { Role::Onlooker };
        Ok(Response::new(match self.0.driven(&id).await.filter(|driven| driven.end().is_none()) {
            Some(driven) => updates(driven, role),
            None => stream::iter([Ok(view::whole(&*self.0.get(&id).await?.read().await))]).boxed(),
        }))
    }

    async fn cancel_run(&self, request: Request<v1::EndRunRequest>) -> Answer<v1::EndRunResponse> {
        let v1::EndRunRequest { run, by } = request.into_inner();
        self.0.cancel(&self.find(run).await?, Cancellation::gentle(&by)).await?;
        Ok(Response::new(v1::EndRunResponse {}))
    }

    async fn kill_run(&self, request: Request<v1::EndRunRequest>) -> Answer<v1::EndRunResponse> {
        let v1::EndRunRequest { run, by } = request.into_inner();
        self.0.cancel(&self.find(run).await?, Cancellation::kill(&by)).await?;
        Ok(Response::new(v1::EndRunResponse {}))
    }

    async fn kill_all(&self, request: Request<v1::KillAllRequest>) -> Answer<v1::ListRunsResponse> {
        let order = &Cancellation::kill(&request.get_ref().by);
        let kills = self.0.all_driven().await.into_iter().map(|driven| async move {
            let id = driven.run.read().await.spec.id.clone();
            self.0.cancel(&id, order.clone()).await?;
            Ok(view::outline(&*driven.run.read().await))
        });
        // One run that fails must not spare the others.
        let runs: Result<_, Status> = futures::future::join_all(kills).await.into_iter().collect();
        Ok(Response::new(v1::ListRunsResponse { runs: runs?, ..Default::default() }))
    }

    async fn list_runs(
        &self,
        request: Request<v1::ListRunsRequest>,
    ) -> Answer<v1::ListRunsResponse> {
        let (mut runs, mut unreadable) = (Vec::new(), Vec::new());
        for id in self.0.list(spec::repository(&request.get_ref().repository)?.as_ref()).await? {
            match self.0.get(&id).await {
                Ok(run) => runs.push(view::outline(&*run.read().await)),
                Err(error) => unreadable.push(format!("run {id} is left out: {error}")),
            }
        }
        Ok(Response::new(v1::ListRunsResponse { runs, unreadable }))
    }

    async fn get_run(&self, request: Request<v1::RunName>) -> Answer<v1::Run> {
        Ok(Response::new(view::whole(&*self.read(Some(request.into_inner())).await?)))
    }

    async fn get_plan(&self, request: Request<v1::RunName>) -> Answer<v1::Plan> {
        Ok(Response::new((&self.read(Some(request.into_inner())).await?.spec.plan).into()))
    }

    async fn get_transcript(&self, request: Request<v1::GetTranscriptRequest>) -> Answer<Chunks> {
        let request = request.into_inner();
        let path = {
            let run = self.read(request.run).await?;
            self.0.home.transcript(&run.spec.id, &run.planned(find_task(&run, &request.task)?).id)
        };
        if request.is_verbatim {
            return Ok(in_chunks(transcript::read(&path).await?));
        }
        Ok(in_chunks(transcript::read_redacted(&path).await?))
    }

    async fn get_diff(&self, request: Request<v1::GetDiffRequest>) -> Answer<Chunks> {
        let request = request.into_inner();
        let run = self.read(request.run).await?;
        let (from, to) = match request.task {
            None => (run.spec.base.clone(), run.head.clone()),
            Some(task) => match &run.tasks[find_task(&run, &task)?].work {
                Some(work) => (work.start.clone(), work.commit.clone()),
                None => return Ok(in_chunks(Vec::new())),
            },
        };
        let (spec, store) = (run.spec.clone(), self.store(run));
        self.0.check_base(&spec).await?;
        spooled(store.bare.diff(&from, &to).await).await
    }

    async fn get_trace(&self, request: Request<v1::RunName>) -> Answer<Chunks> {
        let id = self.find(Some(request.into_inner())).await?;
        let mut spans = trace::read(self.0.home.spans(&id)).await?;
        let missing =
            trace::missing_spans(&*self.0.get(&id).await?.read().await, &spans, SystemTime::now());
        spans.extend(Spans::from_finished(names::COORDINATOR, missing));
        Ok(in_chunks(spans.encode()))
    }

    async fn get_pack(&self, request: Request<v1::GetPackRequest>) -> Answer<Chunks> {
        let request = request.into_inner();
        let (wants, haves) = spec::pack_request(request.commits)?;
        spooled(self.store(self.read(request.run).await?).bare.pack(&wants, &haves).await).await
    }

    async fn check_commit(&self, request: Request<v1::CheckCommitRequest>) -> Answer<v1::Verdict> {
        let request = request.into_inner();
        let (id, commit) = (self.find(request.run).await?, spec::commit(&request.commit)?);
        Ok(Response::new(self.0.check(&id, commit, request.belongings.try_into()?).await?.into()))
    }

    async fn list_requests(
        &self,
        request: Request<v1::ListRunsRequest>,
    ) -> Answer<v1::ListRequestsResponse> {
        let requests = inbox::list(&self.0, spec::repository(&request.get_ref().repository)?).await;
        Ok(Response::new(v1::ListRequestsResponse { requests }))
    }

    async fn answer_request(
        &self,
        request: Request<v1::AnswerRequestRequest>,
    ) -> Answer<v1::OpenRequest> {
        let v1::AnswerRequestRequest { id, answer, for_run } = request.into_inner();
        let answer = required(answer, "answer")?.into();
        inbox::answer(&self.0, RequestId(id), answer, for_run).await.map(Response::new)
    }

    async fn add_rule(&self, request: Request<v1::AddRuleRequest>) -> Answer<v1::AddRuleResponse> {
        let v1::AddRuleRequest { run, rule } = request.into_inner();
        inbox::add_rule(&self.0, &self.find(run).await?, spec::rule(rule)?).await?;
        Ok(Response::new(v1::AddRuleResponse {}))
    }

    async fn list_stored_runs(
        &self,
        _: Request<v1::ListStoredRunsRequest>,
    ) -> Answer<v1::ListStoredRunsResponse> {
        Ok(Response::new(v1::ListStoredRunsResponse { runs: disk::list(&self.0).await? }))
    }

    async fn remove_run(&self, request: Request<v1::RunName>) -> Answer<v1::RemoveRunResponse> {
        self.0.remove(&self.find(Some(request.into_inner())).await?).await?;
        Ok(Response::new(v1::RemoveRunResponse {}))
    }

    async fn claim_runs(
        &self,
        request: Request<v1::ClaimRunsRequest>,
    ) -> Answer<v1::ClaimRunsResponse> {
        disk::claim(&self.0, request.into_inner()).await?;
        Ok(Response::new(v1::ClaimRunsResponse {}))
    }

    async fn steer_task(
        &self,
        request: Request<v1::SteerTaskRequest>,
    ) -> Answer<v1::SteerTaskResponse> {
        let v1::SteerTaskRequest { run, task, text } = request.into_inner();
        let (id, task) = self.locate_task(run, &task).await?;
        self.0.steer(&id, task, &text).await?;
        Ok(Response::new(v1::SteerTaskResponse {}))
    }

    async fn retry_task(
        &self,
        request: Request<v1::RetryTaskRequest>,
    ) -> Answer<v1::RetryTaskResponse> {
        let v1::RetryTaskRequest { run, task } = request.into_inner();
        let (id, task) = self.locate_task(run, &task).await?;
        self.0.retry(&id, task).await?;
        Ok(Response::new(v1::RetryTaskResponse {}))
    }

    async fn get_audit(&self, request: Request<v1::RunName>) -> Answer<Chunks> {
        let id = self.find(Some(request.into_inner())).await?;
        Ok(in_chunks(transcript::read(&self.0.home.audit(&id)).await?))
    }
}

impl Clients {
    async fn find(&self, name: Option<v1::RunName>) -> Result<RunId, Status> {
        let name = name.unwrap_or_default();
        Ok(self.0.find(spec::repository(&name.repository)?.as_ref(), &name.name).await?)
    }

    /// The run's driver waits while this is held, so it must not be held across slow work.
    async fn read(&self, name: Option<v1::RunName>) -> Result<OwnedRwLockReadGuard<Run>, Status> {
        Ok(self.0.get(&self.find(name).await?).await?.read_owned().await)
    }

    async fn locate_task(
        &self,
        name: Option<v1::RunName>,
        task: &str,
    ) -> Result<(RunId, usize), Status> {
        let run = self.read(name).await?;
        Ok((run.spec.id.clone(), find_task(&run, task)?))
    }

    fn store(&self, run: OwnedRwLockReadGuard<Run>) -> Store {
        Store::new(&self.0.home, run.spec.clone())
    }
}

fn find_task(run: &Run, id: &str) -> Result<usize, Status> {
    let plan = &run.spec.plan;
    id.parse().ok().and_then(|id| plan.position(&id)).ok_or_else(|| {
        let tasks = text::list(plan.tasks().iter().map(|task| task.id.as_str()));
        Status::not_found(format!(
            "run {} has no task `{}`; it has {tasks}",
            run.spec.id,
            text::one_line(id, 64)
        ))
    })
}

fn in_chunks(bytes: Vec<u8>) -> Response<Chunks> {
    Response::new(stream::iter(chunks(bytes).map(Ok)).boxed())
}

async fn spooled(spool: Result<Spool, GitError>) -> Answer<Chunks> {
    let failed = |error: GitError| Status::internal(error.to_string());
    let pieces = spool.map_err(failed)?.into_pieces(CHUNK_BYTES).await.map_err(failed)?;
    Ok(Response::new(pieces.map_ok(|data| v1::Chunk { data }).map_err(failed).boxed()))
}
