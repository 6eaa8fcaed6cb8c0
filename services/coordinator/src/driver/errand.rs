//! What a lease's worker is to do, worked out from the run.

use std::sync::Arc;
use std::time::Duration;

use withy_git::ObjectId;
use withy_model::EndpointError;
use withy_plan::{Action, Task};
use withy_telemetry::TraceParent;

use crate::belongings::Belongings;
use crate::firewall::{Brief, Report};
use crate::machine::{Changes, Lease, Purpose, Run};
use crate::providers::Access;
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
    pub errand: Errand,
}

pub enum Errand {
    Attempt {
        task: usize,
        brief: Option<Brief>,
        repair: Option<Repair>,
        has_unlanded_work: bool,
        user_messages: Vec<String>,
    },
    /// `report` is the task's, which its merged work keeps.
    Resolve {
        task: usize,
        work: Changes,
        report: Report,
    },
    Check {
        with_fix: bool,
    },
}

/// Why a task has come back to its agent.
pub struct Repair {
    pub brief: Brief,
    pub work: Option<Changes>,
    pub later: Vec<Changes>,
}

impl Assignment {
    /// Gives nothing if the lease's job has closed meanwhile.
    pub fn new(run: &Run, lease: Lease) -> Option<Self> {
        let job = run.jobs.get(&lease.job)?;
        let errand = match job.purpose {
            Purpose::Attempt(task) => attempt(run, task),
            Purpose::Resolve(task) => {
                let state = &run.tasks[task];
                Errand::Resolve {
                    task,
                    work: state.work.as_ref()?.into(),
                    report: state.report.clone(),
                }
            }
            Purpose::Check(_) => Errand::Check { with_fix: true },
        };
        // An agent goes on from where it was, but anything else can only be done again from the start.
        let snapshot = job
            .snapshot
            .clone()
            .filter(|_| matches!(errand, Errand::Attempt { brief: Some(_), .. }));
        Some(Self {
            spec: run.spec.clone(),
            lease,
            start: job.start.clone(),
            snapshot,
            snapshot_entries: job.snapshot_entries,
            trace: trace::lease_context(run, lease),
            errand,
        })
    }

    /// The task whose files the job works on, and its position.
    pub fn task(&self) -> Option<(usize, &Task)> {
        match self.errand {
            Errand::Attempt { task, .. } | Errand::Resolve { task, .. } => {
                Some((task, &self.spec.plan.tasks()[task]))
            }
            Errand::Check { .. } => None,
        }
    }

    /// The label that its worker must have.
    pub fn label(&self) -> Option<&str> {
        self.task().map_or(&self.spec.plan.settings().worker, |(_, task)| &task.worker).as_deref()
    }

    /// Whether the job was told of a commit. Its worker is given no other.
    pub fn names(&self, commit: &ObjectId) -> bool {
        let changes: Vec<_> = match &self.errand {
            Errand::Attempt { repair: Some(repair), .. } => {
                repair.work.iter().chain(&repair.later).collect()
            }
            Errand::Resolve { work, .. } => vec![work],
            _ => Vec::new(),
        };
        let mut named =
            changes.into_iter().map(|work| &work.commit).chain(&self.snapshot).chain([&self.start]);
        named.any(|named| named == commit)
    }

    /// What the gateway is to let the job reach.
    pub fn access(&self, belongings: &Belongings) -> Result<Access, EndpointError> {
        let task = self.task().filter(|_| matches!(self.errand, Errand::Attempt { .. }));
        Access::new(&self.spec.plan, task.map(|(_, task)| task), belongings)
    }

    /// The longest that the job's own time limits let it take: services, `setup`, `fix`, a check and the task itself.
    pub fn time_limit(&self) -> Duration {
        self.spec.plan.settings().check_timeout * 5
            + self.task().map_or(Duration::ZERO, |(_, task)| task.limits.timeout)
    }
}

fn attempt(run: &Run, task: usize) -> Errand {
    let state = &run.tasks[task];
    let (brief, repair) = match &run.planned(task).action {
        Action::Command { .. } => (None, None),
        Action::Prompt { prompt, .. } => {
            let repair = state.sent_back.as_ref().map(|sent_back| Repair {
                brief: Brief::for_repair(run, task, sent_back),
                work: sent_back.work.as_ref().map(Into::into),
                later: run
                    .later_work(task)
                    .into_iter()
                    .filter_map(|later| run.tasks[later].work.as_ref())
                    .map(Into::into)
                    .collect(),
            });
            (Some(Brief::new(run, task, prompt)), repair)
        }
    };
    Errand::Attempt {
        task,
        brief,
        user_messages: state.user_messages.clone(),
        has_unlanded_work: repair.is_some() || !state.beside.is_empty(),
        repair,
    }
}
