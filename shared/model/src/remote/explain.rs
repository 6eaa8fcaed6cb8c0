//! Puts a fault into words for the user. This is the only way by which a server's error text leaves the crate.

use crate::error::excerpt;
use crate::wire::Fault;
use crate::{Cause, Endpoint, ModelError};

const MAX_QUOTE_CHARS: usize = 400;
const MAX_NAME_CHARS: usize = 120;
/// Anything shorter is a placeholder for a server that checks no key, and removing it would garble the text.
const SHORTEST_KEY: usize = 4;

/// Turns a fault into an error for the user. It omits the endpoint's address, which is the gateway's and seldom the cause.
pub(super) fn explain(fault: &Fault, endpoint: &Endpoint, model: &str) -> ModelError {
    // Remove the key before truncating, or its first half could remain.
    let said = match endpoint.key.as_deref().filter(|key| key.len() >= SHORTEST_KEY) {
        Some(key) => excerpt(&fault.text.replace(key, "[key]"), MAX_QUOTE_CHARS),
        None => excerpt(&fault.text, MAX_QUOTE_CHARS),
    };
    let mut message = excerpt(&format!("{}/{model}", endpoint.provider), MAX_NAME_CHARS);
    let remedy = remedy(fault, endpoint);
    message += if remedy.is_some() { " failed" } else { " was not called" };
    if let Some(status) = fault.status {
        message += &format!(" with HTTP {status}");
    }
    if !said.is_empty() {
        message += &format!(": {}", said.trim_end_matches('.'));
    }
    message.push('.');
    message.extend(remedy.map(|remedy| format!(" {remedy}")));
    ModelError::new(fault.cause, message)
}

/// What the user can do about a fault. `None` if withy itself refused the call, since that text already says what to do.
fn remedy(fault: &Fault, Endpoint { provider, key_env, .. }: &Endpoint) -> Option<String> {
    Some(match fault.cause {
        Cause::Paused | Cause::Setup => return None,
        Cause::BadRequest | Cause::BadKey if fault.text.contains("workspace-id") => {
            format!("Name it in ANTHROPIC_CUSTOM_HEADERS, or in providers.{provider}.headers.")
        }
        Cause::BadKey if key_env.is_empty() => {
            format!(
                "The server requires an API key: set providers.{provider}.key_env to the variable that holds it."
            )
        }
        Cause::BadKey => format!("Check that {key_env} holds a valid key that may use this model."),
        Cause::Quota if key_env.is_empty() => "Add credit or raise the spending limit.".into(),
        Cause::Quota => {
            format!("Add credit or raise the spending limit of the account behind {key_env}.")
        }
        Cause::Overflow => {
            "Set `limits.context_tokens` to the model's context window, or shorten the task.".into()
        }
        Cause::Passing => {
            "Check that the provider is up and can be reached, then try again.".into()
        }
        Cause::Blocked => withy_run::Pause::SAFETY_STOP.into(),
        Cause::UnknownModel => "Check the model's name.".into(),
        Cause::BadRequest if !fault.is_missing_route() => {
            "Check the model's name, and that it can call tools.".into()
        }
        Cause::BadRequest | Cause::BadReply | Cause::ScriptEnded => {
            "Check that the base URL is that of the provider's API.".into()
        }
    })
}
