//! What a lease's worker is to do, worked out from the run.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use withy_git::{Changes, ObjectId};
use withy_run::job::{Attempt, Check, Gateway, Job, JobInputs, JobKind, Repair};
use withy_run::{Action, Cause, Duty, OutsideAgent, Role, Spec, TaskId, TaskStatus};

use super::compare::Subject;
use crate::firewall::{self, Brief};
use crate::machine::{Lease, Purpose, Run, TaskIndex};
use crate::report::Report;
use crate::trace;

/// A job, and the facts about its lease that only the coordinator needs.
pub struct Assignment {
    /// Its inputs, model access and subject are added once it has a worker.
    pub job: Job,
    pub spec: Arc<Spec>,
    pub lease: Lease,
    /// The head when the lease began.
    pub head: ObjectId,
    /// The task's last report, which is kept when its work is only merged.
    pub report: Report,
    /// The task that a reviewer or a sub-agent serves.
    pub parent: Option<TaskIndex>,
    pub rework: Option<Rework>,
    /// The work that its task was sent back with.
    pub to_mend: Option<Changes>,
    /// The task whose transcript its agent goes on from, if it has none of its own yet.
    pub recalled: Option<TaskId>,
    /// What the job's variants will be made from. It is taken when they are made.
    pub to_compare: Option<Subject>,
}

/// Work that is being redone on a start that has other tasks' changes to the same files.
pub struct Rework {
    pub own: Changes,
    /// The other tasks' changes to those files.
    pub rivals: Vec<(TaskIndex, Changes)>,
}

impl Assignment {
    /// Gives nothing if the lease's job has closed meanwhile.
    pub fn new(run: &Run, lease: Lease) -> Option<Self> {
        let open = run.leases.job(lease.job)?;
        let kind = match open.purpose {
            Purpose::Attempt(task) => JobKind::Attempt(attempt(run, task).into()),
            Purpose::Resolve(task) => JobKind::Resolve {
                task: run.planned(task).clone().into(),
                work: run.tasks[task].work.as_ref()?.into(),
            },
            Purpose::Check(_) if open.purpose.tasks().is_empty() => JobKind::Check(Check::Base),
            Purpose::Check(_) => JobKind::Check(Check::Candidate),
            Purpose::Guard(_) | Purpose::Prove => JobKind::Check(Check::Variants(Vec::new())),
        };
        let mut new = Self::of(run, run.spec.clone(), lease, open.start.clone(), kind);
        // An agent resumes from its snapshot. Any other job must start over.
        new.job.snapshot = open.snapshot.clone().filter(|_| new.job.has_agent());
        new.to_compare = Subject::of(run, &open.purpose, &open.start);
        new.job.snapshot_entries = open.snapshot_entries as usize;
        if let Some(task) = open.purpose.task() {
            new.report = run.tasks[task].report.clone();
            new.parent = run.tasks[task].parent;
            new.rework = rework(run, task);
            let state = &run.tasks[task];
            let to_mend =
                state.sent_back.as_ref().and_then(|it| it.work.as_ref().or(state.work.as_ref()));
            new.to_mend = to_mend.filter(|_| state.repairs > 0).map(Into::into);
            new.recalled =
                state.parent.filter(|_| state.is_recall()).map(|it| run.planned(it).id.clone());
            let integrated = state.integration.as_ref().map_or(0, |it| it.entries);
            new.job.snapshot_entries = open.snapshot_entries.max(integrated) as usize;
        }
        Some(new)
    }

    pub fn of(run: &Run, spec: Arc<Spec>, lease: Lease, start: ObjectId, kind: JobKind) -> Self {
        let job = Job {
            run: spec.id.clone(),
            number: lease.job.0,
            repository: spec.repository.clone(),
            settings: spec.plan.settings().clone(),
            branch: spec.branch.clone(),
            subject: String::new(),
            store: None,
            base: spec.base.clone(),
            start,
            snapshot: None,
            snapshot_entries: 0,
            inputs: JobInputs::default(),
            gateway: Gateway::default(),
            trace: trace::lease_context(run, lease),
            capture_content: false,
            kind,
        };
        let head = run.train.head().clone();
        Self {
            job,
            spec,
            lease,
            head,
            report: Report::default(),
            parent: None,
            rework: None,
            to_mend: None,
            recalled: None,
            to_compare: None,
        }
    }

    pub fn outside_agent(&self) -> Option<OutsideAgent> {
        self.job.settings.agent_of(self.job.attempt()?.task.model()?)
    }

    /// The label that its worker must have.
    pub fn label(&self) -> Option<&str> {
        self.job.task().map_or(&self.job.settings.worker, |task| &task.worker).as_deref()
    }

    /// Whether the job refers to this commit. Its worker is given no other commits.
    pub fn names(&self, commit: &ObjectId) -> bool {
        self.commits().any(|it| it == commit)
    }

    pub fn commits(&self) -> impl Iterator<Item = &ObjectId> {
        let job = &self.job;
        let work = job.work_to_merge().into_iter().chain(job.later_work());
        work.map(|work| &work.commit)
            .chain(&job.snapshot)
            .chain(job.variants().iter().map(|variant| &variant.commit))
            .chain([&job.start])
    }

    /// The longest that the job's own time limits let it take: services, `setup` and a command in each of three
    /// worktrees, and the task itself.
    pub fn time_limit(&self) -> Duration {
        self.job.settings.check_timeout * 10 * self.job.variants().len().max(1) as u32
            + self.job.task().map_or(Duration::ZERO, |task| task.limits.timeout)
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
    let repair = Brief::later(run, task).map(|brief| {
        let later = run.tasks.later_work(task).into_iter();
        Repair {
            message: brief.into(),
            log: state
                .sent_back
                .iter()
                .filter(|it| {
                    matches!(it.fault.cause, Cause::Red { .. } | Cause::KnownFailures { .. })
                })
                .map(|it| &*it.fault.output)
                .collect(),
            later: later.filter_map(|it| run.tasks[it].finished_work()).map(Into::into).collect(),
        }
    });
    let role = run.spec.plan.role_of(&state.planned);
    let outline = |role: &Role| (role.name.clone(), role.description.clone());
    let mut own = run.planned(task).clone();
    if let (Action::Prompt { model, .. }, Some(stronger)) =
        (&mut own.action, run.stronger_model(task))
    {
        *model = stronger;
    }
    Attempt {
        task: own,
        duty: state.duty,
        brief: Brief::first(run, task).map(Into::into).unwrap_or_default(),
        models: Vec::new(),
        routes: Default::default(),
        transcript: Default::default(),
        has_unlanded_work: repair.is_some()
            || !state.beside.is_empty()
            || state.integration.is_some(),
        work: state.work_to_merge().filter(|_| state.is_agent()).map(Into::into),
        can_integrate: state.duty == Duty::Work && run.tasks.counted().nth(1).is_some(),
        is_suspended: run.leases.job_of(task).is_some_and(|job| job.is_suspended),
        repair,
        user_messages: state.user_messages.clone(),
        instructions: role.map(|role| role.instructions.clone()).unwrap_or_default(),
        tools: role.map(|role| role.tools.clone()),
        delegates: run.delegates(task).into_iter().map(outline).collect(),
        subagents_left: run.tasks.subagents_left(task),
        answers: firewall::answers(run, task),
    }
}
