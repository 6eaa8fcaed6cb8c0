//! Settings, built up by applying each layer over the weaker ones.

use std::path::PathBuf;
use std::time::Duration;

use withy_policy::hooks::Hook;
use withy_policy::{Effect, Rule, Source as Origin};

use super::claude::Closed;
use super::firewall::{self, Switches};
use super::keys::Section;
use super::source::Place;
use super::staff::Staff;
use super::table::{Table, Value};
use super::{Flags, Sources, Suggestion, agents, gateway, hold, tools, trust};
use crate::{
    Budget, HostPattern, Limits, ModelName, OutsideAgent, Plan, PlanError, Settings, Skill, limits,
    outside, permissions, plan, sandbox, settings,
};

/// What the layers so far add up to.
#[derive(Clone, Default)]
pub(super) struct Layers {
    pub settings: Settings,
    /// What `~` stands for.
    home: Option<PathBuf>,
    /// Without one, the check gets the `limits.timeout` that the layers end with.
    pub check_timeout: Option<Duration>,
    /// The model that the key picks.
    default_model: Option<NamedModel>,
    pub model: Option<NamedModel>,
    /// The model of `--model`, which beats even a task's own.
    forced_model: Option<NamedModel>,
    pub staff: Staff,
    /// What Claude Code's files close, which no layer may open.
    pub closed: Closed,
}

/// A model with the place that names it, which is what a script's path is relative to.
#[derive(Clone)]
pub(super) struct NamedModel {
    pub name: ModelName,
    pub place: Place,
}

impl Layers {
    pub fn new(sources: &Sources) -> Result<Self, PlanError> {
        let name = sources.default_model.as_deref();
        let default_model =
            name.map(|name| NamedModel::given_as("the default model", name)).transpose()?;
        let Suggestion { check, setup, hosts } = sources.suggestion.clone();
        let settings = Settings {
            check,
            setup,
            hosts,
            prices: sources.server_prices.clone(),
            folder: sources.folder.clone(),
            ..Settings::default()
        };
        Ok(Self { settings, default_model, home: sources.home.clone(), ..Self::default() })
    }

    /// Applies the top level of a config file or a plan.
    pub fn apply(&mut self, table: &Table<'_>, origin: &Origin) -> Result<(), PlanError> {
        self.apply_unprivileged(table, origin)?;
        self.apply_models_and_limits(table)?;
        self.apply_privileged(table, origin)
    }

    /// Applies the config of a project that is not trusted. It can narrow what is allowed, but not widen it.
    pub fn apply_untrusted(&mut self, table: &Table<'_>, origin: &Origin) -> Result<(), PlanError> {
        (*self, _) = hold::hold(self, table)?;
        self.apply_unprivileged(table, origin)?;
        self.add_untrusted_hooks(firewall::hooks(table, origin)?)
    }

    /// Applies the settings that any project may give.
    fn apply_unprivileged(&mut self, table: &Table<'_>, origin: &Origin) -> Result<(), PlanError> {
        let (_, narrowing) = Switches::read(table)?.split(&self.settings);
        narrowing.apply(&mut self.settings);
        table.set("shell", &mut self.settings.tools.is_powershell, tools::is_powershell)?;
        for effect in [Effect::Deny, Effect::Ask] {
            self.add_rules(firewall::rules(table, effect, origin)?)?;
        }
        let Settings { check, setup, fix, regenerate, keep, worker, .. } = &mut self.settings;
        table.set("worker", worker, label)?;
        table.set("setup", setup, command)?;
        table.set("fix", fix, command)?;
        table.set("check", check, command)?;
        if let Some(merge) = table.group("merge", Section::Merge)?
            && let Some(rules) = merge.get("regenerate")
        {
            for (pattern, value) in rules.entries()? {
                value.text(|command| regenerate.set(pattern, command))?;
            }
        }
        let Some(worktree) = table.group("worktree", Section::Worktree)? else { return Ok(()) };
        worktree.set("keep", keep, patterns)
    }

    /// Applies the settings that a project may give unasked only as far as [`hold::hold`] lets it.
    pub fn apply_models_and_limits(&mut self, table: &Table<'_>) -> Result<(), PlanError> {
        self.staff.apply(table)?;
        let Settings {
            parallel,
            limits,
            check_retries,
            keep_in_checks,
            budget,
            default_budget,
            fallback,
            ..
        } = &mut self.settings;
        table.set("model", &mut self.model, |value| NamedModel::read(value).map(Some))?;
        table.set("fallback", fallback, gateway::fallback)?;
        table.set("check_retries", check_retries, |value| value.integer(limits::check_retries))?;
        table.set("check_timeout", &mut self.check_timeout, |value| {
            value.duration(limits::check_timeout).map(Some)
        })?;
        table.set("parallel", parallel, |value| value.integer(limits::parallel))?;
        if let Some(worktree) = table.group("worktree", Section::Worktree)? {
            worktree.set("keep_in_checks", keep_in_checks, patterns)?;
        }
        if let Some(limits) = table.group("limits", Section::Limits)? {
            limits.set("default_budget", default_budget, |value| {
                Ok(if value.boolean()? { Budget::DEFAULT } else { Budget::default() })
            })?;
        }
        *budget = gateway::budget(table)?.or(*budget);
        apply_limits(table, limits)
    }

    /// Applies the settings that a project may give only once it is trusted.
    fn apply_privileged(&mut self, table: &Table<'_>, origin: &Origin) -> Result<(), PlanError> {
        Switches::read(table)?.apply(&mut self.settings);
        firewall::add_grants(table, self.home.as_deref(), &mut self.settings)?;
        self.add_rules(firewall::rules(table, Effect::Allow, origin)?)?;
        self.add_hooks(firewall::hooks(table, origin)?)?;
        self.settings.tools.search = tools::search(table)?.or(self.settings.tools.search.take());
        self.settings.agents.extend(agents::read(table)?);
        self.settings.tools.stand_ins.extend(tools::stand_ins(table)?);
        let Settings { providers, prices, hosts, .. } = &mut self.settings;
        gateway::apply_providers(table, providers)?;
        prices.extend(gateway::prices(table)?);
        gateway::add_hosts(table, hosts)?;
        let Some(services) = table.group("services", Section::Services)? else { return Ok(()) };
        services.set("up", &mut self.settings.services.up, command)?;
        services.set("down", &mut self.settings.services.down, command)
    }

    /// Takes the settings of the run that is being continued. Rules and hooks that have come since then hold too.
    pub fn inherit(&mut self, earlier: &Plan) -> Result<(), PlanError> {
        let present = std::mem::replace(&mut self.settings, earlier.settings().clone());
        let own = &mut self.settings;
        self.staff.inherit(&std::mem::take(&mut own.supervisor), earlier.planning().is_some());
        (own.check, own.setup) =
            (own.check.take().or(present.check), own.setup.take().or(present.setup));
        (own.budget, own.default_budget) = (own.budget.or(present.budget), present.default_budget);
        (own.folder, own.env) = (present.folder, present.env);
        own.providers.extend(present.providers);
        own.agents.extend(present.agents);
        own.tools.servers = present.tools.servers;
        own.sandbox.is_off = present.sandbox.is_off;
        own.sandbox.accepts_gaps = present.sandbox.accepts_gaps;
        own.permissions.rules.ask_by_default |= present.permissions.rules.ask_by_default;
        // The scripts of a project's hooks are read anew, so those need the trust of today.
        own.hooks.retain(|hook| !trust::is_project_file(&hook.source));
        self.check_timeout = Some(own.check_timeout);
        let mut rules = present.permissions.rules.rules;
        rules.retain(|rule| !own.permissions.rules.rules.contains(rule));
        let mut models = earlier
            .settings()
            .supervisor
            .model
            .iter()
            .chain(earlier.tasks().iter().filter_map(|task| task.model()));
        if let Some(model) = models.next().and_then(ModelName::served) {
            self.model = Some(NamedModel::inherited(&model));
        }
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

    pub fn add_untrusted_hooks(&mut self, hooks: Vec<Hook>) -> Result<(), PlanError> {
        self.add_hooks(hooks.into_iter().map(|hook| Hook { is_untrusted: true, ..hook }).collect())
    }

    /// Opens the way to the user's packages, if there is a `setup` to fetch them. Without one, jobs use the user's own
    /// Python, which must then import a job's files where it would the checkout's.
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

    pub fn apply_flags(
        &mut self,
        Flags { model, agent, login, parallel, check, budget, no_sandbox, wait_for_approvals }: &Flags,
    ) -> Result<(), PlanError> {
        if let Some(agent) = agent {
            self.staff.agent = Some((agent.clone(), Place::Given("--agent")));
        }
        for name in OutsideAgent::KNOWN.into_iter().filter(|_| *login) {
            let known = self.settings.outside_agent(name).filter(|it| it.kind.maker().is_some());
            self.settings
                .agents
                .extend(known.map(|it| (name.to_owned(), OutsideAgent { login: true, ..it })));
        }
        self.settings.sandbox.is_off |= no_sandbox;
        self.settings.permissions.wait |= wait_for_approvals;
        self.forced_model =
            model.as_deref().map(|name| NamedModel::given_as("--model", name)).transpose()?;
        if self.forced_model.as_ref().is_some_and(|model| model.name.is_script()) {
            self.settings.fallback.clear();
        }
        if let Some((agent, NamedModel { name, .. })) =
            agent.as_ref().zip(self.forced_model.as_ref())
            && self.settings.outside_agent(agent).is_some()
            && !name.is_script()
            && self.settings.cast(agent, name).is_none()
        {
            return Err(outside::unsuited(agent, name));
        }
        self.settings.budget = budget.checked()?.or(self.settings.budget);
        if let Some(parallel) = *parallel {
            let number = i64::try_from(parallel).unwrap_or(i64::MAX);
            self.settings.parallel =
                limits::parallel(number).map_err(|error| error.about("--parallel"))?;
        }
        if let Some(check) = check {
            self.settings.check =
                plan::optional_command(check).map_err(|error| error.about("--check"))?;
        }
        Ok(())
    }

    /// Whether `--model` has been given, which leaves no choice to a task or a role.
    pub fn is_model_forced(&self) -> bool {
        self.forced_model.is_some()
    }

    /// The model of a task that names `own`.
    pub fn model<'a>(&'a self, own: Option<&'a NamedModel>) -> Option<&'a NamedModel> {
        self.forced_model.as_ref().or(own).or(self.model.as_ref()).or(self.default_model.as_ref())
    }

    /// The outside agent `name`, with the run's model if it can use that. A key alone picks none for a maker's agent.
    pub fn outside(&self, name: &str) -> ModelName {
        let has_own = self.settings.outside_agent(name).and_then(|it| it.kind.maker()).is_some();
        let named = if has_own {
            self.forced_model.as_ref().or(self.model.as_ref())
        } else {
            self.model(None)
        };
        let cast = named.and_then(|model| self.settings.cast(name, &model.name));
        cast.unwrap_or_else(|| ModelName::of_agent(name, None))
    }

    /// The outside agent of the tasks that name none.
    pub fn usual_agent(&self) -> Option<ModelName> {
        let (name, _) = self.staff.agent.as_ref()?;
        self.settings.outside_agent(name).map(|_| self.outside(name))
    }

    /// The role of the tasks that name none.
    pub fn usual_role(&self) -> Option<&(String, Place)> {
        self.staff.agent.as_ref().filter(|(name, _)| self.is_role(name))
    }

    /// Whether this value of `agent` names a role.
    pub fn is_role(&self, name: &str) -> bool {
        name != outside::BUILT_IN && self.settings.outside_agent(name).is_none()
    }
}

impl NamedModel {
    pub fn read(value: &Value<'_>) -> Result<Self, PlanError> {
        Ok(Self { name: value.text(ModelName::typed)?, place: value.place() })
    }

    pub fn inherited(name: &ModelName) -> Self {
        Self { name: name.clone(), place: Place::Given("the earlier run") }
    }

    fn given_as(subject: &'static str, name: &str) -> Result<Self, PlanError> {
        let place = Place::Given(subject);
        Ok(Self { name: ModelName::typed(name).map_err(|error| place.blame(error))?, place })
    }
}

/// Applies the `limits` of `parent`, key by key.
pub(super) fn apply_limits(parent: &Table<'_>, limits: &mut Limits) -> Result<(), PlanError> {
    let Some(table) = parent.group("limits", Section::Limits)? else { return Ok(()) };
    let Limits {
        max_turns,
        timeout,
        repairs,
        summary_chars,
        max_file_mib,
        max_new_files,
        max_subagents,
        subagent_depth,
        context_tokens,
    } = limits;
    table.set("context_tokens", context_tokens, |value| {
        value.integer(limits::context_tokens).map(Some)
    })?;
    table.set("max_subagents", max_subagents, |value| value.integer(limits::max_subagents))?;
    table.set("subagent_depth", subagent_depth, |value| value.integer(limits::subagent_depth))?;
    table.set("max_turns", max_turns, |value| value.integer(limits::max_turns))?;
    table.set("timeout", timeout, |value| value.duration(limits::timeout))?;
    table.set("repairs", repairs, |value| value.integer(limits::repairs))?;
    table.set("summary_chars", summary_chars, |value| value.integer(limits::summary_chars))?;
    table.set("max_file_mib", max_file_mib, |value| value.integer(limits::max_file_mib))?;
    table.set("max_new_files", max_new_files, |value| value.integer(limits::max_new_files))
}

pub(super) fn command(value: &Value<'_>) -> Result<Option<String>, PlanError> {
    value.text(plan::optional_command)
}

fn patterns(list: &Value<'_>) -> Result<Vec<String>, PlanError> {
    Ok(list.scope()?.patterns().to_vec())
}

pub(super) fn label(value: &Value<'_>) -> Result<Option<String>, PlanError> {
    value.text(settings::label).map(Some)
}

/// Of a user's personal rules, a server is sent those that restrict, and not where they came from.
pub(super) fn for_server(rules: Vec<Rule>) -> Vec<Rule> {
    let origin = Origin { name: "the user's own settings".to_owned(), anchor: None };
    let restricting = rules.into_iter().filter(|rule| rule.effect() != Effect::Allow);
    restricting.map(|rule| rule.moved_to(&origin).unwrap_or(rule)).collect()
}
