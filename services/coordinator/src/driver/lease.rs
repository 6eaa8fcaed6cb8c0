//! One lease: starts a worker, answers it, and tells the machine how it went.

mod storage;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::RwLock;
use tokio::time::Instant;
use withy_git::{ObjectId, Spool};
use withy_policy::Rule;
use withy_proto::v1;
use withy_proto::v1::to_worker::Message as Down;
use withy_run::job::{Check, Job, JobKind, JobResult, write_advice};
use withy_run::{Warning, words};
use withy_system::expiry;
use withy_telemetry::metrics;

use super::Context;
use super::assignment::Assignment;
use super::compare::Comparison;
use super::consult::HelperQueries;
use super::measure::Measure;
use super::orders::{self, Handle, Orders};
use super::outside_calls::OutsideCalls;
use super::requests::Requests;
use crate::failure::{Failure, FailureClass};
use crate::launcher::Worker;
use crate::machine::{Input, Run};
use crate::transcript::Transcript;
use crate::wire::job::{FromWorker, WorkerStream};

/// A worker enforces its own time limits. It gets this much extra, to prepare its worktree and store its last snapshot.
const OVERTIME: Duration = Duration::from_secs(30 * 60);

/// How long a worker that was told to stop gets to store its work.
const STOP_LIMIT: Duration = Duration::from_secs(30);

const RECORD_LOST: &str = "Part of the record of your work was lost, so your files may hold changes that you don't \
                           remember making. Look at `git status` and `git diff` before you change anything.";

struct Session {
    context: Arc<Context>,
    assignment: Assignment,
    /// The last snapshot, or the start.
    files: ObjectId,
    transcript: Option<Transcript>,
    /// The pack that is arriving for the next snapshot.
    pack: Option<Spool>,
    requests: Requests,
    queries: HelperQueries,
    comparison: Option<Comparison>,
}

/// Returns a lease's handle, and the future that runs the lease.
pub fn new(
    context: Arc<Context>,
    run: Arc<RwLock<Run>>,
    assignment: Assignment,
    added_rules: Vec<Rule>,
) -> (Handle, impl Future<Output = ()> + use<>) {
    let files = assignment.job.snapshot.as_ref().unwrap_or(&assignment.job.start).clone();
    let (answers, requests) = Requests::new();
    let (handle, orders) = orders::channel(answers, added_rules);
    let queries = HelperQueries::new(context.clone(), run);
    let session = Session {
        context,
        assignment,
        files,
        transcript: None,
        pack: None,
        requests,
        queries,
        comparison: None,
    };
    // Unboxed, this large future is copied into the stack frame of every caller, which overflows a debug build's stack.
    (handle, Box::pin(session.hold(orders)))
}

impl Session {
    async fn hold(mut self, mut orders: Orders) {
        let mut worker = Worker::default();
        let mut kill = orders.kill.clone();
        let mut result = tokio::select! {
            result = self.run_on_worker(&mut worker, &mut orders) => result,
            true = async { kill.wait_for(|is_killed| *is_killed).await.is_ok() } => {
                worker.kill();
                Ok(JobResult::Stopped)
            }
        };
        let launcher = &self.context.services.launcher;
        let is_let_go = matches!(
            result,
            Err(_) | Ok(JobResult::Stopped | JobResult::KeeperLost(_) | JobResult::WorktreeLost)
        );
        if !is_let_go {
            self.end(result).await;
            launcher.reap(worker, true).await;
            return;
        }
        // Reap this worker first: the next one can't take over the slot until it is released.
        if let Some(end) = launcher.reap(worker, false).await
            && let Err(Failure { class: FailureClass::WorkerLost, cause })
            | Ok(JobResult::KeeperLost(cause)) = &mut result
            && !cause.contains(&end)
        {
            *cause += &format!(" ({end})");
        }
        self.end(result).await;
    }

    async fn run_on_worker(
        &mut self,
        worker: &mut Worker,
        orders: &mut Orders,
    ) -> Result<JobResult, Failure> {
        if let Some(subject) = self.assignment.to_compare.take() {
            let (comparison, variants) = Box::pin(subject.prepare(&self.context.store)).await?;
            self.comparison = Some(comparison);
            // Most candidates need no other check, and so no worker.
            if variants.is_empty() {
                return Ok(JobResult::Compared(Default::default()));
            }
            self.assignment.job.kind = JobKind::Check(Check::Variants(variants));
        }
        let time_limit = self.assignment.time_limit() + OVERTIME;
        let mut stream = tokio::select! {
            placed = self.context.place(&self.assignment, time_limit, worker) => placed?,
            _ = orders.cancel.recv() => {
                worker.kill();
                return Ok(JobResult::Stopped);
            }
        };
        let began = Instant::now();
        let _busy = metrics::busy_worker();
        let lapsed = stream.keep_alive(self.context.services.launcher.pulse);
        let result = tokio::select! {
            result = Box::pin(self.exchange(stream, orders, time_limit)) => result,
            cause = lapsed => {
                worker.kill();
                Err(Failure::lost(cause))
            }
        };
        if let Ok(JobResult::Checked(checked)) = &result {
            metrics::check(began.elapsed(), checked.red.is_none());
        }
        result
    }

    async fn exchange(
        &mut self,
        mut stream: WorkerStream,
        orders: &mut Orders,
        time_limit: Duration,
    ) -> Result<JobResult, Failure> {
        let (stored, is_short) = self.open_transcript().await?;
        if let Some(attempt) = self.assignment.job.attempt().filter(|it| !it.brief.is_empty()) {
            let brief = attempt.repair.as_ref().map_or(&attempt.brief, |repair| &repair.message);
            self.context.tell(Input::Briefed(self.assignment.lease, words::tokens(brief))).await;
        }
        self.queries.complete_brief(&mut self.assignment).await?;
        let outside = OutsideCalls::open(&self.assignment).map(Arc::new);
        let _tokens = self.context.make_job(&mut self.assignment, outside.as_ref()).await?;
        let mut rules = orders.rules.borrow_and_update().clone();
        self.assignment.job.settings.permissions.rules.rules.extend(rules.iter().cloned());
        for chunk in withy_proto::chunks(stored) {
            stream.send(Down::Transcript(chunk)).await?;
        }
        stream.send(Down::Job((&self.assignment.job).into())).await?;
        if is_short {
            stream.send(Down::Notice(RECORD_LOST.to_owned())).await?;
        }
        let mut unclosed = outside.as_deref();
        let mut is_stopping = false;
        // Neither timer starts until it is first polled.
        let mut overtime = pin!(expiry(time_limit));
        let mut stop_limit = pin!(expiry(STOP_LIMIT));
        loop {
            tokio::select! {
                Some(()) = OptionFuture::from(unclosed.map(OutsideCalls::closed)) => {
                    unclosed = None;
                    is_stopping = true;
                    stream.send(Down::Cancel(v1::Cancel {})).await?;
                }
                message = stream.next(&self.context.keys.hidden) => {
                    if let Some(result) = self.answer(message?, &mut stream).await? {
                        return Ok(outside.iter().fold(result, |result, outside| outside.conclude(result)));
                    }
                }
                Some(notice) = orders.notices.recv() => stream.send(Down::Notice(notice)).await?,
                Some(approval) = self.requests.next_answer() => stream.send(Down::Approval(approval.into())).await?,
                Ok(()) = orders.user_messages.changed() => {
                    let texts = orders.user_messages.borrow_and_update().clone();
                    stream.send(Down::UserMessages(v1::UserMessages { texts })).await?;
                }
                Ok(()) = orders.rules.changed() => {
                    let known = rules.len();
                    rules = orders.rules.borrow_and_update().clone();
                    for rule in rules.iter().skip(known) {
                        stream.send(Down::Rule(rule.into())).await?;
                    }
                }
                cancel = orders.cancel.recv() => {
                    cancel.ok_or_else(|| Failure::lost("its run was stopped"))?;
                    is_stopping = true;
                    stream.send(Down::Cancel(v1::Cancel {})).await?;
                }
                () = &mut overtime => break,
                () = &mut stop_limit, if is_stopping => break,
            }
        }
        Err(Failure::lost("it made no progress"))
    }

    async fn answer(
        &mut self,
        message: FromWorker,
        stream: &mut WorkerStream,
    ) -> Result<Option<JobResult>, Failure> {
        let context = self.context.clone();
        let lease = self.assignment.lease;
        match message {
            FromWorker::Want { wants, .. }
                if !wants.iter().all(|want| self.assignment.names(want)) =>
            {
                return Err(Failure::lost("it asked for a commit that is not its job's"));
            }
            FromWorker::Want { wants, haves } => {
                let pack = context.store.bare.pack(&wants, &haves).await?;
                stream.send_pack(pack, &[]).await?;
            }
            FromWorker::WantHistory(theirs) => {
                let Job { repository, start, .. } = &self.assignment.job;
                let modules = repository.submodules.iter().flat_map(|it| &it.commit);
                let tips = repository.refs.ids().chain([start]).chain(modules).cloned().collect();
                let (pack, shallow) = context.store.bare.pack_history(tips, &theirs).await?;
                stream.send_pack(pack, &shallow).await?;
            }
            FromWorker::WantLfs(theirs) => {
                let commits = self.assignment.commits().chain([&self.assignment.job.base]);
                let commits = Vec::from_iter(commits.cloned());
                stream.send_pack(context.store.bare.pack_lfs(&commits, theirs).await?, &[]).await?;
            }
            FromWorker::LfsSent => {
                if let Some(pack) = self.pack.take() {
                    context.store.bare.lfs().receive(pack).await?;
                }
                stream.send(Down::Done(v1::Done::default())).await?;
            }
            FromWorker::Entry { line, is_reply } => {
                self.store_entry(line, is_reply).await?;
                if is_reply {
                    context.tell(Input::Replied(lease)).await;
                }
                stream.send(Down::Done(v1::Done::default())).await?;
            }
            FromWorker::Pack(bytes) => {
                self.pack.get_or_insert_with(|| context.store.bare.spool()).append(&bytes).await?;
            }
            FromWorker::Snapshot(commit) => {
                self.store_snapshot(commit).await?;
                stream.send(Down::Done(v1::Done::default())).await?;
            }
            FromWorker::Activity(activity) => {
                context.tell(Input::Activity { lease, activity }).await;
            }
            FromWorker::Warning(warning) => context.tell(Input::Warn(Warning::Said(warning))).await,
            FromWorker::Spans(spans) => context.tracer.record(spans).await,
            FromWorker::Ask(ask) => match self.requests.open(&ask) {
                Ok(id) => {
                    context.tell(Input::Ask { id, lease, ask }).await;
                }
                Err(denial) => stream.send(Down::Approval(denial.into())).await?,
            },
            FromWorker::Consult { tool, input } => {
                let advice = self.queries.advise(&self.assignment, &tool, &input).await;
                stream.send(Down::Advice(write_advice(advice))).await?;
            }
            FromWorker::Audit(call) => context.tell(Input::ToolCall(lease, call)).await,
            FromWorker::Spent { model, usage }
                if self.assignment.outside_agent().is_some_and(|it| it.login) =>
            {
                context.tell(Input::Spent { lease, model, usage }).await;
            }
            FromWorker::Spent { .. } => {
                return Err(Failure::lost("it reported calls that only the gateway can"));
            }
            FromWorker::Result(result) => return Ok(Some(result)),
        }
        Ok(None)
    }

    async fn end(&self, result: Result<JobResult, Failure>) {
        let Context { store, keys, .. } = &*self.context;
        let measure = Measure {
            store,
            assignment: &self.assignment,
            files: &self.files,
            keys,
            comparison: self.comparison.as_ref(),
        };
        let outcome = self.context.outcome(&measure, result).await;
        self.context.tell(Input::LeaseOver { lease: self.assignment.lease, outcome }).await;
    }
}
