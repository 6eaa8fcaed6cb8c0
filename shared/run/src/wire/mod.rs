//! Plans as protobuf messages. What comes in is checked like a file, since the coordinator trusts no client.

mod crew;
mod firewall;
mod tools;

use std::time::Duration;

use withy_proto::v1;

use crate::error::{PlanError, quote};
use crate::{
    Action, Budget, Limits, ModelName, Plan, Price, Provider, Regenerate, Scope, Services,
    Settings, Task, limits, outside, plan, price, provider, settings,
};

impl From<&Plan> for v1::Plan {
    fn from(plan: &Plan) -> Self {
        Self {
            goal: plan.goal().map(str::to_owned),
            tasks: plan.tasks().iter().map(Into::into).collect(),
            settings: Some(plan.settings().into()),
            scripts: plan.scripts().clone(),
            roles: plan.roles().iter().map(|(name, role)| (name.clone(), role.into())).collect(),
            planning: plan.planning().map(Into::into),
        }
    }
}

impl TryFrom<v1::Plan> for Plan {
    type Error = PlanError;

    fn try_from(message: v1::Plan) -> Result<Self, PlanError> {
        let v1::Plan { goal, tasks, settings, scripts, roles, planning } = message;
        plan::script_bytes(scripts.values().map(String::len).sum())?;
        let settings: Settings = settings.ok_or_else(|| missing("its settings"))?.try_into()?;
        if planning.is_none() {
            plan::task_count(tasks.len())?;
        } else if !tasks.is_empty() || settings.supervisor.model.is_none() {
            return Err(PlanError::new(
                "a goal needs a model, and no tasks",
                "set `crew.model`, and leave `tasks` empty",
            ));
        } else {
            crate::crew::goal(goal.as_deref().unwrap_or_default())?;
        }
        let tasks = tasks.into_iter().map(Task::try_from).collect::<Result<Vec<_>, _>>()?;
        let mut plan = Self::new(goal, tasks, settings, scripts).map_err(|fault| fault.error)?;
        plan.planning = planning.map(TryInto::try_into).transpose()?;
        let roles = roles.into_values().map(|role| Ok((role.name.clone(), role.try_into()?)));
        plan.roles = roles.collect::<Result<_, PlanError>>()?;
        let named =
            plan.tasks.iter().map(|task| &task.agent).chain([&plan.settings.supervisor.agent]);
        if let Some(name) = named.flatten().find(|name| !plan.roles.contains_key(*name)) {
            return Err(missing(&format!("the role {}", quote(name))));
        }
        if let Some(model) =
            plan.all_models().find(|it| it.is_script() && plan.script(it.id()).is_none())
        {
            return Err(missing(&format!("the text of the script {}", quote(model.id()))));
        }
        let mut agents = plan.all_models().filter_map(ModelName::agent);
        if let Some(name) = agents.find(|name| plan.settings.outside_agent(name).is_none()) {
            return Err(missing(&format!("the agent {}", quote(name))));
        }
        drop(agents);
        plan.priced()
    }
}

impl From<&Settings> for v1::Settings {
    fn from(settings: &Settings) -> Self {
        let rules = settings.regenerate.rules();
        let (providers, prices) = (settings.providers.iter(), settings.prices.iter());
        Self {
            check: settings.check.clone(),
            parallel: u32::try_from(settings.parallel).unwrap_or(u32::MAX),
            limits: Some((&settings.limits).into()),
            setup: settings.setup.clone(),
            fix: settings.fix.clone(),
            check_retries: settings.check_retries,
            check_timeout_ms: milliseconds(settings.check_timeout),
            regenerate: rules.map(|(pattern, command)| (pattern.into(), command.into())).collect(),
            services_up: settings.services.up.clone(),
            services_down: settings.services.down.clone(),
            keep: settings.keep.clone(),
            keep_in_checks: settings.keep_in_checks.clone(),
            folder: settings.folder.to_string_lossy().into_owned(),
            env: settings.env.clone(),
            budget: Some(settings.budget.into()),
            default_budget: Some(settings.default_budget.into()),
            providers: providers.map(|(name, provider)| (name.clone(), provider.into())).collect(),
            fallback: settings.fallback.iter().map(ToString::to_string).collect(),
            prices: prices.map(|(model, &price)| (model.clone(), price.into())).collect(),
            hosts: settings.hosts.clone(),
            sandbox: Some((&settings.sandbox).into()),
            permissions: Some((&settings.permissions).into()),
            hooks: settings.hooks.iter().map(Into::into).collect(),
            worker: settings.worker.clone(),
            crew: Some((&settings.supervisor).into()),
            tools: Some((&settings.tools).into()),
            agents: settings
                .agents
                .iter()
                .map(|(name, agent)| (name.clone(), agent.into()))
                .collect(),
        }
    }
}

impl TryFrom<v1::Settings> for Settings {
    type Error = PlanError;

    fn try_from(message: v1::Settings) -> Result<Self, PlanError> {
        let mut regenerate = Regenerate::default();
        for (pattern, command) in &message.regenerate {
            regenerate.set(pattern, command)?;
        }
        let mut hosts = Vec::new();
        for host in &message.hosts {
            settings::add_host(&mut hosts, host)?;
        }
        provider::fallback_count(message.fallback.len())?;
        let fallback = message.fallback.iter().map(|model| provider::fallback(model));
        let providers = (message.providers.into_iter())
            .map(|(name, provider)| Ok((provider::name(&name)?, provider.try_into()?)));
        let agents = (message.agents.into_iter())
            .map(|(name, agent)| Ok((outside::name(&name)?, agent.try_into()?)));
        let prices = (message.prices.into_iter())
            .map(|(model, price)| Ok((model.parse::<ModelName>()?.to_string(), price.try_into()?)));
        Ok(Self {
            check: command(message.check)?,
            parallel: limits::parallel(message.parallel.into())?,
            limits: message.limits.ok_or_else(|| missing("its limits"))?.try_into()?,
            setup: command(message.setup)?,
            fix: command(message.fix)?,
            check_retries: limits::check_retries(message.check_retries.into())?,
            check_timeout: limits::check_timeout(Duration::from_millis(message.check_timeout_ms))?,
            regenerate,
            services: Services {
                up: command(message.services_up)?,
                down: command(message.services_down)?,
            },
            keep: Scope::of_key("keep", message.keep)?.patterns().to_vec(),
            keep_in_checks: Scope::of_key("keep_in_checks", message.keep_in_checks)?
                .patterns()
                .to_vec(),
            folder: settings::folder(&message.folder)?,
            env: message
                .env
                .into_iter()
                .filter(|(name, value)| settings::may_set(name, value))
                .collect(),
            budget: message.budget.unwrap_or_default().try_into()?,
            default_budget: message
                .default_budget
                .map_or(Ok(Budget::DEFAULT), TryInto::try_into)?,
            providers: providers.collect::<Result<_, PlanError>>()?,
            fallback: fallback.collect::<Result<_, _>>()?,
            prices: prices.collect::<Result<_, PlanError>>()?,
            hosts,
            sandbox: message.sandbox.unwrap_or_default().try_into()?,
            permissions: message
                .permissions
                .map(TryInto::try_into)
                .transpose()?
                .unwrap_or_default(),
            hooks: firewall::hooks(message.hooks)?,
            worker: message.worker.as_deref().map(settings::label).transpose()?,
            supervisor: message.crew.unwrap_or_default().try_into()?,
            tools: message.tools.unwrap_or_default().try_into()?,
            agents: agents.collect::<Result<_, PlanError>>()?,
        })
    }
}

impl From<&Task> for v1::Task {
    fn from(task: &Task) -> Self {
        let Task { id, action, after, writes, limits, check, budget, worker, .. } = task;
        let scope = |scope: &Scope| v1::Scope { patterns: scope.patterns().to_vec() };
        let action = match action {
            Action::Prompt { prompt, model } => v1::task::Action::Prompt(v1::Prompt {
                text: prompt.clone(),
                model: model.to_string(),
            }),
            Action::Command { run } => v1::task::Action::Run(run.clone()),
        };
        Self {
            id: id.to_string(),
            action: Some(action),
            after: after.iter().map(ToString::to_string).collect(),
            check: check.clone(),
            worker: worker.clone(),
            writes: writes.as_ref().map(scope),
            agent: task.agent.clone(),
            acceptance: task.acceptance.clone(),
            plan_first: task.plan_first,
            review: task.review.as_ref().map(ToString::to_string),
            bounds: task.bounds.iter().map(scope).collect(),
            limits: Some(limits.into()),
            budget: Some((*budget).into()),
        }
    }
}

impl TryFrom<v1::Task> for Task {
    type Error = PlanError;

    fn try_from(message: v1::Task) -> Result<Self, PlanError> {
        let subject = format!("task {}", quote(&message.id));
        task(message).map_err(|error| error.about(&subject))
    }
}

impl From<&Limits> for v1::Limits {
    fn from(limits: &Limits) -> Self {
        let &Limits {
            max_turns, timeout, repairs, summary_chars, max_file_mib, max_new_files, ..
        } = limits;
        Self {
            max_subagents: limits.max_subagents,
            subagent_depth: limits.subagent_depth,
            context_tokens: limits.context_tokens,
            max_turns,
            timeout_ms: milliseconds(timeout),
            repairs,
            summary_chars: u32::try_from(summary_chars).unwrap_or(u32::MAX),
            max_file_mib,
            max_new_files,
        }
    }
}

impl TryFrom<v1::Limits> for Limits {
    type Error = PlanError;

    fn try_from(message: v1::Limits) -> Result<Self, PlanError> {
        let v1::Limits {
            max_turns,
            timeout_ms,
            repairs,
            summary_chars,
            max_file_mib,
            max_new_files,
            ..
        } = message;
        Ok(Self {
            max_subagents: limits::max_subagents(message.max_subagents.into())?,
            subagent_depth: limits::subagent_depth(message.subagent_depth.into())?,
            context_tokens: message
                .context_tokens
                .map(|it| limits::context_tokens(it.into()))
                .transpose()?,
            max_turns: limits::max_turns(max_turns.into())?,
            timeout: limits::timeout(Duration::from_millis(timeout_ms))?,
            repairs: limits::repairs(repairs.into())?,
            summary_chars: limits::summary_chars(summary_chars.into())?,
            max_file_mib: limits::max_file_mib(max_file_mib.into())?,
            max_new_files: limits::max_new_files(max_new_files.into())?,
        })
    }
}

impl From<Budget> for v1::Budget {
    fn from(Budget { max_tokens, max_usd }: Budget) -> Self {
        Self { max_tokens, max_usd }
    }
}

impl TryFrom<v1::Budget> for Budget {
    type Error = PlanError;

    fn try_from(v1::Budget { max_tokens, max_usd }: v1::Budget) -> Result<Self, PlanError> {
        Self { max_tokens, max_usd }.checked()
    }
}

impl From<&Provider> for v1::Provider {
    fn from(provider: &Provider) -> Self {
        let Provider { api, base_url, key_env, concurrency, retries } = provider.clone();
        Self { api, base_url, key_env, concurrency, retries }
    }
}

impl TryFrom<v1::Provider> for Provider {
    type Error = PlanError;

    fn try_from(message: v1::Provider) -> Result<Self, PlanError> {
        Ok(Self {
            api: message.api.as_deref().map(provider::api).transpose()?,
            base_url: message.base_url.as_deref().map(provider::base_url).transpose()?,
            key_env: message.key_env.as_deref().map(provider::key_env).transpose()?,
            concurrency: message
                .concurrency
                .map(i64::from)
                .map(provider::concurrency)
                .transpose()?,
            retries: message.retries.map(i64::from).map(provider::retries).transpose()?,
        })
    }
}

impl From<Price> for v1::Price {
    fn from(Price { input, output, cache_read, cache_write }: Price) -> Self {
        Self { input, output, cache_read, cache_write }
    }
}

impl TryFrom<v1::Price> for Price {
    type Error = PlanError;

    fn try_from(message: v1::Price) -> Result<Self, PlanError> {
        Ok(Self {
            input: price::rate(message.input)?,
            output: price::rate(message.output)?,
            cache_read: price::rate(message.cache_read)?,
            cache_write: price::rate(message.cache_write)?,
        })
    }
}

fn task(message: v1::Task) -> Result<Task, PlanError> {
    let v1::Task { id, action, after, writes, limits, check, budget, worker, .. } = message;
    let action = match action.ok_or_else(|| missing("a prompt or a command"))? {
        v1::task::Action::Prompt(v1::Prompt { text, model }) => {
            Action::Prompt { prompt: plan::prompt(&text)?, model: model.parse()? }
        }
        v1::task::Action::Run(run) => Action::Command { run: plan::command(&run)? },
    };
    Ok(Task {
        id: id.parse()?,
        action,
        after: after.iter().map(|id| id.parse()).collect::<Result<_, _>>()?,
        writes: writes.map(|scope| Scope::new(scope.patterns)).transpose()?,
        limits: limits.ok_or_else(|| missing("its limits"))?.try_into()?,
        check: command(check)?,
        worker: worker.as_deref().map(settings::label).transpose()?,
        agent: message.agent,
        acceptance: message.acceptance,
        plan_first: message.plan_first,
        review: crew::model(message.review)?,
        bounds: message
            .bounds
            .into_iter()
            .map(|scope| Scope::new(scope.patterns))
            .collect::<Result<_, _>>()?,
        budget: budget.unwrap_or_default().try_into()?,
    })
}

fn command(text: Option<String>) -> Result<Option<String>, PlanError> {
    plan::optional_command(&text.unwrap_or_default())
}

fn milliseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

fn missing(part: &str) -> PlanError {
    PlanError::new(
        format!("the message came without {part}"),
        "use the same version of withy on both sides",
    )
}
