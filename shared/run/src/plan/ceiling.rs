//! What a team's server allows, and how a plan is restricted to that.

use withy_policy::Effect;

use crate::limits::{self, CHECK_RETRIES, CHECK_TIMEOUT, EXPIRY, PARALLEL, REPLANS};
use crate::settings::permissions;
use crate::{
    Budget, ModelName, Permissions, Plan, PlanError, Provider, SandboxSettings, Services, Settings,
    SupervisorSettings, ToolSettings,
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
        let mut lowered = Vec::new();
        let own = &mut plan.parts;
        let replaced = self.replace_grants(&mut own.settings);
        self.cap_limits(&mut own.settings, &mut lowered);
        self.add_rules(&mut own.settings)?;
        let most = &self.settings.limits;
        own.tasks.iter_mut().for_each(|task| task.limits.cap(most, &mut lowered));
        for turns in own.roles.values_mut().filter_map(|role| role.max_turns.as_mut()) {
            *turns = most.max_turns.min(*turns);
        }
        let warnings = [
            ("the server's own settings override yours", replaced),
            ("the server's limits are lower, so they apply", lowered),
        ];
        let warnings = warnings.into_iter().filter(|(_, keys)| !keys.is_empty());
        let warnings = warnings.map(|(what, keys)| format!("{what}: {}", keys.join(", ")));
        Ok((plan.priced()?, warnings.collect()))
    }

    /// As `admit`, for a plan that has been through it under settings which may have changed since.
    pub fn admit_again(&self, mut plan: Plan) -> Result<(Plan, Vec<String>), PlanError> {
        // The providers are the server's, from the first admission, and would now be refused as the plan's own.
        plan.parts.settings.providers.clear();
        self.admit(plan)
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
            "lower your limit, or ask the server's operator to raise the server's",
        ))
    }

    /// Whether a run may have its own allow rules. Not if the server asks by default, as they would bypass that.
    pub fn lets_runs_allow(&self) -> bool {
        !self.settings.permissions.rules.ask_by_default
    }

    fn refuse(&self, plan: &Plan) -> Result<(), PlanError> {
        if plan.parts.settings.sandbox.is_off {
            return Err(PlanError::new(
                "nothing runs outside the sandbox on a server",
                "leave out --no-sandbox and `sandbox.enabled = false`",
            ));
        }
        let place = |it: &Provider| Provider {
            concurrency: None,
            retries: None,
            timeout: None,
            ..it.clone()
        };
        if plan
            .all_models()
            .filter_map(|model| plan.parts.settings.agent_of(model))
            .any(|it| it.login)
        {
            return Err(PlanError::new(
                "an agent can't use your sign-in on a server",
                "leave out --login and `login = true`: the server's gateway has the keys",
            ));
        }
        for model in plan.all_models().filter_map(ModelName::served) {
            let name = model.provider();
            let own = plan
                .parts
                .settings
                .providers
                .get(name)
                .map(place)
                .filter(|own| *own != Default::default());
            if own.is_some() && own != self.settings.providers.get(name).map(place) {
                return Err(PlanError::new(
                    format!("a plan can't set the address of the provider `{name}` on a server"),
                    format!("remove [providers.{name}], and have the server's operator define it"),
                ));
            }
        }
        Ok(())
    }

    fn cap_limits(&self, own: &mut Settings, lowered: &mut Vec<&'static str>) {
        // Every field is named, so that a new one does not compile until its ceiling is decided.
        let Settings {
            limits,
            parallel,
            check_retries,
            check_timeout,
            budget,
            default_budget,
            supervisor:
                SupervisorSettings {
                    replans,
                    model: _,
                    agent: _,
                    supervisor_model: _,
                    review: _,
                    review_model: _,
                    reviewer: _,
                    skips_last_review: _,
                },
            // `add_rules` handles the other permissions, and the hooks.
            permissions: Permissions { expiry, rules: _, wait: _ },
            hooks: _,
            // `replace_grants` handles the other sandbox settings, and the next five fields.
            sandbox: SandboxSettings { memory_mib, cpu_seconds, processes, .. },
            services: _,
            hosts: _,
            providers: _,
            prices: _,
            tools: ToolSettings { search: _, is_powershell: _, servers: _, skills: _, stand_ins: _ },
            // The plan keeps these, as they reach no further than its sandbox and the server's providers.
            check: _,
            setup: _,
            fix: _,
            regenerate: _,
            keep: _,
            keep_in_checks: _,
            is_sparse: _,
            folder: _,
            env: _,
            fallback: _,
            escalate: _,
            effort: _,
            is_sealed: _,
            worker: _,
            agents: _,
            tests: _,
        } = own;
        let server = &self.settings;
        limits.cap(&server.limits, lowered);
        REPLANS.cap(replans, server.supervisor.replans, lowered);
        PARALLEL.cap(parallel, server.parallel, lowered);
        CHECK_RETRIES.cap(check_retries, server.check_retries, lowered);
        CHECK_TIMEOUT.cap(check_timeout, server.check_timeout, lowered);
        EXPIRY.cap(expiry, server.permissions.expiry, lowered);
        self.cap_budget(budget, default_budget, lowered);
        limits::MEMORY_MIB.cap(memory_mib, server.sandbox.memory_mib, lowered);
        limits::CPU_SECONDS.cap(cpu_seconds, server.sandbox.cpu_seconds, lowered);
        limits::PROCESSES.cap(processes, server.sandbox.processes, lowered);
    }

    /// A plan's own limit takes the place of a default one, and so must be within the server's.
    fn cap_budget(&self, own: &mut Budget, default: &mut Budget, lowered: &mut Vec<&'static str>) {
        let server = &self.settings;
        let most = server.budget.or(server.default_budget);
        let above = own.above(most);
        if above.max_tokens.is_some() {
            lowered.push("limits.max_tokens");
            own.max_tokens = most.max_tokens;
        }
        if above.max_usd.is_some() {
            lowered.push("limits.max_usd");
            own.max_usd = most.max_usd;
        }
        if *default == Budget::default() && server.default_budget != Budget::default() {
            lowered.push("limits.default_budget");
        }
        *own = own.or(server.budget);
        *default = default.min(server.default_budget);
    }

    /// Only the server may grant access beyond a worktree. Returns the keys in which the plan asked for more.
    fn replace_grants(&self, own: &mut Settings) -> Vec<&'static str> {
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
        own.services = server.services.clone();
        own.hosts = server.hosts.clone();
        own.tools.search = server.tools.search.clone();
        own.providers = server.providers.clone();
        own.prices = server.prices.clone();
        ignored.into_iter().filter(|(_, is_ignored)| *is_ignored).map(|(key, _)| key).collect()
    }

    fn add_rules(&self, own: &mut Settings) -> Result<(), PlanError> {
        let rules = &mut own.permissions.rules;
        let server = &self.settings.permissions;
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
