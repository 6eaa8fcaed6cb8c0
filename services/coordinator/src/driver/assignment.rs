//! What a lease's worker is to do, worked out from the run.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use withy_git::ObjectId;
use withy_model::EndpointError;
use withy_run::{OutsideAgent, Role, Task};
use withy_telemetry::TraceParent;

use crate::firewall::{self, Brief};
use crate::inputs::JobInputs;
use crate::machine::{Changes, Duty, Lease, Purpose, Run, TaskIndex, TaskStatus};
use crate::providers::Access;
use crate::report::Report;
use crate::spec::Spec;
use crate::trace;

/// A job, as its worker is to be told of it.
pub struct Assignment {
    pub spec: Arc<Spec>,
    pub lease: Lease,
    pub start: ObjectId,
    pub snapshot: Option<ObjectId>,
    pub snapshot_entries: u64,
    pub trace: TraceParent,
    pub kind: JobKind,
    pub rework: Option<Rework>,
}

/// Work that is being made again on a start that has others' changes to the same files.
pub struct Rework {
    pub own: Changes,
    /// By task.
    pub rivals: Vec<(TaskIndex, Changes)>,
}

pub enum JobKind {
    Attempt(Box<Attempt>),
    /// `report` is the task's, which its merged work keeps.
    Resolve {
        task: Arc<Task>,
        work: Changes,
        report: Report,
    },
    Check(Check),
}

pub enum Check {
    /// Of the base, as it is: nothing that `fix` made of it would land.
    Base,
    /// Of tasks' commits on this head, after `fix`.
    Candidate { head: ObjectId },
    /// Of any commit, at a client's wish.
    Lone,
    /// Only whether these git filters run.
    Filters(Vec<String>),
}

pub struct Attempt {
    pub task: Arc<Task>,
    pub duty: Duty,
    /// The task that a reviewer or a sub-agent serves.
    pub parent: Option<TaskIndex>,
    /// A command has none.
    pub brief: Option<Brief>,
    pub repair: Option<Repair>,
    /// The subject that its agent has given before.
    pub subject: Option<String>,
    pub has_unlanded_work: bool,
    pub user_messages: Vec<String>,
    /// The roles that its agent may ask, with only their names and descriptions.
    pub delegates: Vec<Role>,
    pub subagents_left: u32,
    /// The number of the reply that last asked sub-agents, and their reports.
    pub answers: Option<(u64, Vec<Result<String, String>>)>,
}

/// Why a task has come back to its agent.
pub struct Repair {
    pub brief: Brief,
    pub work: Option<Changes>,
    pub later: Vec<Changes>,
}

impl Attempt {
    /// What its agent is told now: why it has come back, or else its task.
    pub fn latest_brief(&self) -> Option<&Brief> {
        self.repair.as_ref().map(|repair| &repair.brief).or(self.brief.as_ref())
    }
}

impl Assignment {
    /// Gives nothing if the lease's job has closed meanwhile.
    pub fn new(run: &Run, lease: Lease) -> Option<Self> {
        let job = run.leases.job(lease.job)?;
        let kind = match job.purpose {
            Purpose::Attempt(task) => JobKind::Attempt(Box::new(attempt(run, task))),
            Purpose::Resolve(task) => {
                let state = &run.tasks[task];
                JobKind::Resolve {
                    task: state.planned.clone(),
                    work: state.work.as_ref()?.into(),
                    report: state.report.clone(),
                }
            }
            Purpose::Check(ref candidate) if candidate.tasks.is_empty() => {
                JobKind::Check(Check::Base)
            }
            Purpose::Check(_) => {
                JobKind::Check(Check::Candidate { head: run.train.head().clone() })
            }
        };
        // An agent goes on from where it was, but anything else can only be done again from the start.
        let snapshot = job
            .snapshot
            .clone()
            .filter(|_| matches!(&kind, JobKind::Attempt(attempt) if attempt.brief.is_some()));
        Some(Self {
            spec: run.spec.clone(),
            lease,
            start: job.start.clone(),
            snapshot,
            snapshot_entries: job.snapshot_entries,
            trace: trace::lease_context(run, lease),
            kind,
            rework: job.purpose.task().and_then(|task| rework(run, task)),
        })
    }

    /// The task whose files the job works on.
    pub fn task(&self) -> Option<&Task> {
        match &self.kind {
            JobKind::Attempt(attempt) => Some(&attempt.task),
            JobKind::Resolve { task, .. } => Some(task),
            JobKind::Check(_) => None,
        }
    }

    pub fn attempt(&self) -> Option<&Attempt> {
        match &self.kind {
            JobKind::Attempt(attempt) => Some(attempt),
            JobKind::Resolve { .. } | JobKind::Check(_) => None,
        }
    }

    pub fn outside_agent(&self) -> Option<OutsideAgent> {
        self.spec.plan.settings().agent_of(self.attempt()?.task.model()?)
    }

    pub fn duty(&self) -> Duty {
        self.attempt().map_or(Duty::Work, |attempt| attempt.duty)
    }

    /// The label that its worker must have.
    pub fn label(&self) -> Option<&str> {
        self.task().map_or(&self.spec.plan.settings().worker, |task| &task.worker).as_deref()
    }

    /// Whether the job was told of a commit. Its worker is given no other.
    pub fn names(&self, commit: &ObjectId) -> bool {
        let changes: Vec<_> = match &self.kind {
            JobKind::Attempt(attempt) => {
                attempt.repair.iter().flat_map(|it| it.work.iter().chain(&it.later)).collect()
            }
            JobKind::Resolve { work, .. } => vec![work],
            _ => Vec::new(),
        };
        let mut named =
            changes.into_iter().map(|work| &work.commit).chain(&self.snapshot).chain([&self.start]);
        named.any(|named| named == commit)
    }

    /// What the gateway is to let the job reach.
    pub fn access(&self, inputs: &JobInputs) -> Result<Access, EndpointError> {
        let models =
            self.attempt().into_iter().flat_map(|attempt| self.spec.plan.models_of(&attempt.task));
        Access::new(&self.spec.plan, models, inputs)
    }

    /// The longest that the job's own time limits let it take: services, `setup` and a command in each of three
    /// worktrees, and the task itself.
    pub fn time_limit(&self) -> Duration {
        self.spec.plan.settings().check_timeout * 10
            + self.task().map_or(Duration::ZERO, |task| task.limits.timeout)
    }
}

fn rework(run: &Run, task: TaskIndex) -> Option<Rework> {
    let state = &run.tasks[task];
    let own = state.sent_back.as_ref()?.work.as_ref()?;
    let paths: HashSet<_> = own.files.iter().map(|file| &file.path).collect();
    let others = run.tasks.with_status(TaskStatus::Merged).chain(state.beside.iter().copied());
    let rivals = others.collect::<BTreeSet<_>>().into_iter().filter_map(|other| {
        let work = run.tasks[other].work.as_ref()?;
        work.files.iter().any(|file| paths.contains(&file.path)).then(|| (other, work.into()))
    });
    Some(Rework { own: own.into(), rivals: rivals.collect() })
}

fn attempt(run: &Run, task: TaskIndex) -> Attempt {
    let state = &run.tasks[task];
    let repair = Brief::later(run, task).map(|brief| Repair {
        brief,
        work: state
            .sent_back
            .as_ref()
            .and_then(|sent_back| sent_back.work.as_ref())
            .map(Into::into),
        later: run
            .tasks
            .later_work(task)
            .into_iter()
            .filter_map(|later| run.tasks[later].work.as_ref())
            .map(Into::into)
            .collect(),
    });
    let outline = |role: &Role| Role {
        name: role.name.clone(),
        description: role.description.clone(),
        ..Role::default()
    };
    Attempt {
        task: state.planned.clone(),
        duty: state.duty,
        parent: state.parent,
        brief: Brief::first(run, task),
        user_messages: state.user_messages.clone(),
        has_unlanded_work: repair.is_some() || !state.beside.is_empty(),
        repair,
        subject: state.report.subject().map(str::to_owned),
        delegates: run.delegates(task).into_iter().map(outline).collect(),
        subagents_left: run.tasks.subagents_left(task),
        answers: firewall::answers(run, task),
    }
}
