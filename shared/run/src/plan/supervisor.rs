//! The agents that a run adds by itself: the supervisor, the tasks that it plans, reviewers and sub-agents.

use std::collections::BTreeMap;

use super::Parts;
use crate::error::{PlanError, quote};
use crate::proof::{AllowedChange, Tests};
use crate::role::{self, REVIEWER};
use crate::{Action, Budget, ModelName, OutsideAgent, Plan, Role, Scope, Settings, Task, TaskId};

const MAX_GOAL_CHARS: usize = 20_000;

/// Everything that a model may specify for a task. It can't set a command, a check, a model or a limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    pub id: TaskId,
    pub prompt: String,
    pub agent: Option<String>,
    pub writes: Option<Scope>,
    pub after: Vec<TaskId>,
    pub acceptance: Option<String>,
    pub plan_first: bool,
    /// The tasks that did not land, and that this one replaces.
    pub replaces: Vec<TaskId>,
}

/// How a goal becomes tasks.
#[derive(Clone, Debug, PartialEq)]
pub struct Planning {
    pub approver: Approver,
    pub earlier: Option<EarlierRun>,
}

/// The run that a goal continues.
#[derive(Clone, Debug, PartialEq)]
pub struct EarlierRun {
    pub run: String,
    pub report: String,
    /// The base of the first run in the chain, and whether that is a commit of uncommitted edits.
    pub origin: String,
    pub is_origin_dirty: bool,
}

/// A run's place in a loop.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    pub loop_id: String,
    /// From 1.
    pub number: u32,
    /// The loop's `PROGRESS.md`.
    pub progress: String,
    /// The name of the `[[loop]]` that started it.
    pub schedule: Option<String>,
    pub until: Option<String>,
    /// The tests of `until` on the round's base.
    pub until_tests: Tests,
    pub earlier_changes: Vec<AllowedChange>,
}

/// Who accepts the supervisor's plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Approver {
    /// The run pauses until a person accepts the plan.
    Person,
    /// The user has accepted the plan in advance.
    Advance,
    /// The run ends once the plan is made.
    Nobody,
}

impl Plan {
    /// Makes a task from a model's proposal, with this plan's models, limits and review, which a proposal can't change.
    pub fn task_of(&self, proposal: &Proposal) -> Result<Task, PlanError> {
        let Proposal { id, prompt, agent, writes, after, acceptance, plan_first, .. } =
            proposal.clone();
        let supervisor = &self.parts.settings.supervisor;
        let agent = agent.or_else(|| supervisor.agent.clone());
        let role = agent
            .as_deref()
            .map(|name| role::find(&self.parts.roles, name, &OutsideAgent::KNOWN))
            .transpose()?;
        let usual = supervisor.model.as_ref().ok_or_else(|| {
            PlanError::new("this run has no supervisor", "set `limits.replans` to 1 or more")
        })?;
        let model =
            self.parts.settings.choose_model(usual, role.and_then(|role| role.model.as_ref()));
        let named = review_model(supervisor.review_model.as_ref(), &self.parts.roles);
        let review = supervisor.review.then(|| self.parts.settings.choose_model(&model, named));
        let plan_first = plan_first && model.agent().is_none();
        let task = self.agents_task(id, prompt, role, model);
        Ok(Task { after, writes, acceptance, plan_first, review, bounds: self.bounds(), ..task })
    }

    /// A plan with one read-only agent. It keeps the model access, rules and limits of `settings`.
    pub fn of_one_question(
        settings: Settings,
        id: &str,
        prompt: String,
        model: ModelName,
    ) -> Result<Self, PlanError> {
        let settings = Settings {
            check: None,
            setup: None,
            fix: None,
            escalate: None,
            services: Default::default(),
            hooks: Vec::new(),
            supervisor: Default::default(),
            tests: Default::default(),
            ..settings
        };
        let mut parts = Parts {
            goal: None,
            tasks: Vec::new(),
            settings,
            scripts: BTreeMap::new(),
            roles: BTreeMap::new(),
            planning: None,
        };
        parts.tasks.push(Self::stored(parts.clone())?.helper(id.parse()?, prompt, None, model));
        Self::stored(parts)?.priced()
    }

    /// The supervisor, if the run has one.
    pub fn supervisor(&self, id: TaskId) -> Option<Task> {
        let model = self.parts.settings.supervisor.own_model()?;
        let prompt = self.goal().unwrap_or("See the plan's tasks through.");
        // Its commands may write what they like, as its worktree is thrown away.
        Some(self.agents_task(id, prompt.to_owned(), None, model.clone()))
    }

    /// The model that reviews `task`'s changes to tests. A command task has none.
    pub fn test_reviewer<'a>(&'a self, task: &'a Task) -> Option<&'a ModelName> {
        let own = task.model()?;
        let named = self.parts.settings.supervisor.reviewer.as_ref();
        task.review.as_ref().or(named).or(Some(own))
    }

    /// The model that reviews the whole result, if one does.
    pub fn last_reviewer(&self) -> Option<&ModelName> {
        let supervisor = &self.parts.settings.supervisor;
        let is_wanted = self.planning().is_some() && !supervisor.skips_last_review;
        supervisor.reviewer.as_ref().or(supervisor.own_model()).filter(|_| is_wanted)
    }

    /// Whether `model` is a script that has no replies for the agent `id`.
    pub fn is_unrehearsed(&self, model: &ModelName, id: &TaskId) -> bool {
        let script = self.script(model.id()).filter(|_| model.is_script());
        let parts = script.and_then(|text| text.parse::<toml::Table>().ok());
        parts.is_some_and(|parts| !parts.contains_key(id.as_str()))
    }

    /// An agent that changes no file.
    pub fn helper(
        &self,
        id: TaskId,
        prompt: String,
        role: Option<&Role>,
        model: ModelName,
    ) -> Task {
        Task { writes: Some(Scope::nothing()), ..self.agents_task(id, prompt, role, model) }
    }

    fn agents_task(
        &self,
        id: TaskId,
        prompt: String,
        role: Option<&Role>,
        model: ModelName,
    ) -> Task {
        let mut limits = self.parts.settings.limits;
        limits.max_turns = role.and_then(|role| role.max_turns).unwrap_or(limits.max_turns);
        Task {
            id,
            action: Action::Prompt { prompt, model },
            after: Vec::new(),
            writes: None,
            limits,
            check: None,
            budget: Budget::default(),
            worker: self.parts.settings.worker.clone(),
            agent: role.map(|role| role.name.clone()),
            acceptance: None,
            plan_first: false,
            review: None,
            bounds: Vec::new(),
            effort: role.and_then(|role| role.effort).or(self.parts.settings.effort),
        }
    }

    /// The `writes` of this plan's own tasks, or none if one of them may change anything.
    fn bounds(&self) -> Vec<Scope> {
        let scopes: Option<Vec<_>> =
            self.parts.tasks.iter().map(|task| task.writes.clone()).collect();
        let mut scopes = scopes.unwrap_or_default();
        scopes.sort_by(|one, other| one.patterns().cmp(other.patterns()));
        scopes.dedup();
        scopes
    }
}

/// The model that is `named` for reviews, or else that of the reviewer role.
pub fn review_model<'a>(
    named: Option<&'a ModelName>,
    roles: &'a BTreeMap<String, Role>,
) -> Option<&'a ModelName> {
    named.or_else(|| roles.get(REVIEWER)?.model.as_ref())
}

pub fn goal(text: &str) -> Result<String, PlanError> {
    match text.trim().chars().count() {
        0 => Err(PlanError::new(
            "the goal is empty",
            "say what you want, such as \"let users export their notes\"",
        )),
        1..=MAX_GOAL_CHARS => Ok(text.trim().to_owned()),
        length => Err(PlanError::new(
            format!("the goal {} has {length} characters, and the limit is 20,000", quote(text)),
            "commit the details as a file, and name it in the goal",
        )),
    }
}
