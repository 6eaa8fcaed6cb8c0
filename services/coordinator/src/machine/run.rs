//! A run's state, as built from its events: its own status, and its parts.

use std::sync::Arc;
use std::time::SystemTime;

use withy_git::ObjectId;
use withy_run::proof::{AllowedChange, Proof};
use withy_run::{
    Approver, Duty, EXPLORER, Pause, PullRequest, Reason, Role, RunStatus, Spec, Task, TaskStatus,
    Warning,
};
use withy_telemetry::{SpanId, TraceParent};

use super::budgets::Budgets;
use super::event::{Event, Start};
use super::graph::Graph;
use super::guard::Guard;
use super::ids::TaskIndex;
use super::inbox::Inbox;
use super::leases::Leases;
use super::overlaps::Overlaps;
use super::proof::HeadProof;
use super::supervision::{Planner, Supervision};
use super::train::Train;

const MAX_KNOWN_FAILURES: usize = 1000;

#[derive(Debug)]
pub struct Run {
    pub spec: Arc<Spec>,
    pub trace: TraceParent,
    pub caller: Option<SpanId>,
    pub status: RunStatus,
    pub reason: Option<Reason>,
    pub warnings: Vec<Warning>,
    pub is_dismissed: bool,
    pub pull_request: Option<PullRequest>,
    /// The head that has been pushed to the pull request.
    pub published: Option<ObjectId>,
    /// How its loop ended, if it was the last round.
    pub conclusion: Option<String>,
    pub started: SystemTime,
    pub stopped: Option<SystemTime>,
    /// Why the run is being cancelled, until it has ended.
    pub cancelling: Option<Reason>,
    /// Rises with every change, so that a viewer can ask what is new to it.
    pub revision: u64,

    pub tasks: Graph,
    pub leases: Leases,
    pub train: Train,
    pub guard: Guard,
    pub head_proof: HeadProof,
    pub budgets: Budgets,
    pub inbox: Inbox,
    pub supervision: Supervision,
    pub overlaps: Overlaps,
    /// Whether a client shows the run's requests to a person. It is not stored.
    pub is_attended: bool,
    pub(super) stopping: Stopping,
}

/// What a run knows only while it is on its way to stopping. It is not stored.
#[derive(Debug, Default)]
pub(super) struct Stopping {
    /// Why the run is pausing, while its workers stop.
    pub pause: Option<Pause>,
    /// Why the base's check gave no verdict.
    pub unchecked: Option<Reason>,
    /// Whether its workers have been killed.
    pub is_killed: bool,
}

impl Run {
    /// Whether some task's work is not in the head.
    pub fn has_unlanded_work(&self) -> bool {
        let mut unfinished = self.tasks.iter().filter(|task| !task.status.has_succeeded());
        unfinished.any(|task| task.work.is_some() || task.sent_back.is_some())
            || self.leases.jobs().any(|job| job.snapshot.is_some())
    }

    pub fn new(Start { spec, trace, caller, base_tree }: Start, at: SystemTime) -> Self {
        Self {
            trace,
            caller,
            status: RunStatus::Running,
            reason: None,
            warnings: spec.warnings.iter().cloned().map(Warning::Said).collect(),
            is_dismissed: false,
            conclusion: None,
            pull_request: spec.change.pull_request.clone(),
            published: None,
            started: at,
            stopped: None,
            cancelling: None,
            revision: 0,
            tasks: Graph::new(spec.plan.tasks()),
            leases: Leases::default(),
            train: Train::new(spec.base.clone(), base_tree, &spec.plan.settings().tests),
            guard: Guard::default(),
            head_proof: HeadProof::default(),
            is_attended: false,
            budgets: Budgets::new(&spec.plan),
            inbox: Inbox::default(),
            supervision: Supervision::default(),
            overlaps: Overlaps::default(),
            stopping: Stopping::default(),
            spec,
        }
    }

    /// Records an event. It decides nothing.
    pub fn apply(&mut self, event: &Event, at: SystemTime) {
        self.revision += 1;
        match event {
            Event::RunMoved { status, reason } => {
                self.status = *status;
                self.reason = reason.clone();
                self.stopped = (*status != RunStatus::Running).then_some(at);
                self.cancelling = None;
                self.is_dismissed = false;
            }
            Event::Warned { task: None, warning } => self.warnings.push(warning.clone()),
            Event::Concluded(text) => self.conclusion = Some(text.clone()),
            Event::Dismissed => self.is_dismissed = true,
            Event::Published(it) => {
                (self.pull_request, self.published) =
                    (Some(it.clone()), Some(self.train.head().clone()))
            }
            Event::Cancelling(reason) => self.cancelling = Some(reason.clone()),
            _ => {}
        }
        self.tasks.apply(event, at, self.revision, self.train.head());
        self.leases.apply(event, at);
        self.guard.apply(event, self.train.head());
        self.train.apply(event);
        self.head_proof.apply(event, &self.tasks, self.train.head());
        self.budgets.apply(event);
        self.inbox.apply(event);
        self.supervision.apply(event, &self.tasks);
        self.overlaps.apply(event);
    }

    /// A task's definition.
    pub fn planned(&self, task: TaskIndex) -> &Task {
        &self.tasks[task].planned
    }

    /// Whether a task has read outside content, or been briefed by an agent that has.
    pub fn is_exposed(&self, task: TaskIndex) -> bool {
        let sources = self.supervision.supervisor().into_iter().chain([task]);
        self.spec.is_exposed || self.tasks.has_read_outside(sources)
    }

    /// The roles that a task's agent may ask, the default one first. There are none at the maximum depth.
    pub fn delegates(&self, task: TaskIndex) -> Vec<&Role> {
        let plan = &self.spec.plan;
        let limits = self.planned(self.tasks.root(task)).limits;
        let lineage = self.tasks.lineage(task);
        let depth = lineage.filter(|&task| self.tasks[task].duty == Duty::Subagent).count();
        let may_ask = |role: &&Role| {
            role.delegates() && depth < limits.subagent_depth as usize && limits.max_subagents > 0
        };
        let Some(own) = plan.role_of(self.planned(task)).filter(may_ask) else { return Vec::new() };
        let is_listed = |role: &&Role| {
            own.delegates.is_empty()
                || own.delegates.iter().any(|name| name.eq_ignore_ascii_case(&role.name))
        };
        let mut roles: Vec<_> = plan.roles().values().filter(is_listed).collect();
        roles.sort_by_key(|role| role.name != EXPLORER);
        roles
    }

    /// What the tests and the last review show of the head.
    pub fn proof(&self) -> Proof {
        let changes = self.guard.landed().iter().map(|leave| AllowedChange {
            change: leave.change.clone(),
            task: self.tasks.id(leave.task).to_owned(),
            allowance: leave.allowance.clone(),
        });
        let earlier = self.spec.round.iter().flat_map(|round| &round.earlier_changes);
        let past = self.spec.change.proof.clone().and_then(|it| Proof::try_from(it).ok());
        let past = past.unwrap_or_default();
        let (tests, own) =
            (self.train.head_tests(), self.head_proof.new_tests().unwrap_or_default());
        let kept = past.new.into_iter().filter(|test| {
            tests.get(&test.name).is_some() && own.iter().all(|it| it.name != test.name)
        });
        Proof {
            tests: tests.counts(),
            new: kept.chain(own.iter().cloned()).collect(),
            changes: past.changes.into_iter().chain(earlier.cloned()).chain(changes).collect(),
            known_failures: self
                .train
                .known_failures()
                .take(MAX_KNOWN_FAILURES)
                .map(str::to_owned)
                .collect(),
            review: self.head_proof.review(&self.tasks),
        }
    }

    /// Whether all of a task's work was done after a red check, though perhaps not a check of its own work.
    pub fn is_late(&self, task: TaskIndex) -> bool {
        self.spec.round.as_ref().is_some_and(|round| round.number > 1)
            || self.supervision.is_replanned(task)
            || self.tasks[task].is_late
    }

    /// The `until` command of the loop that the run is a round of.
    pub fn until(&self) -> Option<&String> {
        self.spec.round.as_ref()?.until.as_ref()
    }

    pub fn planner(&self) -> Planner<'_> {
        Planner { plan: &self.spec.plan, tasks: &self.tasks, raised: self.supervision.raised() }
    }

    /// The supervisor's plan, if it waits for approval or is the result of a run that only plans.
    pub fn offered_draft(&self) -> Option<&str> {
        let is_result = self.is_only_planning() && self.status == RunStatus::Succeeded;
        let draft = self.supervision.draft().filter(|_| is_result || self.awaits_approval())?;
        Some(&draft.text)
    }

    pub fn is_only_planning(&self) -> bool {
        self.spec.plan.planning().is_some_and(|planning| planning.approver == Approver::Nobody)
    }

    pub(super) fn awaits_approval(&self) -> bool {
        let is_done = |task: TaskIndex| {
            self.tasks[task].status == TaskStatus::Paused && self.leases.job_of(task).is_none()
        };
        self.supervision.draft().is_some() && self.supervision.supervisor().is_some_and(is_done)
    }
}
