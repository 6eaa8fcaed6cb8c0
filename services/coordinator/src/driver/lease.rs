//! One lease: starts a worker, answers it, and tells the machine how it went.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::RwLock;
use tokio::time::Instant;
use withy_git::{Changes, GitError, ObjectId, Spool};
use withy_policy::Rule;
use withy_run::{Warning, words};
use withy_system::expiry;
use withy_telemetry::metrics;

use super::assignment::{Assignment, Attempt};
use super::consult::Consultant;
use super::measure::Measure;
use super::orders::{self, Handle, Orders};
use super::requests::Requests;
use super::tab::Tab;
use super::{Context, RunOwner, Services};
use crate::failure::Failure;
use crate::launcher::Worker;
use crate::machine::{Input, Run};
use crate::transcript::{self, Transcript};
use crate::wire::assignment::AssignmentParts;
use crate::wire::job::{FromWorker, JobResult, WorkerStream};

/// A worker keeps its own time limits. This is what it gets on top, for its worktree and its last snapshot.
const OVERTIME: Duration = Duration::from_secs(30 * 60);

/// How long a worker that was told to stop gets to store its work.
const STOP_LIMIT: Duration = Duration::from_secs(30);

const RECORD_LOST: &str = "Part of the record of your work was lost, so your files may hold changes that you don't \
                           remember making. Look at `git status` and `git diff` before you change anything.";

/// Why a worker gave no result.
enum Cut {
    /// Another worker may do better.
    Lost(String),
    /// The coordinator could not do its own part.
    Broken(String),
}

struct Session {
    context: Arc<Context>,
    assignment: Assignment,
    /// The last snapshot, or the start.
    files: ObjectId,
    transcript: Option<Transcript>,
    /// The pack that is arriving for the next snapshot.
    pack: Option<Spool>,
    requests: Requests,
    consultant: Consultant,
}

/// Gives a lease's handle, and the future that holds it.
pub fn new(
    context: Arc<Context>,
    run: Arc<RwLock<Run>>,
    assignment: Assignment,
    added_rules: Vec<Rule>,
) -> (Handle, impl Future<Output = ()> + use<>) {
    let files = assignment.snapshot.as_ref().unwrap_or(&assignment.start).clone();
    let (answers, requests) = Requests::new();
    let (handle, orders) = orders::channel(answers, added_rules);
    let consultant = Consultant::new(context.clone(), run);
    let session =
        Session { context, assignment, files, transcript: None, pack: None, requests, consultant };
    (handle, session.hold(orders))
}

impl Session {
    async fn hold(mut self, mut orders: Orders) {
        let (context, mut worker, mut kill) =
            (self.context.clone(), Worker::default(), orders.kill.clone());
        let result = tokio::select! {
            result = self.employ(&mut worker, &mut orders) => result,
            true = async { kill.wait_for(|is_killed| *is_killed).await.is_ok() } => {
                worker.kill();
                JobResult::Stopped
            }
        };
        let launcher = &context.services.launcher;
        // The next worker can take over the slot only once this one has let go of it.
        if let JobResult::Lost(failure, cause) = result {
            let end = launcher.reap(worker, false).await.filter(|end| !cause.contains(end));
            let end = end
                .filter(|_| failure == Failure::WorkerLost)
                .map(|end| format!(" ({end})"))
                .unwrap_or_default();
            return self.end(JobResult::Lost(failure, cause + &end)).await;
        }
        if let JobResult::Stopped = result {
            launcher.reap(worker, false).await;
            return self.end(result).await;
        }
        self.end(result).await;
        launcher.reap(worker, true).await;
    }

    async fn employ(&mut self, worker: &mut Worker, orders: &mut Orders) -> JobResult {
        let (context, time_limit) = (self.context.clone(), self.assignment.time_limit() + OVERTIME);
        let mut stream = tokio::select! {
            placed = context.place(&self.assignment, time_limit, worker) => match placed {
                Ok(stream) => stream,
                Err((failure, cause)) => return JobResult::Lost(failure, cause),
            },
            _ = orders.cancel.recv() => {
                worker.kill();
                return JobResult::Stopped;
            }
        };
        let (began, _busy) = (Instant::now(), metrics::busy_worker());
        let lapsed = stream.keep_alive(context.services.launcher.pulse);
        let result = tokio::select! {
            result = self.converse(stream, orders, time_limit) => result,
            cause = lapsed => {
                worker.kill();
                Err(Cut::Lost(cause))
            }
        };
        if let Ok(JobResult::Checked(red)) = &result {
            metrics::check(began.elapsed(), red.is_none());
        }
        result.unwrap_or_else(|cut| match cut {
            Cut::Lost(cause) => JobResult::Lost(Failure::WorkerLost, cause),
            Cut::Broken(cause) => JobResult::Broken(cause),
        })
    }

    async fn converse(
        &mut self,
        mut stream: WorkerStream,
        orders: &mut Orders,
        time_limit: Duration,
    ) -> Result<JobResult, Cut> {
        let (stored, is_short) = self.open_transcript().await?;
        if let Some(brief) = self.assignment.attempt().and_then(Attempt::latest_brief) {
            let tokens = words::tokens(brief.text());
            self.context.tell(Input::Briefed(self.assignment.lease, tokens)).await;
        }
        self.consultant.complete_brief(&mut self.assignment).await?;
        let Services { run_owner: RunOwner { inputs, .. }, passes, .. } = &self.context.services;
        let access =
            self.assignment.access(inputs).map_err(|error| Cut::Broken(error.to_string()))?;
        let capture_content = self.context.tracer.captures_content();
        let tab = Tab::open(&self.assignment).map(Arc::new);
        let issue = |access| {
            passes
                .issue(self.context.clone(), self.assignment.lease, access, tab.clone())
                .map_err(Cut::Broken)
        };
        let web_token = issue((access.for_web(&self.assignment.spec.plan, inputs), true))?;
        let (setup_token, token) =
            (issue((access.for_setup(&self.assignment.spec.plan), false))?, issue((access, true))?);
        let store = self.context.services.home.store(&self.assignment.spec.repository.id);
        let parts = AssignmentParts {
            inputs,
            subject: self.context.store.subject(&self.assignment).await?,
            store: self.assignment.spec.hosting.is_none().then_some(store.as_path()),
            gateway_url: &passes.gateway_url,
            token: &token.secret,
            setup_token: &setup_token.secret,
            web_token: &web_token.secret,
            access: &token.pass.access,
            capture_content,
        };
        let mut rules = orders.rules.borrow_and_update().clone();
        stream.assign(&self.assignment, stored, parts, &rules).await.map_err(Cut::Lost)?;
        if is_short {
            stream.notify(RECORD_LOST.to_owned()).await.map_err(Cut::Lost)?;
        }
        let (mut open_tab, mut is_stopping) = (tab.as_deref(), false);
        // Neither runs until it is polled.
        let (mut overtime, mut stop_limit) = (pin!(expiry(time_limit)), pin!(expiry(STOP_LIMIT)));
        loop {
            tokio::select! {
                Some(()) = OptionFuture::from(open_tab.map(Tab::closed)) => {
                    (open_tab, is_stopping) = (None, true);
                    stream.cancel().await.map_err(Cut::Lost)?;
                }
                message = stream.next(&self.context.keys.hidden) => {
                    if let Some(result) = self.answer(message.map_err(Cut::Lost)?, &mut stream).await? {
                        return Ok(tab.iter().fold(result, |result, tab| tab.conclude(result)));
                    }
                }
                Some(notice) = orders.notices.recv() => stream.notify(notice).await.map_err(Cut::Lost)?,
                Some(approval) = self.requests.next_answer() => stream.decide(approval).await.map_err(Cut::Lost)?,
                Ok(()) = orders.user_messages.changed() => {
                    let texts = orders.user_messages.borrow_and_update().clone();
                    stream.share_messages(texts).await.map_err(Cut::Lost)?;
                }
                Ok(()) = orders.rules.changed() => {
                    let known = rules.len();
                    rules = orders.rules.borrow_and_update().clone();
                    for rule in rules.iter().skip(known) {
                        stream.add_rule(rule).await.map_err(Cut::Lost)?;
                    }
                }
                cancel = orders.cancel.recv() => {
                    cancel.ok_or_else(|| Cut::Lost("its run was stopped".to_owned()))?;
                    is_stopping = true;
                    stream.cancel().await.map_err(Cut::Lost)?;
                }
                () = &mut overtime => break,
                () = &mut stop_limit, if is_stopping => break,
            }
        }
        Err(Cut::Lost("it made no progress".to_owned()))
    }

    async fn answer(
        &mut self,
        message: FromWorker,
        stream: &mut WorkerStream,
    ) -> Result<Option<JobResult>, Cut> {
        let (context, lease) = (self.context.clone(), self.assignment.lease);
        match message {
            FromWorker::Want { wants, .. }
                if !wants.iter().all(|want| self.assignment.names(want)) =>
            {
                return Err(Cut::Lost("it asked for a commit that is not its job's".to_owned()));
            }
            FromWorker::Want { wants, haves } => {
                let pack = context.store.bare.pack(&wants, &haves).await?;
                stream.send_pack(pack, &[]).await.map_err(Cut::Lost)?;
            }
            FromWorker::WantHistory(theirs) => {
                let Assignment { spec, start, .. } = &self.assignment;
                let tips = spec.repository.refs.ids().chain([start]).cloned().collect();
                let (pack, shallow) = context.store.bare.pack_history(tips, &theirs).await?;
                stream.send_pack(pack, &shallow).await.map_err(Cut::Lost)?;
            }
            FromWorker::Entry { line, is_reply } => {
                self.store_entry(line, is_reply).await?;
                if is_reply {
                    context.tell(Input::Replied(lease)).await;
                }
                stream.done().await.map_err(Cut::Lost)?;
            }
            FromWorker::Pack(bytes) => {
                self.pack.get_or_insert_with(|| context.store.bare.spool()).append(&bytes).await?;
            }
            FromWorker::Snapshot(commit) => {
                self.store_snapshot(commit).await?;
                stream.done().await.map_err(Cut::Lost)?;
            }
            FromWorker::Activity(activity) => {
                context
                    .tell(Input::Activity { lease, activity: words::one_line(&activity, 80) })
                    .await;
            }
            FromWorker::Warning(warning) => context.tell(Input::Warn(Warning::Said(warning))).await,
            FromWorker::Spans(spans) => context.tracer.record(spans).await,
            FromWorker::Ask(ask) => match self.requests.open(&ask) {
                Ok(id) => {
                    let is_attended = context.services.run_owner.is_attended;
                    context.tell(Input::Ask { id, lease, ask, is_attended }).await;
                }
                Err(denial) => stream.decide(denial).await.map_err(Cut::Lost)?,
            },
            FromWorker::Consult { tool, input } => {
                let advice = self.consultant.advise(&self.assignment, &tool, &input).await;
                stream.advise(advice).await.map_err(Cut::Lost)?;
            }
            FromWorker::Audit(call) => context.tell(Input::ToolCall(lease, call)).await,
            FromWorker::Spent { model, usage }
                if self.assignment.outside_agent().is_some_and(|it| it.login) =>
            {
                context.tell(Input::Spent { lease, model, usage }).await;
            }
            FromWorker::Spent { .. } => {
                return Err(Cut::Lost("it reported calls that only the gateway can".to_owned()));
            }
            FromWorker::Result(result) => return Ok(Some(result)),
        }
        Ok(None)
    }

    /// Gives what an agent is to go on from, and whether that is less than its files reflect.
    async fn open_transcript(&mut self) -> Result<(Vec<u8>, bool), Cut> {
        let Some(task) = self.assignment.task() else { return Ok((Vec::new(), false)) };
        let path = self.context.services.home.transcript(&self.assignment.spec.id, &task.id);
        let unusable = |error| Cut::Broken(format!("could not open {}: {error}", path.display()));
        let kept = transcript::mend(&path).await.map_err(unusable)?;
        let (transcript, stored) = Transcript::open(&path).await.map_err(unusable)?;
        let is_short = kept.is_some() || transcript.entries() < self.assignment.snapshot_entries;
        if is_short {
            let kept = kept.map(|kept| kept.display().to_string());
            let warning = Warning::TranscriptDamaged { task: task.id.to_string(), kept };
            self.context.tell(Input::Warn(warning)).await;
        }
        self.transcript = Some(transcript);
        let is_agent = self.assignment.attempt().is_some_and(|attempt| attempt.brief.is_some());
        Ok((if is_agent { stored } else { Vec::new() }, is_short))
    }

    /// A reply has been paid for, and is synced at once. Other entries are synced with the next reply or snapshot.
    async fn store_entry(&mut self, line: String, is_reply: bool) -> Result<(), Cut> {
        let transcript = self
            .transcript
            .as_mut()
            .ok_or(Cut::Lost("it sent a transcript for a check".to_owned()))?;
        transcript.append(line).await.map_err(unstored)?;
        if is_reply {
            transcript.sync().await.map_err(unstored)?;
        }
        Ok(())
    }

    async fn store_snapshot(&mut self, commit: ObjectId) -> Result<(), Cut> {
        let (store, pack) = (&self.context.store, self.pack.take());
        let bare = &store.bare;
        if let Some(pack) = &pack {
            bare.receive(pack).await?;
        }
        if commit != self.files {
            if bare.parent_of(&commit).await?.as_ref() != Some(&self.files) {
                return Err(Cut::Lost(
                    "it named a snapshot that does not follow from its job's files".to_owned(),
                ));
            }
            // A damaged object that stood in a new one's place is gone after the first try.
            if let Err(error) = bare.secure(&commit).await {
                bare.receive(&pack.ok_or(error)?).await?;
                bare.secure(&commit).await?;
            }
            let since =
                if store.is_withheld(&self.files) { &self.assignment.start } else { &self.files };
            let change = Changes { start: since.clone(), commit: commit.clone() };
            if !store.leaks(&change, &self.context.keys.kept_from_landing).await?.is_empty() {
                store.withhold(&commit).await?;
            }
        }
        if let Some(transcript) = &mut self.transcript {
            transcript.sync().await.map_err(unstored)?;
        }
        let paths = bare.changed_paths(&self.assignment.start, &commit).await?;
        let entries = self.transcript.as_ref().map_or(0, Transcript::entries);
        let snapshotted = Input::Snapshotted {
            lease: self.assignment.lease,
            commit: commit.clone(),
            entries,
            paths,
        };
        if !self.context.tell_and_store(snapshotted).await {
            return Err(Cut::Lost("its run was stopped".to_owned()));
        }
        self.files = commit;
        Ok(())
    }

    async fn end(&self, result: JobResult) {
        let known = match &result {
            JobResult::Lost(failure, _) => Some(*failure),
            _ => None,
        };
        let outcome = Measure {
            store: &self.context.store,
            assignment: &self.assignment,
            files: &self.files,
            keys: &self.context.keys,
        }
        .outcome(result)
        .await;
        let outcome = self.context.respond(outcome, known).await;
        self.context.tell(Input::LeaseOver { lease: self.assignment.lease, outcome }).await;
    }
}

fn unstored(error: std::io::Error) -> Cut {
    Cut::Broken(format!("could not store the transcript: {error}"))
}

impl From<GitError> for Cut {
    fn from(error: GitError) -> Self {
        Self::Broken(format!("the store failed: {error}"))
    }
}
