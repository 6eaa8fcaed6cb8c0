//! A run as its events leave it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use withy_git::ObjectId;
use withy_run::{Budget, Task};
use withy_telemetry::{SpanId, TraceParent};

use super::budget::Ledger;
use super::foresight::Foresight;
use super::inbox::Inbox;
use super::roster::Roster;
use super::supervision::Supervision;
use super::train::Train;
use super::{
    Candidate, Clash, Duty, Event, Fault, JobId, Lease, LeaseEnd, Purpose, Remedy, RunStatus,
    SentBack, Start, TaskState, TaskStatus, Usage, Verdict,
};

use crate::spec::Spec;

#[derive(Debug)]
pub struct Run {
    pub spec: Arc<Spec>,
    pub trace: TraceParent,
    pub caller: Option<SpanId>,
    pub status: RunStatus,
    pub reason: Option<String>,
    pub head: ObjectId,
    pub head_passed: bool,
    /// The plan's tasks, and then those tasks and helpers that have come since.
    pub tasks: Vec<TaskState>,
    pub supervision: Supervision,
    /// The jobs that are not closed.
    pub jobs: BTreeMap<JobId, Job>,
    /// Every lease that has ended, in that order.
    pub leases: Vec<LeaseRecord>,
    pub warnings: Vec<String>,
    pub clashes: Vec<Clash>,
    pub is_dismissed: bool,
    /// How its loop ended, if it was the last round.
    pub conclusion: Option<String>,
    pub usage: Usage,
    pub usage_by_model: BTreeMap<String, Usage>,
    pub budget: Budget,
    pub inbox: Inbox,
    pub started: SystemTime,
    pub stopped: Option<SystemTime>,
    /// Why the run is being cancelled, until it has ended.
    pub cancelling: Option<String>,
    /// Rises with every change, so that a viewer can ask what is new to it.
    pub revision: u64,
    /// The tasks that have landed, in that order.
    pub(super) landed: Vec<usize>,
    pub(super) base_tree: ObjectId,
    pub(super) next_job: JobId,
    /// By tree.
    pub(super) verdicts: HashMap<ObjectId, Verdict>,
    pub(super) by_status: BTreeMap<TaskStatus, BTreeSet<usize>>,
    pub(super) roster: Roster,
    /// Whether any task has read outside content. Most runs need look no further.
    pub(super) has_exposure: bool,

    // The rest is not stored: a resumed run works it out again.
    pub(super) train: Train,
    pub(super) foresight: Foresight,
    pub(super) ledger: Ledger,
    /// The tasks whose start is being merged from held work.
    pub(super) starting: BTreeSet<usize>,
    /// How often each tree has been red, while it has retries left.
    pub(super) reds: HashMap<ObjectId, u32>,
    /// Why the base's check gave no verdict, until the run has ended.
    pub(super) unchecked: Option<String>,
    /// Why the run is pausing, while its workers stop.
    pub(super) pausing: Option<String>,
    /// Whether its workers have been killed, until it has ended.
    pub(super) is_killed: bool,
}

#[derive(Debug)]
pub struct Job {
    pub start: ObjectId,
    pub purpose: Purpose,
    pub snapshot: Option<ObjectId>,
    /// How much of the transcript its own last snapshot reflects.
    pub snapshot_entries: u64,
    /// The epoch of its latest lease.
    pub epoch: u32,
    /// When that lease began, while it is held.
    pub leased: Option<SystemTime>,
    pub(super) leases_lost: u32,
    /// How many tasks had landed when it was opened.
    pub(super) landed_before: usize,
}

#[derive(Clone, Debug)]
pub struct LeaseRecord {
    pub lease: Lease,
    pub start: ObjectId,
    pub purpose: Purpose,
    pub began: SystemTime,
    pub ended: SystemTime,
    pub end: LeaseEnd,
}

impl Run {
    pub fn new(start: Start, at: SystemTime) -> Self {
        let Start { spec, trace, caller, base_tree } = start;
        let tasks: Vec<_> = spec.plan.tasks().iter().cloned().map(Arc::new).collect();
        let mut run = Self {
            trace,
            caller,
            status: RunStatus::Running,
            reason: None,
            head: spec.base.clone(),
            head_passed: false,
            tasks: Vec::new(),
            supervision: Supervision::default(),
            jobs: BTreeMap::new(),
            leases: Vec::new(),
            warnings: spec.warnings.clone(),
            clashes: Vec::new(),
            is_dismissed: false,
            conclusion: None,
            has_exposure: false,
            usage: Usage::default(),
            started: at,
            stopped: None,
            revision: 0,
            landed: Vec::new(),
            base_tree,
            next_job: JobId(1),
            verdicts: HashMap::new(),
            by_status: BTreeMap::new(),
            roster: Roster::default(),
            train: Train::default(),
            foresight: Foresight::default(),
            ledger: Ledger::default(),
            inbox: Inbox::default(),
            usage_by_model: BTreeMap::new(),
            budget: spec.plan.settings().budget,
            starting: BTreeSet::new(),
            reds: HashMap::new(),
            unchecked: None,
            pausing: None,
            cancelling: None,
            is_killed: false,
            spec,
        };
        run.enlist(&tasks, Duty::Work);
        run
    }

    /// Records an event. It decides nothing.
    pub fn apply(&mut self, event: &Event, at: SystemTime) {
        self.revision += 1;
        match event {
            Event::RunMoved { status, reason } => {
                (self.status, self.reason) = (*status, reason.clone());
                self.stopped = (*status != RunStatus::Running).then_some(at);
                (self.cancelling, self.is_killed, self.is_dismissed) = (None, false, false);
            }
            Event::TaskMoved { task, status, reason } => {
                self.move_task(*task, *status, reason.clone(), at)
            }
            Event::JobOpened { job, start, purpose, beside, snapshot } => {
                if let Some(task) = purpose.task() {
                    let task = self.change(task);
                    task.attempts += u32::from(matches!(purpose, Purpose::Attempt(_)));
                    task.beside = beside.clone();
                }
                self.open_job(*job, start.clone(), purpose.clone(), snapshot.clone());
            }
            Event::Leased(job) => {
                let job = self.job(*job);
                (job.epoch, job.leased) = (job.epoch + 1, Some(at));
            }
            Event::LeaseEnded { job, end } => self.end_lease(*job, *end, at),
            Event::JobClosed(job) => drop(self.jobs.remove(job)),
            Event::Snapshotted { job, commit, entries } => {
                let job = self.job(*job);
                (job.snapshot, job.snapshot_entries) = (Some(commit.clone()), *entries);
            }
            Event::Replied(task) => self.change(*task).turns += 1,
            Event::Charged { task, model, usage } => {
                self.usage.add(*usage);
                self.usage_by_model.entry(model.clone()).or_default().add(*usage);
                self.change(*task).usage.add(*usage);
                let root = self.root(*task);
                self.tasks[root].spent.add(*usage);
            }
            Event::Budgeted { task: Some(task), budget } => self.change(*task).budget = *budget,
            Event::Budgeted { task: None, budget } => self.budget = *budget,
            Event::Reported { task, report, work } => {
                let task = self.change(*task);
                (task.report, task.work, task.arrival) =
                    (report.clone(), work.clone(), task.revision);
            }
            Event::SentBack { task, fault, remedy, beside } => {
                self.send_back(*task, fault.clone(), *remedy, beside.clone());
            }
            Event::Checked { candidate, verdict } => self.record_verdict(candidate, verdict),
            Event::Landed { head, passed, work } => {
                (self.head, self.head_passed) = (head.clone(), *passed);
                self.landed.extend(work.keys());
                work.iter().for_each(|(&task, work)| self.change(task).work = Some(work.clone()));
            }
            Event::Warned { task: Some(task), text } => self.change(*task).notes.push(text.clone()),
            Event::Warned { task: None, text } => self.warnings.push(text.clone()),
            Event::Steered { task, text } => self.tasks[*task].user_messages.push(text.clone()),
            Event::Retried(task) => self.reopen(*task, at),
            Event::Enlisted { tasks, duty } => self.enlist(tasks, *duty),
            Event::Drafted(draft) => self.supervision.draft = draft.clone(),
            Event::Clashed(clash) => self.clashes.push(clash.clone()),
            Event::Noted { task, text } => self.tasks[*task].proposed.push(text.clone()),
            Event::Exposed(task) => {
                (self.tasks[*task].has_read_outside, self.has_exposure) = (true, true)
            }
            Event::Concluded(text) => self.conclusion = Some(text.clone()),
            Event::Dismissed => self.is_dismissed = true,
            Event::Woken(tasks) => self.raise(tasks),
            Event::Reinstructed { task, text } => self.reinstruct(*task, text.clone(), at),
            Event::Replaced { task, by } => self.change(*task).replaced_by = by.clone(),
            Event::Delegated { task, turn, children } => {
                self.tasks[*task].asked = Some((*turn, children.clone()))
            }
            Event::Cancelling(reason) => self.cancelling = Some(reason.clone()),
            Event::RuleAdded(rule) => self.inbox.added_rules.push(rule.clone()),
            Event::AnsweredForRun { digest, answer } => {
                drop(self.inbox.standing.insert(digest.clone(), answer.clone()))
            }
            Event::Briefed { task, tokens } => self.tasks[*task].tally.brief_tokens += tokens,
            Event::ToolDecided { task, ruling } => self.tasks[*task].tally.count(*ruling),
        }
    }

    /// A task's definition.
    pub fn planned(&self, task: usize) -> &Task {
        &self.tasks[task].planned
    }

    /// The start and the latest snapshot of a task's attempt, while that is open.
    pub fn work_so_far(&self, task: usize) -> Option<(ObjectId, ObjectId)> {
        let job = self.jobs.values().find(|job| job.purpose == Purpose::Attempt(task))?;
        Some((job.start.clone(), job.snapshot.clone()?))
    }

    pub fn is_agent(&self, task: usize) -> bool {
        self.provider(task).is_some()
    }

    /// The provider of an agent's own model.
    pub(super) fn provider(&self, task: usize) -> Option<&str> {
        let model = self.planned(task).model()?;
        Some(model.agent().unwrap_or(model.provider()))
    }

    /// The tasks with a status, in the plan's order.
    pub fn with_status(&self, status: TaskStatus) -> impl Iterator<Item = usize> {
        self.by_status.get(&status).into_iter().flatten().copied()
    }

    pub fn count(&self, status: TaskStatus) -> usize {
        self.by_status.get(&status).map_or(0, BTreeSet::len)
    }

    /// A task that the supervisor is yet to hear of may still go on.
    pub(super) fn have_all_tasks_ended(&self) -> bool {
        self.by_status.iter().all(|(status, tasks)| status.has_ended() || tasks.is_empty())
            && self.unraised().is_empty()
    }

    /// A task that is about to change, marked as new for viewers.
    pub(super) fn change(&mut self, task: usize) -> &mut TaskState {
        self.revision += 1;
        self.tasks[task].revision = self.revision;
        &mut self.tasks[task]
    }

    pub(super) fn move_task(
        &mut self,
        task: usize,
        status: TaskStatus,
        reason: Option<String>,
        at: SystemTime,
    ) {
        self.by_status.entry(self.tasks[task].status).or_default().remove(&task);
        self.by_status.entry(status).or_default().insert(task);
        let task = self.change(task);
        if status == TaskStatus::Running {
            (task.started, task.stopped) = (task.started.or(Some(at)), None);
        } else if task.status == TaskStatus::Running {
            task.stopped = Some(at);
        }
        if status == TaskStatus::Held || status.has_ended() {
            task.sent_back = None;
        }
        (task.status, task.reason, task.activity) = (status, reason, None);
    }

    fn open_job(
        &mut self,
        job: JobId,
        start: ObjectId,
        purpose: Purpose,
        snapshot: Option<ObjectId>,
    ) {
        let landed_before = self.landed.len();
        self.next_job = JobId(job.0 + 1);
        self.jobs.insert(
            job,
            Job {
                start,
                purpose,
                snapshot,
                snapshot_entries: 0,
                epoch: 0,
                leased: None,
                leases_lost: 0,
                landed_before,
            },
        );
    }

    fn send_back(&mut self, task: usize, fault: Fault, remedy: Remedy, beside: Vec<usize>) {
        let head = self.head.clone();
        let task = self.change(task);
        if remedy == Remedy::Resolve {
            task.resolved_on = Some(head);
        } else {
            (task.repairs, task.all_repairs) = (task.repairs + 1, task.all_repairs + 1);
        }
        // Work that goes on in its own tree needs merging again only to tell which conflicts are left.
        let work = task
            .work
            .clone()
            .filter(|_| remedy != Remedy::Continue || fault.status == TaskStatus::Conflict);
        task.sent_back = Some(SentBack { fault, remedy, beside, work });
    }

    fn record_verdict(&mut self, candidate: &Candidate, verdict: &Verdict) {
        match verdict {
            Verdict::Red(red) => {
                candidate
                    .tasks
                    .iter()
                    .for_each(|&task| self.change(task).check_output = Some(red.output.clone()));
            }
            Verdict::Green { fix: Some(fix) } => {
                drop(self.verdicts.insert(fix.tree.clone(), Verdict::Green { fix: None }))
            }
            Verdict::Green { fix: None } => {
                self.head_passed |= candidate.tasks.is_empty() && self.head == self.spec.base
            }
        }
        self.verdicts.insert(candidate.tree.clone(), verdict.clone());
    }

    fn end_lease(&mut self, id: JobId, end: LeaseEnd, ended: SystemTime) {
        let job = self.job(id);
        job.leases_lost += u32::from(end == LeaseEnd::Lost);
        let record = LeaseRecord {
            lease: Lease { job: id, epoch: job.epoch },
            start: job.start.clone(),
            purpose: job.purpose.clone(),
            began: job.leased.take().unwrap_or(ended),
            ended,
            end,
        };
        self.leases.push(record);
    }

    fn job(&mut self, job: JobId) -> &mut Job {
        self.jobs.get_mut(&job).expect("events name only open jobs")
    }
}
