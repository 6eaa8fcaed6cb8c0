//! Reads the settings that the gateway enforces: budgets, providers, prices and hosts.

use std::collections::BTreeMap;

use super::keys::Section;
use super::table::{Table, Value};
use crate::{Budget, ModelName, PlanError, Price, Provider, budget, price, provider, settings};

/// The budget in the `limits` of `parent`.
pub(super) fn budget(parent: &Table<'_>) -> Result<Budget, PlanError> {
    parent
        .group("limits", Section::Limits)?
        .map_or(Ok(Budget::default()), |table| budget_in(&table))
}

pub(super) fn budget_in(table: &Table<'_>) -> Result<Budget, PlanError> {
    let mut own = Budget::default();
    table.set("max_tokens", &mut own.max_tokens, |it| it.integer(budget::max_tokens).map(Some))?;
    table.set("max_usd", &mut own.max_usd, |it| it.number(budget::max_usd).map(Some))?;
    Ok(own)
}

pub(super) fn fallback(list: &Value<'_>) -> Result<Vec<ModelName>, PlanError> {
    let items = list.items()?;
    provider::fallback_count(items.len()).map_err(|error| list.blame(error))?;
    items.iter().map(|item| item.text(provider::fallback)).collect()
}

/// Applies the `providers` of `parent`, key by key.
pub(super) fn apply_providers(
    parent: &Table<'_>,
    providers: &mut BTreeMap<String, Provider>,
) -> Result<(), PlanError> {
    let Some(all) = parent.get("providers") else { return Ok(()) };
    let mut apply = || {
        for (name, entry) in all.named_tables("[providers.NAME]")? {
            let name = provider::name(name).map_err(|error| entry.blame(error))?;
            let table = entry.table(Section::Provider)?;
            let Provider { api, base_url, key_env, concurrency, retries } =
                providers.entry(name).or_default();
            table.set("key_env", key_env, |it| it.text(provider::key_env).map(Some))?;
            table.set("api", api, |it| it.text(provider::api).map(Some))?;
            table.set("base_url", base_url, |it| it.text(provider::base_url).map(Some))?;
            table.set("concurrency", concurrency, |it| {
                it.integer(provider::concurrency).map(Some)
            })?;
            table.set("retries", retries, |it| it.integer(provider::retries).map(Some))?;
        }
        Ok(())
    };
    // This is where people paste keys, so no line of it is shown.
    apply().map_err(PlanError::without_text)
}

/// The `prices` of `parent`.
pub(super) fn prices(parent: &Table<'_>) -> Result<BTreeMap<String, Price>, PlanError> {
    let Some(all) = parent.get("prices") else { return Ok(BTreeMap::new()) };
    let read = |(name, entry): (&str, Value<'_>)| {
        let model: ModelName = name.parse().map_err(|error| entry.blame(error))?;
        Ok((model.to_string(), one_price(&entry.table(Section::Price)?)?))
    };
    all.named_tables("[prices.\"PROVIDER/ID\"]")?.into_iter().map(read).collect()
}

fn one_price(table: &Table<'_>) -> Result<Price, PlanError> {
    let rate = |key| table.get(key).map(|value| value.number(price::rate)).transpose();
    let (cache_read, cache_write) = (rate("cache_read")?, rate("cache_write")?);
    let (Some(input), Some(output)) = (rate("input")?, rate("output")?) else {
        return Err(table.blame(PlanError::new(
            "a price needs both `input` and `output`",
            "give each in US dollars for a million tokens",
        )));
    };
    let (cache_read, cache_write) = (cache_read.unwrap_or(input), cache_write.unwrap_or(input));
    Ok(Price { input, output, cache_read, cache_write })
}

/// Adds the `sandbox.hosts` of `parent`.
pub(super) fn add_hosts(parent: &Table<'_>, hosts: &mut Vec<String>) -> Result<(), PlanError> {
    let sandbox = parent.group("sandbox", Section::Sandbox)?;
    let Some(list) = sandbox.and_then(|sandbox| sandbox.get("hosts")) else { return Ok(()) };
    list.items()?.iter().try_for_each(|item| item.text(|host| settings::add_host(hosts, host)))
}
