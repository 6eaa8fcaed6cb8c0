//! Puts a fault into words for the user. This is the only way by which a server's error text leaves the crate.

use std::time::Duration;

use crate::endpoint::parse_url;
use crate::error::excerpt;
use crate::wire::Fault;
use crate::{Cause, Endpoint, ModelError};

const MAX_QUOTE_CHARS: usize = 400;
const MAX_NAME_CHARS: usize = 120;
/// Anything shorter is a placeholder for a server that checks no key, and removing it would garble the text.
const SHORTEST_KEY: usize = 4;

pub(super) fn explain(fault: &Fault, endpoint: &Endpoint, model: &str) -> ModelError {
    // The key goes before the text is cut, or its first half could stay.
    let quote = |text: &str, max_chars| match endpoint
        .key
        .as_deref()
        .filter(|key| key.len() >= SHORTEST_KEY)
    {
        Some(key) => excerpt(&text.replace(key, "[key]"), max_chars),
        None => excerpt(text, max_chars),
    };
    let mut message = quote(&format!("{}/{model}", endpoint.provider), MAX_NAME_CHARS);
    if let Ok(url) = parse_url(&endpoint.base_url) {
        let address = url.origin().ascii_serialization() + url.path().trim_end_matches('/');
        message += &format!(" at {}", quote(&address, MAX_NAME_CHARS));
    }
    message += " failed";
    if let Some(status) = fault.status {
        message += &format!(" with HTTP {status}");
    }
    let said = quote(&fault.text, MAX_QUOTE_CHARS);
    if !said.is_empty() {
        message += &format!(": {}", said.trim_end_matches('.'));
    }
    ModelError::new(fault.cause, format!("{message}. {}", remedy(fault, endpoint)))
}

fn remedy(fault: &Fault, endpoint: &Endpoint) -> String {
    let key_env = &endpoint.key_env;
    match (fault.cause, fault.retry_after.filter(|wait| wait.as_secs() > 0)) {
        (Cause::BadKey, _) if endpoint.key.is_none() => {
            format!("The server wants a key: set {key_env}.")
        }
        (Cause::BadKey, _) => {
            format!("Check that {key_env} holds a valid key that may use this model.")
        }
        (Cause::Quota, _) => {
            format!("Add credit or raise the spending limit of the account behind {key_env}.")
        }
        (Cause::Overflow, _) => {
            "The history is too long for this model: split the task, or use another model.".into()
        }
        (Cause::Passing, Some(wait)) => {
            format!(
                "Try again in {}, as it asks.",
                humantime::format_duration(Duration::from_secs(wait.as_secs()))
            )
        }
        (Cause::Passing, None) => {
            "Check that the provider is up and can be reached, then try again.".into()
        }
        (Cause::UnknownModel, _) => "Check the model's name.".into(),
        (Cause::Setup, _) => {
            "Check the base URL, the key and this machine's CA certificates.".into()
        }
        (Cause::BadRequest, _) if !fault.is_missing_route() => {
            "Check the model's name, and that it can call tools.".into()
        }
        (Cause::BadRequest | Cause::BadReply | Cause::ScriptEnded, _) => {
            "Check that the base URL is that of the provider's API.".into()
        }
    }
}
