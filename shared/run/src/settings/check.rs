//! Checks a client's settings by the same rules as a config file.

use std::collections::BTreeMap;
use std::mem::take;
use std::path::{Component, Path};

use super::{add_host, label, may_set, outside, permissions, price, provider, sandbox, tools};
use crate::error::quote_path;
use crate::limits::{self, CHECK_RETRIES, CHECK_TIMEOUT, EXPIRY, PARALLEL, REPLANS};
use crate::{
    ModelName, PlanError, Price, Provider, SandboxSettings, Scope, Search, Services, Settings,
    ToolSettings, command,
};

impl Settings {
    /// Also drops what the config reader would drop: blank commands, duplicates and variables that may not be set.
    pub(crate) fn check(&mut self) -> Result<(), PlanError> {
        // Every field is named, so that a new one can't go unchecked.
        let Self {
            check,
            parallel,
            limits,
            setup,
            fix,
            check_retries,
            check_timeout,
            regenerate,
            services: Services { up, down },
            keep,
            keep_in_checks,
            is_sparse: _,
            folder,
            env,
            budget,
            default_budget,
            providers,
            fallback,
            escalate,
            effort: _,
            is_sealed: _,
            prices,
            hosts,
            sandbox,
            permissions,
            hooks,
            worker,
            supervisor,
            tools,
            agents,
            tests,
        } = self;
        for text in [check, setup, fix, up, down] {
            *text = command::optional(text.as_deref().unwrap_or_default())?;
        }
        limits.check()?;
        PARALLEL.check(*parallel)?;
        CHECK_RETRIES.check(*check_retries)?;
        CHECK_TIMEOUT.check(*check_timeout)?;
        REPLANS.check(supervisor.replans)?;
        EXPIRY.check(permissions.expiry)?;
        budget.checked()?;
        default_budget.checked()?;
        take(regenerate).rules().try_for_each(|(files, command)| regenerate.set(files, command))?;
        Scope::of_key("keep", keep.clone())?;
        Scope::of_key("keep_in_checks", keep_in_checks.clone())?;
        tests.check()?;
        check_folder(folder)?;
        env.retain(|name, value| may_set(name, value));
        provider::fallback_count(fallback.len())?;
        fallback
            .iter()
            .chain(&*escalate)
            .try_for_each(|model| provider::fallback(&model.to_string()).map(drop))?;
        take(hosts).iter().try_for_each(|host| add_host(hosts, host))?;
        let rules = &mut permissions.rules.rules;
        take(rules).into_iter().try_for_each(|rule| permissions::add_rule(rules, rule))?;
        take(hooks).into_iter().try_for_each(|hook| permissions::add_hook(hooks, hook))?;
        worker.as_deref().map(label).transpose()?;
        check_map(providers, provider::name, checked_provider)?;
        check_map(prices, |model| Ok(model.parse::<ModelName>()?.to_string()), checked_price)?;
        check_map(agents, outside::name, outside::OutsideAgent::checked)?;
        check_sandbox(sandbox)?;
        check_tools(tools)
    }
}

fn check_sandbox(own: &mut SandboxSettings) -> Result<(), PlanError> {
    check_list("read", &mut own.read, sandbox::path)?;
    check_list("write", &mut own.write, sandbox::path)?;
    check_list("ports", &mut own.ports, |port| sandbox::port(port.into()))?;
    check_list("env", &mut own.env, |name| sandbox::variable(&name))?;
    limits::MEMORY_MIB.check(own.memory_mib)?;
    limits::CPU_SECONDS.check(own.cpu_seconds)?;
    limits::PROCESSES.check(own.processes)?;
    take(&mut own.setup_hosts).iter().try_for_each(|host| add_host(&mut own.setup_hosts, host))
}

fn check_tools(own: &mut ToolSettings) -> Result<(), PlanError> {
    if let Some(search) = &mut own.search {
        *search = Search::new(&search.api, Some(&search.base_url), search.key_env.as_deref())?;
    }
    check_map(&mut own.servers, tools::server_name, Ok)?;
    check_map(&mut own.stand_ins, tools::replaceable, Ok)
}

fn checked_provider(own: Provider) -> Result<Provider, PlanError> {
    Ok(Provider {
        api: own.api.as_deref().map(provider::api).transpose()?,
        base_url: own.base_url.as_deref().map(provider::base_url).transpose()?,
        key_env: own.key_env.as_deref().map(provider::key_env).transpose()?,
        concurrency: own.concurrency.map(u64::from).map(provider::concurrency).transpose()?,
        retries: own.retries.map(u64::from).map(provider::retries).transpose()?,
        key_command: own.key_command.as_deref().map(command::required).transpose()?,
        timeout: own.timeout.map(limits::milliseconds).map(provider::timeout).transpose()?,
        headers: own
            .headers
            .iter()
            .map(|(name, value)| provider::header(name, value))
            .collect::<Result<_, _>>()?,
    })
}

fn checked_price(own: Price) -> Result<Price, PlanError> {
    for rate in own.tier.iter().flat_map(|it| [it.input, it.output, it.cache_read, it.cache_write])
    {
        price::rate(rate)?;
    }
    Ok(Price {
        input: price::rate(own.input)?,
        output: price::rate(own.output)?,
        cache_read: price::rate(own.cache_read)?,
        cache_write: price::rate(own.cache_write)?,
        tier: own.tier,
    })
}

fn check_folder(folder: &Path) -> Result<(), PlanError> {
    let is_inside = folder.components().all(|part| matches!(part, Component::Normal(_)));
    if is_inside && !folder.to_string_lossy().contains('\0') {
        return Ok(());
    }
    Err(PlanError::new(
        format!("{} is not a folder of the checkout", quote_path(folder)),
        "give its path from the repository's root, such as \"services/pay\"",
    ))
}

fn check_list<T: PartialEq>(
    key: &str,
    list: &mut Vec<T>,
    check: impl Fn(T) -> Result<T, PlanError>,
) -> Result<(), PlanError> {
    take(list).into_iter().try_for_each(|entry| sandbox::add(key, list, check(entry)?))
}

fn check_map<T>(
    map: &mut BTreeMap<String, T>,
    check_name: impl Fn(&str) -> Result<String, PlanError>,
    check: impl Fn(T) -> Result<T, PlanError>,
) -> Result<(), PlanError> {
    for (name, value) in take(map) {
        map.insert(check_name(&name)?, check(value)?);
    }
    Ok(())
}
