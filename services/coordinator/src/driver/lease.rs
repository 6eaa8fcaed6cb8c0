//! One lease: starts a worker, answers it, and tells the machine how it went.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use withy_git::{GitError, ObjectId, Spool};
use withy_plan::Action;

use super::Context;
use crate::firewall::{Brief, Claim, Report};
use crate::machine::{Attempt, Input, Lease, Outcome, Purpose, Run};
use crate::spec::Spec;
use crate::transcript::Transcript;
use crate::wire::job::{Assignment, FromWorker, JobResult, WorkerStream};
use crate::{text, trace};

/// A worker keeps its own time limit. This is what it gets on top, for its worktree and its last snapshot.
const OVERTIME: Duration = Duration::from_secs(30 * 60);

/// How long a worker that was told to stop gets to store its work.
const STOP_LIMIT: Duration = Duration::from_secs(30);

/// How the driver reaches a lease. Dropping it ends the worker's stream.
pub struct Handle(mpsc::Sender<Order>);

enum Order {
    Cancel,
}

/// Why a worker gave no result.
enum Cut {
    /// Another worker may do better.
    Lost(String),
    /// The coordinator could not do its own part.
    Broken(String),
}

struct Session {
    context: Arc<Context>,
    spec: Arc<Spec>,
    lease: Lease,
    task: Option<usize>,
    start: ObjectId,
    snapshot: Option<ObjectId>,
    transcript: Option<Transcript>,
    /// The pack that is arriving for the next snapshot.
    pack: Option<Spool>,
}

/// Gives a lease's handle and the future that holds it, unless its job has closed meanwhile.
pub fn new(
    context: Arc<Context>,
    run: &Run,
    lease: Lease,
) -> Option<(Handle, impl Future<Output = ()> + use<>)> {
    let job = run.jobs.get(&lease.job)?;
    let task = match job.purpose {
        Purpose::Attempt(task) => Some(task),
        Purpose::Check(_) => None,
    };
    let brief = task.and_then(|task| match &run.planned(task).action {
        Action::Prompt { prompt, .. } => Some(Brief::new(run, task, prompt)),
        Action::Command { .. } => None,
    });
    // An agent goes on from where it was, but a command can only be run again from the start.
    let (start, snapshot) = (job.start.clone(), job.snapshot.clone().filter(|_| brief.is_some()));
    let assignment = Assignment {
        spec: run.spec.clone(),
        job: lease.job,
        task,
        brief,
        start: start.clone(),
        snapshot: snapshot.clone(),
        trace: trace::lease_context(run, lease),
        capture_content: context.tracer.captures_content(),
    };
    let session = Session {
        context,
        spec: run.spec.clone(),
        lease,
        task,
        start,
        snapshot,
        transcript: None,
        pack: None,
    };
    let (orders, ordered) = mpsc::channel(16);
    Some((Handle(orders), session.hold(assignment, ordered)))
}

impl Handle {
    pub fn cancel(&self) {
        let _ = self.0.try_send(Order::Cancel);
    }
}

impl Session {
    async fn hold(mut self, assignment: Assignment, mut orders: mpsc::Receiver<Order>) {
        let context = self.context.clone();
        let mut worker = match context.services.launcher.launch(&context.services.environment) {
            Ok(worker) => worker,
            Err(error) => {
                return self.end(Err(Cut::Lost(format!("it could not be started: {error}")))).await;
            }
        };
        let result = match worker.arrival().await {
            Ok(stream) => self.converse(stream, assignment, &mut orders).await,
            Err(cause) => Err(Cut::Lost(cause)),
        };
        if let Err(Cut::Lost(cause)) = result {
            // The next worker can take over the slot only once this one has let go of it.
            let cause = format!("{cause} ({})", worker.reap().await);
            tracing::warn!(run = %self.spec.id, job = self.lease.job.0, cause, "lost a worker");
            self.end(Err(Cut::Lost(cause))).await;
        } else {
            self.end(result).await;
            worker.reap().await;
        }
    }

    async fn converse(
        &mut self,
        mut stream: WorkerStream,
        assignment: Assignment,
        orders: &mut mpsc::Receiver<Order>,
    ) -> Result<JobResult, Cut> {
        let mut deadline = Instant::now() + assignment.limits().timeout + OVERTIME;
        let stored = self.open_transcript().await?;
        let stored = if assignment.brief.is_some() { stored } else { Vec::new() };
        stream
            .assign(assignment, stored, &self.context.services.environment)
            .await
            .map_err(Cut::Lost)?;
        loop {
            tokio::select! {
                message = stream.next() => {
                    if let Some(result) = self.answer(message.map_err(Cut::Lost)?, &mut stream).await? {
                        return Ok(result);
                    }
                }
                order = orders.recv() => match order {
                    Some(Order::Cancel) => {
                        deadline = deadline.min(Instant::now() + STOP_LIMIT);
                        stream.cancel().await.map_err(Cut::Lost)?;
                    }
                    None => return Err(Cut::Lost("its run was stopped".to_owned())),
                },
                () = sleep_until(deadline) => return Err(Cut::Lost("it stopped answering".to_owned())),
            }
        }
    }

    async fn answer(
        &mut self,
        message: FromWorker,
        stream: &mut WorkerStream,
    ) -> Result<Option<JobResult>, Cut> {
        let (context, lease) = (self.context.clone(), self.lease);
        match message {
            FromWorker::Want { wants, haves } => {
                let pack = context.store.bare.pack(&wants, &haves).await?;
                stream.send_pack(pack).await.map_err(Cut::Lost)?;
            }
            FromWorker::Entry { line, usage } => {
                self.store_entry(line).await?;
                if let Some(usage) = usage {
                    context.tell(Input::Charged { lease, usage }).await;
                }
                stream.done().await.map_err(Cut::Lost)?;
            }
            FromWorker::Pack(bytes) => match &mut self.pack {
                Some(pack) => pack.append(&bytes).await?,
                empty => empty.insert(context.store.bare.spool()?).append(&bytes).await?,
            },
            FromWorker::Snapshot(commit) => {
                self.store_snapshot(commit).await?;
                stream.done().await.map_err(Cut::Lost)?;
            }
            FromWorker::Activity(activity) => {
                context
                    .tell(Input::Activity { lease, activity: text::one_line(&activity, 80) })
                    .await;
            }
            FromWorker::Spans(spans) => context.tracer.record(spans).await,
            FromWorker::Result(result) => return Ok(Some(result)),
        }
        Ok(None)
    }

    async fn open_transcript(&mut self) -> Result<Vec<u8>, Cut> {
        let Some(task) = self.task else { return Ok(Vec::new()) };
        let path =
            self.context.services.home.transcript(&self.spec.id, &self.spec.plan.tasks()[task].id);
        let opened = Transcript::open(&path).await;
        let (transcript, stored) = opened
            .map_err(|error| Cut::Broken(format!("could not open {}: {error}", path.display())))?;
        self.transcript = Some(transcript);
        Ok(stored)
    }

    async fn store_entry(&mut self, line: String) -> Result<(), Cut> {
        let transcript = self
            .transcript
            .as_mut()
            .ok_or(Cut::Lost("it sent a transcript for a check".to_owned()))?;
        transcript
            .append(line)
            .await
            .map_err(|error| Cut::Broken(format!("could not store the transcript: {error}")))
    }

    async fn store_snapshot(&mut self, commit: ObjectId) -> Result<(), Cut> {
        let bare = &self.context.store.bare;
        if let Some(pack) = self.pack.take() {
            bare.receive(pack).await?;
        }
        bare.tree_of(&commit).await?;
        let entries = self.transcript.as_ref().map_or(0, Transcript::entries);
        if !self
            .context
            .tell_and_store(Input::Snapshotted {
                lease: self.lease,
                commit: commit.clone(),
                entries,
            })
            .await
        {
            return Err(Cut::Lost("its run was stopped".to_owned()));
        }
        self.snapshot = Some(commit);
        Ok(())
    }

    async fn end(&self, result: Result<JobResult, Cut>) {
        let outcome = self.outcome(result).await.unwrap_or_else(|error| Outcome::Broken {
            cause: format!("its work could not be read: {error}"),
            work: None,
        });
        self.context.tell(Input::LeaseOver { lease: self.lease, outcome }).await;
    }

    async fn outcome(&self, result: Result<JobResult, Cut>) -> Result<Outcome, GitError> {
        let work_so_far = async || Ok::<_, GitError>(self.measure(Claim::default()).await?.work);
        Ok(match result {
            Ok(JobResult::Attempted(claim)) => Outcome::Attempted(self.measure(claim).await?),
            Ok(JobResult::Checked(verdict)) => Outcome::Checked(verdict),
            Ok(JobResult::Stopped) => Outcome::Stopped {
                cause: "it was told to stop".to_owned(),
                work: work_so_far().await?,
            },
            Err(Cut::Lost(cause)) => Outcome::Stopped { cause, work: work_so_far().await? },
            Ok(JobResult::Broken(cause)) | Err(Cut::Broken(cause)) => {
                Outcome::Broken { cause, work: work_so_far().await? }
            }
        })
    }

    /// Asks git what the last snapshot changed, and lets the claim through the firewall beside that.
    async fn measure(&self, claim: Claim) -> Result<Attempt, GitError> {
        let Some(task) = self.task else {
            return Ok(Attempt { report: Report::default(), work: None });
        };
        let (store, snapshot) =
            (&self.context.store, self.snapshot.as_ref().unwrap_or(&self.start));
        let files = store.bare.changes(&self.start, snapshot).await?;
        let report = Report::admit(claim, &self.spec.plan.tasks()[task], &files);
        let work = match files.is_empty() {
            true => None,
            false => Some(store.commit_work(task, &report, &self.start, snapshot, files).await?),
        };
        Ok(Attempt { report, work })
    }
}

impl From<GitError> for Cut {
    fn from(error: GitError) -> Self {
        Self::Broken(format!("the store failed: {error}"))
    }
}
