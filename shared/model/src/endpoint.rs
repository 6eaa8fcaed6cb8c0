//! Where a provider is, and which key opens it.

use std::fmt;
use std::net::IpAddr;

use reqwest::Url;

use crate::error::excerpt;

const ANTHROPIC_KEY: &str = "ANTHROPIC_API_KEY";
/// Unlike Anthropic's key, this one is sent as a bearer token.
pub(crate) const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const OPENAI_KEY: &str = "OPENAI_API_KEY";

/// Every variable that a built-in provider reads a key from.
pub const KEY_VARIABLES: &[&str] = &[ANTHROPIC_KEY, ANTHROPIC_TOKEN, OPENAI_KEY];

/// The HTTP API that an endpoint speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Anthropic,
    OpenAiResponses,
    OpenAiChat,
    /// Responses, and Chat Completions where that route is missing.
    OpenAi,
}

/// A provider's address and key. `Debug` hides the key.
#[derive(Clone, PartialEq, Eq)]
pub struct Endpoint {
    pub provider: String,
    pub api: Api,
    pub base_url: String,
    pub key: Option<String>,
    /// The variable that the key came from, or should be put in.
    pub key_env: String,
}

/// Why a provider cannot be used. No variant holds a variable's value, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EndpointError {
    #[error(
        "there is no model provider `{provider}`: name a model as anthropic/ID, openai/ID or script/FILE"
    )]
    UnknownProvider { provider: String },
    #[error("{key_env} is not set: set it to your key for this model's provider")]
    NoKey { key_env: String },
    #[error("{url_env} is not a usable address: {reason}")]
    BadUrl { url_env: String, reason: &'static str },
    #[error("{key_env} holds characters that no key has: set it to the key alone, on one line")]
    BadKey { key_env: String },
}

struct BuiltIn {
    provider: &'static str,
    api: Api,
    base_url: &'static str,
    url_env: &'static str,
    /// The first of these that is set is used.
    key_envs: &'static [&'static str],
    default_model: &'static str,
}

const BUILT_IN: [BuiltIn; 2] = [
    BuiltIn {
        provider: "anthropic",
        api: Api::Anthropic,
        base_url: "https://api.anthropic.com",
        url_env: "ANTHROPIC_BASE_URL",
        key_envs: &[ANTHROPIC_KEY, ANTHROPIC_TOKEN],
        default_model: "claude-sonnet-5-6",
    },
    BuiltIn {
        provider: "openai",
        api: Api::OpenAi,
        base_url: "https://api.openai.com/v1",
        url_env: "OPENAI_BASE_URL",
        key_envs: &[OPENAI_KEY],
        default_model: "gpt-6.2-sol",
    },
];

/// The model to use when none is named: that of the first provider whose key is set.
pub fn default_model(env: impl Fn(&str) -> Option<String>) -> Option<String> {
    let known = BUILT_IN.iter().find(|known| known.key(&env).is_some())?;
    Some(format!("{}/{}", known.provider, known.default_model))
}

impl Endpoint {
    /// The endpoint of `anthropic` or `openai`, as `env` configures it. A server on loopback needs no key.
    pub fn built_in(
        provider: &str,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Endpoint, EndpointError> {
        let known = BUILT_IN.iter().find(|known| known.provider == provider);
        let known = known
            .ok_or_else(|| EndpointError::UnknownProvider { provider: excerpt(provider, 64) })?;
        let base_url = variable(&env, known.url_env).unwrap_or_else(|| known.base_url.to_owned());
        let url = parse_url(&base_url)
            .map_err(|reason| EndpointError::BadUrl { url_env: known.url_env.into(), reason })?;
        let (key_env, key) = known.key(&env).unzip();
        let key_env = key_env.unwrap_or(known.key_envs[0]).to_owned();
        match &key {
            None if !is_loopback(&url) => Err(EndpointError::NoKey { key_env }),
            Some(key) if !key.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                Err(EndpointError::BadKey { key_env })
            }
            _ => Ok(Endpoint {
                provider: provider.to_owned(),
                api: known.api,
                base_url,
                key,
                key_env,
            }),
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("provider", &self.provider)
            .field("api", &self.api)
            .field("base_url", &self.base_url)
            .field("key", &self.key.as_ref().map(|_| "[hidden]"))
            .field("key_env", &self.key_env)
            .finish()
    }
}

impl BuiltIn {
    fn key(&self, env: &impl Fn(&str) -> Option<String>) -> Option<(&'static str, String)> {
        self.key_envs.iter().find_map(|name| Some((*name, variable(env, name)?)))
    }
}

/// CI systems turn a missing secret into an empty variable, and a pasted one often ends in a newline.
fn variable(env: &impl Fn(&str) -> Option<String>, name: &str) -> Option<String> {
    env(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(crate) fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("it must be a URL that starts with http:// or https://")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("it must not hold a user name or a password");
    }
    Ok(url)
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env<'a>(pairs: &'a [(&str, &str)]) -> impl Fn(&str) -> Option<String> + 'a {
        |name| pairs.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned())
    }

    #[test]
    fn empty_variables_are_unset_and_keys_are_trimmed() {
        let set =
            [(ANTHROPIC_KEY, " "), (ANTHROPIC_TOKEN, " secret\r\n"), ("ANTHROPIC_BASE_URL", "")];
        let endpoint = Endpoint::built_in("anthropic", env(&set)).unwrap();
        assert_eq!(endpoint.base_url, "https://api.anthropic.com");
        assert_eq!(
            (endpoint.key.as_deref(), endpoint.key_env.as_str()),
            (Some("secret"), ANTHROPIC_TOKEN)
        );
        assert!(!format!("{endpoint:?}").contains("secret"));
    }

    #[test]
    fn only_a_loopback_server_may_go_without_a_key() {
        let at = |url| Endpoint::built_in("openai", env(&[("OPENAI_BASE_URL", url)]));
        for url in ["http://localhost:8080/v1", "http://127.0.0.2/v1", "https://[::1]:1"] {
            assert_eq!(at(url).unwrap().key, None);
        }
        for url in ["", "http://localhost.example.com", "http://127.0.0.1.example.com"] {
            assert_eq!(at(url), Err(EndpointError::NoKey { key_env: OPENAI_KEY.into() }));
        }
    }

    #[test]
    fn a_bad_setting_is_named_but_not_shown() {
        for (name, value) in [
            ("OPENAI_BASE_URL", "secret:8080"),
            ("OPENAI_BASE_URL", "https://me:secret@example.com"),
            (OPENAI_KEY, "secret\nmore"),
            (OPENAI_KEY, "“secret”"),
        ] {
            let error =
                Endpoint::built_in("openai", env(&[(name, value)])).unwrap_err().to_string();
            assert!(error.contains(name) && !error.contains("secret"), "{error}");
        }
        assert!(matches!(
            Endpoint::built_in("other", env(&[])),
            Err(EndpointError::UnknownProvider { .. })
        ));
    }

    #[test]
    fn the_key_that_is_set_picks_the_default_model() {
        assert_eq!(default_model(env(&[(ANTHROPIC_KEY, "")])), None);
        assert!(default_model(env(&[(OPENAI_KEY, "k")])).unwrap().starts_with("openai/"));
        assert!(
            default_model(env(&[(OPENAI_KEY, "k"), (ANTHROPIC_TOKEN, "k")]))
                .unwrap()
                .starts_with("anthropic/")
        );
    }
}
