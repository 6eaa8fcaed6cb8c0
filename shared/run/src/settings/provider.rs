//! The providers that a user adds or changes, and the models to fall back on.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::error::{PlanError, quote};
use crate::model::{AGENT, SCRIPT, has_only_name_characters};
use crate::{ModelName, limits};

pub const CONCURRENCY: RangeInclusive<u64> = 1..=1000;
pub const RETRIES: RangeInclusive<u64> = 0..=20;
pub const APIS: [&str; 4] = ["anthropic", "openai-responses", "openai-chat", VERTEX];
/// Anthropic's format, as Google serves it.
pub const VERTEX: &str = "vertex";
pub const ANTHROPIC_KEY: &str = "ANTHROPIC_API_KEY";
/// Unlike Anthropic's key, this one is sent as a bearer token.
pub const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
/// A Claude subscription's long-lived token, which is for Claude Code alone.
pub const SUBSCRIPTION_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
pub const OPENAI_KEY: &str = "OPENAI_API_KEY";
pub const OPENROUTER_KEY: &str = "OPENROUTER_API_KEY";

/// It is sent as a bearer token too.
pub const BEDROCK_TOKEN: &str = "AWS_BEARER_TOKEN_BEDROCK";
/// Lines of `NAME: VALUE`.
pub const ANTHROPIC_HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
pub const OPENAI_HEADERS: [(&str, &str); 2] =
    [("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")];
/// Every variable that a built-in provider reads a key from.
pub(crate) const KEY_VARIABLES: &[&str] =
    &[ANTHROPIC_KEY, ANTHROPIC_TOKEN, SUBSCRIPTION_TOKEN, OPENAI_KEY, OPENROUTER_KEY];
const MAX_NAME_BYTES: usize = 64;
const MAX_URL_BYTES: usize = 2048;
const MAX_FALLBACKS: usize = 10;
/// A word this long is taken for the random part of a key. Words in variable names are shorter.
const SECRET_WORD_BYTES: usize = 20;

/// Settings for one provider. Unset fields keep their built-in values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provider {
    /// One of [`APIS`].
    pub api: Option<String>,
    /// Where its API is.
    pub base_url: Option<String>,
    /// The name of the variable that holds its key.
    pub key_env: Option<String>,
    /// How many calls it gets at once.
    pub concurrency: Option<u32>,
    /// How many times a call is retried after a transient failure.
    pub retries: Option<u32>,
    /// Sent with each call. `${NAME}` stands for a variable.
    pub headers: BTreeMap<String, String>,
    /// A shell command that prints its key.
    pub key_command: Option<String>,
    /// How long a reply may take to begin.
    pub timeout: Option<Duration>,
}

impl Provider {
    /// The variables that its key and its headers come from.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.key_env
            .as_deref()
            .into_iter()
            .chain(self.headers.values().flat_map(|value| variables_in(value)))
    }
}

pub fn variables_in(value: &str) -> impl Iterator<Item = &str> {
    value.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

/// The error does not repeat the value, which may be a secret.
pub fn header(name: &str, value: &str) -> Result<(String, String), PlanError> {
    let name = name.trim().to_ascii_lowercase();
    let is_name = !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if !is_name
        || ["host", "content-length", "transfer-encoding", "accept-encoding"].contains(&&*name)
    {
        return Err(PlanError::new(
            "one of the headers has a name that can't be set",
            "write it like `\"x-team\" = \"payments\"`",
        ));
    }
    if !value.trim().bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Err(PlanError::new(
            format!("the header `{name}` has a line break, or a character beyond ASCII"),
            "remove it",
        ));
    }
    Ok((name, value.trim().to_owned()))
}

pub fn timeout(milliseconds: u64) -> Result<Duration, PlanError> {
    match milliseconds {
        1000..=3_600_000 => Ok(Duration::from_millis(milliseconds)),
        _ => Err(PlanError::new("a provider's `timeout` is out of range", "give 1s to 1h")),
    }
}

/// Checks a provider's name. It becomes a segment of the gateway's URLs, so it must not need escaping.
pub fn name(text: &str) -> Result<String, PlanError> {
    if text == SCRIPT || text == AGENT {
        return Err(PlanError::new(
            format!("the provider name `{text}` is reserved for withy's own use"),
            "choose another name",
        ));
    }
    let is_word = has_only_name_characters(text);
    if !is_word || !(1..=MAX_NAME_BYTES).contains(&text.len()) {
        return Err(PlanError::new(
            format!("{} cannot be the name of a provider", quote(text)),
            "use 1 to 64 letters, digits, `-` and `_`",
        ));
    }
    Ok(text.to_owned())
}

pub fn api(text: &str) -> Result<String, PlanError> {
    if APIS.contains(&text) {
        return Ok(text.to_owned());
    }
    Err(PlanError::new(
        format!("there is no `api` called {}", quote(text)),
        "use \"anthropic\", \"openai-responses\" or \"openai-chat\", which most other servers support",
    ))
}

/// The error does not repeat the address, which may hold a password.
pub fn base_url(text: &str) -> Result<String, PlanError> {
    let is_http = text.split_once("://").is_some_and(|(scheme, rest)| {
        matches!(scheme.to_ascii_lowercase().as_str(), "http" | "https") && !rest.is_empty()
    });
    let is_plain = !text.contains(|c: char| c.is_whitespace() || c.is_control());
    if is_http && is_plain && text.len() <= MAX_URL_BYTES {
        return Ok(text.to_owned());
    }
    Err(PlanError::new(
        "`base_url` is not an http:// or https:// address",
        "write it like \"http://127.0.0.1:8080/v1\"",
    ))
}

/// The error does not repeat the text, which may be the key itself.
pub fn key_env(text: &str) -> Result<String, PlanError> {
    let is_name = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_secret = |word: &str| {
        word.len() >= SECRET_WORD_BYTES && !word.bytes().all(|byte| byte.is_ascii_uppercase())
    };
    if is_name && text.len() <= 2 * MAX_NAME_BYTES && !text.split('_').any(is_secret) {
        return Ok(text.to_owned());
    }
    Err(PlanError::new(
        "`key_env` must be the name of an environment variable, and not the key itself",
        "put the key in a variable, and name that: `key_env = \"MY_PROVIDER_KEY\"`",
    ))
}

pub fn concurrency(number: u64) -> Result<u32, PlanError> {
    limits::within("concurrency", number, &CONCURRENCY)
}

pub fn retries(number: u64) -> Result<u32, PlanError> {
    limits::within("retries", number, &RETRIES)
}

pub fn fallback(name: &str) -> Result<ModelName, PlanError> {
    let model = ModelName::typed(name)?;
    if model.is_script() {
        return Err(PlanError::new(
            "a script cannot be a fallback, since it cannot continue from another model's turns",
            "name a real model, as PROVIDER/ID",
        ));
    }
    Ok(model)
}

pub fn fallback_count(count: usize) -> Result<(), PlanError> {
    if count > MAX_FALLBACKS {
        return Err(PlanError::new(
            format!("`fallback` names {count} models, and the limit is {MAX_FALLBACKS}"),
            "name fewer",
        ));
    }
    Ok(())
}
