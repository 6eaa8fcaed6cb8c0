//! Finds the outside agents on this machine, offers one where there is no key, and checks that a plan's can work.

use std::collections::HashSet;
use std::path::PathBuf;

use withy_config::{Flags, Privilege, Sources};
use withy_model::SUBSCRIPTION_TOKEN;
use withy_run::{AgentKind, ModelName, OutsideAgent, Plan, Settings};

use crate::error::{Error, Result};
use crate::models;
use crate::user::{Offer, Question, User};
use crate::warning::Warning;

/// An installed outside agent to offer. `None` if the user has a model or an agent already.
pub fn offer(sources: &Sources) -> Option<Offer> {
    if sources.is_for_server || withy_config::default_model(sources).ok()?.is_some() {
        return None;
    }
    let name = OutsideAgent::KNOWN.into_iter().find(|name| program(name).is_some())?;
    Some(Offer { name, login: !(name == "claude" && has_subscription()) })
}

/// Loads the plan. If all that it lacks is a model, `user` is offered an installed agent, and `sources` then name it.
pub(crate) fn load(sources: &mut Sources, user: Option<&dyn User>) -> Result<Plan> {
    let cause = match withy_config::load(sources) {
        Ok(plan) => return Ok(plan),
        Err(cause) => cause,
    };
    let Some(offer) = offer(sources).filter(|_| sources.flags.agent.is_none()) else {
        return Err(cause.into());
    };
    let flags =
        Flags { agent: Some(offer.name.to_owned()), login: offer.login, ..sources.flags.clone() };
    let offered = Sources { flags, ..sources.clone() };
    match withy_config::load(&offered) {
        Ok(plan) if user.is_some_and(|user| user.agrees(Question::UseAgent(offer))) => {
            *sources = offered;
            Ok(plan)
        }
        Ok(_) => Err(Error::NoModel { cause, offer }),
        Err(_) => Err(cause.into()),
    }
}

/// Refuses a plan with an outside agent that can't work here, and warns of one that has no key.
pub(crate) fn check_all(plan: &Plan, denied: &[Privilege]) -> Result<Vec<Warning>> {
    let models: HashSet<_> = plan.needed_models().collect();
    models
        .into_iter()
        .filter_map(|model| check(plan.settings(), model, denied).transpose())
        .collect()
}

/// As `check_all`, for one model. Only Claude Code and Codex are looked for, since `setup` may install any other program.
pub fn check(
    settings: &Settings,
    model: &ModelName,
    denied: &[Privilege],
) -> Result<Option<Warning>> {
    let (Some(name), Some(agent)) = (model.agent(), settings.agent_of(model)) else {
        return Ok(None);
    };
    if agent.kind.maker().is_some() && program(name).is_none() {
        return Err(Error::NoAgent(name.to_owned()));
    }
    let served = model.served();
    let provider = served.as_ref().map(ModelName::provider).or(agent.kind.maker());
    let is_subscribed =
        agent.kind == AgentKind::Claude && provider == agent.kind.maker() && has_subscription();
    let Some(provider) = provider.filter(|_| !agent.login && !is_subscribed) else {
        return Ok(None);
    };
    match (models::endpoint(settings, provider, denied), served.is_some()) {
        (Ok(_), _) => Ok(None),
        (Err(cause), true) => {
            Err(Error::Unusable { role: "agent", name: model.describe(), cause: cause.into() })
        }
        (Err(cause), false) => Ok(Some(Warning::AgentHasNoKey {
            agent: name.to_owned(),
            takes_token: agent.kind == AgentKind::Claude,
            cause: cause.to_string(),
        })),
    }
}

/// Where the program with this name is.
pub fn program(name: &str) -> Option<PathBuf> {
    withy_system::find_program(name, &std::env::var_os("PATH")?)
}

fn has_subscription() -> bool {
    models::variable(SUBSCRIPTION_TOKEN).is_some_and(|token| !token.trim().is_empty())
}
