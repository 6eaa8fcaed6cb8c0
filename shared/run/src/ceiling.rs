//! What a team's server allows, and a plan as it is under that.

use withy_policy::Effect;

use crate::{
    Budget, Limits, ModelName, Plan, PlanError, Provider, SandboxSettings, Services, Settings,
    permissions,
};

/// A server's rules, limits and grants. No plan can raise them.
pub struct Ceiling {
    /// The model of prompts that name none.
    pub model: Option<ModelName>,
    pub settings: Settings,
}

impl Ceiling {
    /// Gives the plan as it may run here, and a warning for each way in which that differs from what it asks.
    pub fn admit(&self, mut plan: Plan) -> Result<(Plan, Vec<String>), PlanError> {
        self.refuse(&plan)?;
        let (own, server) = (&mut plan.settings, &self.settings);
        let mut warnings = Vec::from_iter(self.replace_grants(own));
        let mut lowered = Lowered::default();
        lowered.limits(&mut own.limits, &server.limits);
        plan.tasks.iter_mut().for_each(|task| lowered.limits(&mut task.limits, &server.limits));
        let default = Settings::default();
        for turns in plan.roles.values_mut().filter_map(|role| role.max_turns.as_mut()) {
            *turns = server.limits.max_turns.min(*turns);
        }
        lowered.cap(
            "limits.replans",
            &mut own.supervisor.replans,
            server.supervisor.replans,
            crate::file::GOAL_REPLANS,
        );
        lowered.cap("parallel", &mut own.parallel, server.parallel, default.parallel);
        lowered.cap(
            "check_timeout",
            &mut own.check_timeout,
            server.check_timeout,
            default.check_timeout,
        );
        lowered.cap(
            "permissions.expiry",
            &mut own.permissions.expiry,
            server.permissions.expiry,
            default.permissions.expiry,
        );
        lowered.budget(own, server);
        lowered.optional(
            "sandbox.memory_mib",
            &mut own.sandbox.memory_mib,
            server.sandbox.memory_mib,
        );
        lowered.optional(
            "sandbox.cpu_seconds",
            &mut own.sandbox.cpu_seconds,
            server.sandbox.cpu_seconds,
        );
        lowered.optional("sandbox.processes", &mut own.sandbox.processes, server.sandbox.processes);
        if !lowered.0.is_empty() {
            warnings
                .push(format!("the server's limits are lower, and hold: {}", lowered.0.join(", ")));
        }
        self.add_rules(own)?;
        Ok((plan.priced()?, warnings))
    }

    /// Refuses a budget that a run is to be resumed with, if it is above the server's.
    pub fn check(&self, asked: Budget) -> Result<(), PlanError> {
        let own = self.settings.budget.or(self.settings.default_budget);
        let above = asked.above(own);
        let limit = match (above.max_usd.and(own.max_usd), above.max_tokens.and(own.max_tokens)) {
            (Some(usd), _) => format!("${usd:.2}"),
            (None, Some(tokens)) => format!("{tokens} tokens"),
            (None, None) => return Ok(()),
        };
        Err(PlanError::new(
            format!("the server allows a run {limit} at most"),
            "ask for no more, or have its operator raise that",
        ))
    }

    /// Whether a run may have rules of its own that allow. They would get round a server that asks by default.
    pub fn lets_runs_allow(&self) -> bool {
        !self.settings.permissions.rules.ask_by_default
    }

    fn refuse(&self, plan: &Plan) -> Result<(), PlanError> {
        if plan.settings.sandbox.is_off {
            return Err(PlanError::new(
                "nothing runs outside the sandbox on a server",
                "leave out --no-sandbox and `sandbox.enabled = false`",
            ));
        }
        let place = |it: &Provider| (it.api.clone(), it.base_url.clone(), it.key_env.clone());
        if plan.all_models().filter_map(|model| plan.settings.agent_of(model)).any(|it| it.login) {
            return Err(PlanError::new(
                "an agent can't use your sign-in on a server",
                "leave out --login and `login = true`: the server's gateway has the keys",
            ));
        }
        for model in plan.all_models().filter_map(ModelName::served) {
            let name = model.provider();
            let own = plan
                .settings
                .providers
                .get(name)
                .map(place)
                .filter(|own| *own != Default::default());
            if own.is_some() && own != self.settings.providers.get(name).map(place) {
                return Err(PlanError::new(
                    format!("a plan can't say where the provider `{name}` is on a server"),
                    format!("remove [providers.{name}], and have the server's operator define it"),
                ));
            }
        }
        Ok(())
    }

    /// What reaches beyond a worktree is the server's alone to give.
    fn replace_grants(&self, own: &mut Settings) -> Option<String> {
        fn exceeds<T: PartialEq>(own: &[T], server: &[T]) -> bool {
            own.iter().any(|entry| !server.contains(entry))
        }
        let server = &self.settings;
        let ignored = [
            ("services", own.services != Services::default() && own.services != server.services),
            ("search", own.tools.search.is_some() && own.tools.search != server.tools.search),
            ("sandbox.hosts", exceeds(&own.hosts, &server.hosts)),
            ("sandbox.read", exceeds(&own.sandbox.read, &server.sandbox.read)),
            ("sandbox.write", exceeds(&own.sandbox.write, &server.sandbox.write)),
            ("sandbox.ports", exceeds(&own.sandbox.ports, &server.sandbox.ports)),
            ("sandbox.env", exceeds(&own.sandbox.env, &server.sandbox.env)),
        ];
        let SandboxSettings { memory_mib, cpu_seconds, processes, .. } = own.sandbox;
        own.sandbox =
            SandboxSettings { memory_mib, cpu_seconds, processes, ..server.sandbox.clone() };
        (own.services, own.hosts) = (server.services.clone(), server.hosts.clone());
        own.tools.search = server.tools.search.clone();
        (own.providers, own.prices) = (server.providers.clone(), server.prices.clone());
        let ignored: Vec<_> =
            ignored.into_iter().filter(|(_, is_ignored)| *is_ignored).map(|(key, _)| key).collect();
        (!ignored.is_empty()).then(|| {
            format!("the server's own settings stand in place of yours: {}", ignored.join(", "))
        })
    }

    fn add_rules(&self, own: &mut Settings) -> Result<(), PlanError> {
        let (rules, server) = (&mut own.permissions.rules, &self.settings.permissions);
        rules.rules.retain(|rule| rule.effect() != Effect::Allow || self.lets_runs_allow());
        rules.ask_by_default |= server.rules.ask_by_default;
        rules.is_default_firm = server.rules.ask_by_default;
        own.permissions.wait |= server.wait;
        // The server's hooks go first, so that none of the plan's has answered before them.
        let hooks = std::mem::replace(&mut own.hooks, self.settings.hooks.clone());
        hooks.into_iter().try_for_each(|hook| permissions::add_hook(&mut own.hooks, hook))?;
        server
            .rules
            .rules
            .iter()
            .try_for_each(|rule| permissions::add_rule(&mut rules.rules, rule.clone()))
    }
}

/// The keys that a plan had set higher than the server does.
#[derive(Default)]
struct Lowered(Vec<&'static str>);

impl Lowered {
    /// A plan's own limit takes the place of a default one, and so must be within the server's.
    fn budget(&mut self, own: &mut Settings, server: &Settings) {
        let most = server.budget.or(server.default_budget);
        let above = own.budget.above(most);
        if above.max_tokens.is_some() {
            self.0.push("limits.max_tokens");
            own.budget.max_tokens = most.max_tokens;
        }
        if above.max_usd.is_some() {
            self.0.push("limits.max_usd");
            own.budget.max_usd = most.max_usd;
        }
        if own.default_budget == Budget::default() && server.default_budget != Budget::default() {
            self.0.push("limits.default_budget");
        }
        own.budget = own.budget.or(server.budget);
        own.default_budget = own.default_budget.min(server.default_budget);
    }

    fn limits(&mut self, own: &mut Limits, server: &Limits) {
        let default = Limits::default();
        self.optional("limits.context_tokens", &mut own.context_tokens, server.context_tokens);
        self.cap("limits.max_turns", &mut own.max_turns, server.max_turns, default.max_turns);
        self.cap("limits.timeout", &mut own.timeout, server.timeout, default.timeout);
        self.cap("limits.repairs", &mut own.repairs, server.repairs, default.repairs);
        self.cap(
            "limits.max_subagents",
            &mut own.max_subagents,
            server.max_subagents,
            default.max_subagents,
        );
        self.cap(
            "limits.subagent_depth",
            &mut own.subagent_depth,
            server.subagent_depth,
            default.subagent_depth,
        );
        self.cap(
            "limits.summary_chars",
            &mut own.summary_chars,
            server.summary_chars,
            default.summary_chars,
        );
        self.cap(
            "limits.max_file_mib",
            &mut own.max_file_mib,
            server.max_file_mib,
            default.max_file_mib,
        );
        self.cap(
            "limits.max_new_files",
            &mut own.max_new_files,
            server.max_new_files,
            default.max_new_files,
        );
    }

    /// Nobody asked for a default, so lowering one is not worth a warning.
    fn cap<T: PartialOrd>(&mut self, key: &'static str, own: &mut T, server: T, default: T) {
        if *own > server {
            if *own != default && !self.0.contains(&key) {
                self.0.push(key);
            }
            *own = server;
        }
    }

    fn optional<T: PartialOrd + Copy>(
        &mut self,
        key: &'static str,
        own: &mut Option<T>,
        server: Option<T>,
    ) {
        if own.is_none() {
            *own = server;
        } else if server.is_some() {
            self.cap(key, own, server, None);
        }
    }
}
