//! Settings, built up by applying each layer over the weaker ones.

mod apply;
mod grants;
mod models;

use std::path::PathBuf;
use std::time::Duration;

use withy_policy::hooks::Hook;
use withy_policy::{Effect, Rule, Source as Origin};
use withy_run::limits::{PARALLEL, Quantity};
use withy_run::settings::{self, outside, permissions, sandbox};
use withy_run::{HostPattern, OutsideAgent, Plan, PlanError, Settings, Skill, command};

pub use self::models::{Models, NamedModel, Review, named};
use crate::claude::{self, Closed};
use crate::file::Place;
use crate::sources::{Flags, Sources, Suggestion};

/// What the layers so far add up to.
#[derive(Clone, Default)]
pub struct Layers {
    pub settings: Settings,
    pub models: Models,
    /// What `~` stands for.
    home: Option<PathBuf>,
    /// If `None`, the check gets the final `limits.timeout`.
    check_timeout: Option<Duration>,
    /// If `None`, the default depends on whether the run has a goal.
    pub replans: Option<u32>,
    pub skips_last_review: bool,
    /// What Claude Code's settings files deny, which no layer may allow.
    pub closed: Closed,
}

impl Layers {
    pub fn new(sources: &Sources) -> Result<Self, PlanError> {
        let models = Models::new(sources.default_model.as_deref())?;
        let Suggestion { check, setup, hosts } = sources.suggestion.clone();
        let settings = Settings {
            check,
            setup,
            hosts,
            prices: sources.server_prices.clone(),
            folder: sources.folder.clone(),
            ..Settings::default()
        };
        Ok(Self { settings, models, home: sources.home.clone(), ..Self::default() })
    }

    /// Takes the settings of the run that is being continued. Rules and hooks that were added since then apply too.
    pub fn inherit(&mut self, earlier: &Plan) -> Result<(), PlanError> {
        let present = std::mem::replace(&mut self.settings, earlier.settings().clone());
        let own = &mut self.settings;
        let supervisor = std::mem::take(&mut own.supervisor);
        // A plan file's 0 is its default, and not a choice.
        let is_chosen = earlier.planning().is_some() || supervisor.replans > 0;
        self.replans = Some(supervisor.replans).filter(|_| is_chosen).or(self.replans);
        self.skips_last_review |= supervisor.skips_last_review;
        self.models.inherit(earlier);
        own.check = own.check.take().or(present.check);
        own.setup = own.setup.take().or(present.setup);
        own.budget = own.budget.or(present.budget);
        own.default_budget = present.default_budget;
        own.tests.accepts_known_failures |= present.tests.accepts_known_failures;
        own.folder = present.folder;
        own.env = present.env;
        own.providers.extend(present.providers);
        own.agents.extend(present.agents);
        own.tools.servers = present.tools.servers;
        own.sandbox.is_off = present.sandbox.is_off;
        own.sandbox.accepts_gaps = present.sandbox.accepts_gaps;
        own.permissions.rules.ask_by_default |= present.permissions.rules.ask_by_default;
        // Drop the project's old hooks. Their scripts are read again, so they must be trusted as they are now.
        own.hooks.retain(|hook| !claude::is_project_file(&hook.source));
        self.check_timeout = Some(own.check_timeout);
        let mut rules = present.permissions.rules.rules;
        rules.retain(|rule| !own.permissions.rules.rules.contains(rule));
        self.add_rules(rules)?;
        self.add_hooks(present.hooks)
    }

    /// Drops what describes the user's own machine, and would mean nothing on a server.
    pub fn leave_machine(&mut self) {
        let Settings { sandbox, services, providers, hooks, hosts, .. } = &mut self.settings;
        (*sandbox, *services, *providers, *hooks, *hosts) = Default::default();
        self.settings.tools.search = None;
        let rules = std::mem::take(&mut self.settings.permissions.rules.rules);
        self.settings.permissions.rules.rules = for_server(rules);
    }

    pub fn add_rules(&mut self, rules: Vec<Rule>) -> Result<(), PlanError> {
        let all = &mut self.settings.permissions.rules.rules;
        rules.into_iter().try_for_each(|rule| permissions::add_rule(all, rule))
    }

    pub fn add_hooks(&mut self, hooks: Vec<Hook>) -> Result<(), PlanError> {
        hooks.into_iter().try_for_each(|hook| permissions::add_hook(&mut self.settings.hooks, hook))
    }

    /// Lets `setup` reach the user's package registries. With no `setup`, jobs use the user's own Python, so `PYTHONPATH` is set
    /// to make it import the job's files instead of the checkout's.
    pub fn add_package_sources(&mut self, sources: &Sources) -> Result<(), PlanError> {
        if self.settings.setup.is_none() {
            if let Some(path) = &sources.python_path {
                self.settings.env.entry("PYTHONPATH".to_owned()).or_insert_with(|| path.clone());
            }
            return Ok(());
        }
        let all = &mut self.settings.sandbox;
        // The user wrote these for other programs, so one that withy cannot read must not stop a run.
        for host in sources.package_hosts.iter().filter(|host| host.parse::<HostPattern>().is_ok())
        {
            settings::add_host(&mut all.setup_hosts, host)?;
        }
        let mut ports = sources.package_ports.iter().filter(|port| **port != 0);
        ports.try_for_each(|&port| sandbox::add("ports", &mut all.ports, port))
    }

    /// Lets commands read the folders of the user's own skills, which have the files that those refer to.
    pub fn add_skills(&mut self, skills: Vec<Skill>) -> Result<(), PlanError> {
        let folders = skills.iter().map(|skill| PathBuf::from(&skill.folder));
        for folder in folders.filter(|folder| folder.is_absolute()) {
            sandbox::add("read", &mut self.settings.sandbox.read, folder)?;
        }
        self.settings.tools.skills = skills;
        Ok(())
    }

    pub fn into_settings(self) -> Settings {
        let check_timeout = self.check_timeout.unwrap_or(self.settings.limits.timeout);
        Settings { check_timeout, ..self.settings }
    }

    pub fn apply_flags(&mut self, flags: &Flags) -> Result<(), PlanError> {
        let Flags {
            model,
            agent,
            login,
            parallel,
            check,
            budget,
            no_sandbox,
            wait_for_approvals,
            accept_known_failures,
        } = flags;
        if let Some(agent) = agent {
            self.models.agent = Some((agent.clone(), Place::Given("--agent")));
        }
        for name in OutsideAgent::KNOWN.into_iter().filter(|_| *login) {
            let known = self.settings.outside_agent(name).filter(|it| it.kind.maker().is_some());
            self.settings
                .agents
                .extend(known.map(|it| (name.to_owned(), OutsideAgent { login: true, ..it })));
        }
        self.settings.sandbox.is_off |= no_sandbox;
        self.settings.tests.accepts_known_failures |= accept_known_failures;
        self.settings.permissions.wait |= wait_for_approvals;
        self.models.forced =
            model.as_deref().map(|name| NamedModel::given_as("--model", name)).transpose()?;
        if self.models.forced.as_ref().is_some_and(|model| model.name.is_script()) {
            self.settings.fallback.clear();
        }
        if let Some((agent, NamedModel { name, .. })) =
            agent.as_ref().zip(self.models.forced.as_ref())
            && self.settings.outside_agent(agent).is_some()
            && !name.is_script()
            && self.settings.agent_with(agent, name).is_none()
        {
            return Err(outside::unsuited(agent, name));
        }
        self.settings.budget = budget.checked()?.or(self.settings.budget);
        if let Some(parallel) = *parallel {
            let number = parallel.number().unwrap_or(u64::MAX);
            self.settings.parallel =
                PARALLEL.read(number).map_err(|error| error.about("--parallel"))?;
        }
        if let Some(check) = check {
            self.settings.check =
                command::optional(check).map_err(|error| error.about("--check"))?;
        }
        Ok(())
    }
}

/// The user's personal rules as a server is sent them: only deny and ask rules, and without their source files' names.
pub fn for_server(rules: Vec<Rule>) -> Vec<Rule> {
    let origin = Origin { name: "the user's own settings".to_owned(), anchor: None };
    let restricting = rules.into_iter().filter(|rule| rule.effect() != Effect::Allow);
    restricting.map(|rule| rule.moved_to(&origin).unwrap_or(rule)).collect()
}
