//! Finds the outside agents on this machine, offers one where there is no key, and checks that a plan's can work.

use std::collections::HashSet;
use std::path::PathBuf;

use withy_config::{Flags, Privilege, Sources};
use withy_model::SUBSCRIPTION_TOKEN;
use withy_run::{AgentKind, ModelName, OutsideAgent, Plan, Settings};

use super::models;
use crate::error::{Error, Result};
use crate::terminal::{self, Tone, keyboard};

/// An agent that is installed, for a user who has no key.
pub struct Offer {
    pub name: &'static str,
    /// Whether it would have to use its own sign-in.
    pub login: bool,
}

impl Offer {
    /// Gives nothing if the user has a model or an agent already.
    pub fn find(sources: &Sources) -> Option<Self> {
        if sources.is_for_server || withy_config::default_model(sources).ok()?.is_some() {
            return None;
        }
        let name = OutsideAgent::KNOWN.into_iter().find(|name| program(name).is_some())?;
        Some(Self { name, login: !(name == "claude" && has_subscription()) })
    }

    pub fn flags(&self) -> String {
        format!("--agent {}{}", self.name, if self.login { " --login" } else { "" })
    }

    /// Asks the person at the terminal.
    pub fn is_accepted(&self) -> bool {
        terminal::note(|page| {
            page.line(
                Tone::Plain,
                &format!("No API key is set, but `{}` is installed.", self.name),
            );
            if self.login {
                page.line(Tone::Plain, "It would use your sign-in, and its commands could read and change the folder that holds it.");
            }
            page.put(Tone::Strong, "Have it do the work? [y/N] ");
        });
        matches!(keyboard::answer().as_deref(), Some("y" | "yes"))
    }
}

/// Loads the plan. If all that it lacks is a model, an installed agent is offered, and `sources` then name it.
pub fn load(sources: &mut Sources, may_ask: bool) -> Result<Plan> {
    let error = match withy_config::load(sources) {
        Ok(plan) => return Ok(plan),
        Err(error) => Error::from(error),
    };
    let Some(offer) = Offer::find(sources).filter(|_| sources.flags.agent.is_none()) else {
        return Err(error);
    };
    let flags =
        Flags { agent: Some(offer.name.to_owned()), login: offer.login, ..sources.flags.clone() };
    let offered = Sources { flags, ..sources.clone() };
    match withy_config::load(&offered) {
        Ok(plan) if may_ask && offer.is_accepted() => {
            *sources = offered;
            Ok(plan)
        }
        Ok(_) => Err(error.hint(format!(
            "add `{}` to have the `{}` on your PATH do the work, or set ANTHROPIC_API_KEY or OPENAI_API_KEY",
            offer.flags(),
            offer.name
        ))),
        Err(_) => Err(error),
    }
}

/// Refuses a plan with an outside agent that can't work here, and warns of one that has no key.
pub fn check_all(plan: &Plan, denied: &[Privilege]) -> Result<Vec<String>> {
    let models: HashSet<_> = plan.needed_models().collect();
    models
        .into_iter()
        .filter_map(|model| check(plan.settings(), model, denied).transpose())
        .collect()
}

/// As [`check_all`], for one model. Another program than the makers' may be one that `setup` installs.
pub fn check(
    settings: &Settings,
    model: &ModelName,
    denied: &[Privilege],
) -> Result<Option<String>> {
    let (Some(name), Some(agent)) = (model.agent(), settings.agent_of(model)) else {
        return Ok(None);
    };
    if agent.kind.maker().is_some() && program(name).is_none() {
        return Err(Error::new(format!("`{name}` is not on your PATH"))
            .hint("install it, or choose another agent with --agent"));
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
        (Err(error), true) => {
            Err(error.context(&format!("cannot use the agent {}", model.describe())))
        }
        (Err(error), false) => Ok(Some(format!(
            "{}, so `{name}` has no model to ask: {}",
            error.cause(),
            match agent.kind {
                AgentKind::Claude =>
                    "set it, or put what `claude setup-token` prints in CLAUDE_CODE_OAUTH_TOKEN, or add --login",
                _ => "set it, or add --login",
            }
        ))),
    }
}

/// Where the program with this name is.
pub fn program(name: &str) -> Option<PathBuf> {
    withy_system::find_program(name, &std::env::var_os("PATH")?)
}

fn has_subscription() -> bool {
    models::variable(SUBSCRIPTION_TOKEN).is_some_and(|token| !token.trim().is_empty())
}
