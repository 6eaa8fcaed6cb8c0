//! A provider's address, key and headers.

mod headers;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use withy_proto::v1;
use withy_run::settings::provider::{
    ANTHROPIC_KEY, ANTHROPIC_TOKEN, BEDROCK_TOKEN, OPENAI_KEY, OPENROUTER_KEY, Provider,
    SUBSCRIPTION_TOKEN, VERTEX,
};

use crate::error::excerpt;

const OLLAMA_HOST: &str = "OLLAMA_HOST";
const MAX_NAME_CHARS: usize = 64;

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
    /// The variable that the key came from, or should be put in. It is empty if none is named.
    pub key_env: String,
    /// A shell command that prints the key, in place of `key`.
    pub key_command: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// Whether the model goes in the address, and the API's version in the body.
    pub is_vertex: bool,
}

/// Why a provider cannot be used. No variant holds a variable's value, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EndpointError {
    #[error(
        "there is no model provider `{provider}`: use anthropic, openai, openrouter, ollama or script, \
         or give its api and base_url under [providers.{provider}]"
    )]
    UnknownProvider { provider: String },
    #[error(
        "[providers.{provider}] has no {missing}: a custom provider needs both api and base_url"
    )]
    Incomplete { provider: String, missing: &'static str },
    #[error("there is no api `{api}`: use anthropic, openai-responses, openai-chat or openai")]
    UnknownApi { api: String },
    #[error("{key_env} is not set: set it to your key for this model's provider")]
    NoKey { key_env: String },
    /// `url_env` is the variable or the setting that holds the address.
    #[error("{url_env} is not a usable address: {reason}")]
    BadUrl { url_env: String, reason: &'static str },
    #[error(
        "{key_env} contains characters that are not valid in an API key: set it to the key alone, on one line"
    )]
    BadKey { key_env: String },
    #[error("{variable} is not set, and a header of the provider needs it")]
    NoHeader { variable: String },
    #[error("{place} can't be sent: a header must be a name, a colon and one line of ASCII")]
    BadHeader { place: String },
}

struct BuiltIn {
    provider: &'static str,
    api: Api,
    base_url: &'static str,
    url_env: Option<&'static str>,
    /// The first of these that is set is used.
    key_envs: &'static [&'static str],
    default_model: Option<&'static str>,
}

const BUILT_IN: [BuiltIn; 4] = [
    BuiltIn {
        provider: "anthropic",
        api: Api::Anthropic,
        base_url: "https://api.anthropic.com",
        url_env: Some("ANTHROPIC_BASE_URL"),
        key_envs: &[ANTHROPIC_KEY, ANTHROPIC_TOKEN],
        default_model: Some("claude-sonnet-5-6"),
    },
    BuiltIn {
        provider: "openai",
        api: Api::OpenAi,
        base_url: "https://api.openai.com/v1",
        url_env: Some("OPENAI_BASE_URL"),
        key_envs: &[OPENAI_KEY],
        default_model: Some("gpt-6.2-sol"),
    },
    BuiltIn {
        provider: "openrouter",
        api: Api::OpenAiChat,
        base_url: "https://openrouter.ai/api/v1",
        url_env: None,
        key_envs: &[OPENROUTER_KEY],
        default_model: None,
    },
    BuiltIn {
        provider: "ollama",
        api: Api::OpenAiChat,
        base_url: "http://127.0.0.1:11434/v1",
        url_env: Some(OLLAMA_HOST),
        key_envs: &[],
        default_model: None,
    },
];

/// Those variables of `env` that say how to reach a provider: its proxies and certificates.
pub fn network(env: impl Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
    let names = withy_system::PROXY_VARIABLES.into_iter().chain(["SSL_CERT_FILE", "SSL_CERT_DIR"]);
    names.filter_map(|name| Some((name.to_owned(), env(name)?))).collect()
}

/// The model to use when none is named: that of the first provider whose key is set.
pub fn default_model(env: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut usable = BUILT_IN.iter().filter(|known| known.key(&env).is_some());
    usable.find_map(|known| Some(format!("{}/{}", known.provider, known.default_model?)))
}

impl Api {
    /// The word for it in config.
    pub fn name(self) -> &'static str {
        match self {
            Api::Anthropic => "anthropic",
            Api::OpenAiResponses => "openai-responses",
            Api::OpenAiChat => "openai-chat",
            Api::OpenAi => "openai",
        }
    }
}

impl FromStr for Api {
    type Err = EndpointError;

    fn from_str(name: &str) -> Result<Api, EndpointError> {
        let all = [Api::Anthropic, Api::OpenAiResponses, Api::OpenAiChat, Api::OpenAi];
        let api = all.into_iter().find(|api| api.name() == name);
        api.ok_or_else(|| EndpointError::UnknownApi { api: excerpt(name, MAX_NAME_CHARS) })
    }
}

impl Endpoint {
    /// A provider's endpoint, from the user's settings, then `env`, then the built-in defaults.
    pub fn resolve(
        provider: &str,
        custom: &Provider,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Endpoint, EndpointError> {
        let known = BUILT_IN.iter().find(|known| known.provider == provider);
        let name = excerpt(provider, MAX_NAME_CHARS);
        let lacks = |missing| match *custom != Provider::default() {
            true => EndpointError::Incomplete { provider: name.clone(), missing },
            false => EndpointError::UnknownProvider { provider: name.clone() },
        };
        let is_vertex = custom.api.as_deref() == Some(VERTEX);
        let api = if is_vertex {
            Some(Api::Anthropic)
        } else {
            custom.api.as_deref().map(str::parse).transpose()?
        };
        let api = api.or(known.map(|known| known.api));
        let api = api.ok_or_else(|| lacks("api"))?;
        let (url_env, base_url) = match (&custom.base_url, known) {
            (Some(url), _) => (format!("providers.{name}.base_url"), url.trim().to_owned()),
            (None, Some(known)) => (known.url_env.unwrap_or_default().into(), known.base_url(&env)),
            (None, None) => return Err(lacks("base_url")),
        };
        let url =
            parse_url(&base_url).map_err(|reason| EndpointError::BadUrl { url_env, reason })?;

        let (key_env, key, needs_key) = match (custom.key_env.as_deref(), known) {
            _ if custom.key_command.is_some() => ("", None, false),
            (Some(key_env), _) => (key_env, variable(&env, key_env), true),
            (None, Some(known @ BuiltIn { key_envs: [usual, ..], .. })) => {
                let (key_env, key) = known.key(&env).unzip();
                // A server on loopback only stands in for the provider, and seldom checks a key.
                (key_env.unwrap_or(usual), key, !is_loopback(&url))
            }
            (None, _) => ("", None, false),
        };
        let key_env = key_env.to_owned();
        match &key {
            None if needs_key => Err(EndpointError::NoKey { key_env }),
            Some(key) if !key.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                Err(EndpointError::BadKey { key_env })
            }
            _ => Ok(Endpoint {
                provider: provider.to_owned(),
                api,
                base_url,
                key,
                key_env,
                key_command: custom.key_command.clone(),
                headers: headers::of(provider, custom, &env)?,
                is_vertex,
            }),
        }
    }

    /// Like [`Endpoint::resolve`], but falls back to a subscription token if there is no key, which Claude Code can use.
    pub fn for_claude_code(
        provider: &str,
        custom: &Provider,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Endpoint, EndpointError> {
        let usual = Endpoint::resolve(provider, custom, &env);
        let has_key = usual
            .as_ref()
            .is_ok_and(|endpoint| endpoint.key.is_some() || endpoint.key_command.is_some());
        if has_key || provider != "anthropic" || variable(&env, SUBSCRIPTION_TOKEN).is_none() {
            return usual;
        }
        Endpoint::resolve(
            provider,
            &Provider { key_env: Some(SUBSCRIPTION_TOKEN.to_owned()), ..custom.clone() },
            env,
        )
    }

    /// The endpoint at which a job reaches a provider through the gateway. The job's token is the key: `key_env` is only for
    /// errors.
    pub fn through_gateway(
        gateway_url: &str,
        token: &str,
        provider: &str,
        api: Api,
        key_env: &str,
    ) -> Endpoint {
        let version = if api == Api::Anthropic { "" } else { "/v1" };
        Endpoint {
            provider: provider.to_owned(),
            api,
            base_url: format!("{}/{provider}{version}", gateway_url.trim_end_matches('/')),
            key: Some(token.to_owned()),
            key_env: key_env.to_owned(),
            key_command: None,
            headers: BTreeMap::new(),
            is_vertex: false,
        }
    }

    /// The user's headers, and the one that carries the key.
    pub fn header_map(&self) -> Result<HeaderMap, EndpointError> {
        let is_bearer = self.api != Api::Anthropic
            || self.is_vertex
            || self.key_command.is_some()
            || [ANTHROPIC_TOKEN, SUBSCRIPTION_TOKEN, BEDROCK_TOKEN]
                .contains(&self.key_env.as_str());
        let of_key = self.key.as_ref().map(|key| match is_bearer {
            true => ("authorization".to_owned(), format!("Bearer {key}")),
            false => ("x-api-key".to_owned(), key.clone()),
        });
        let mut map = HeaderMap::new();
        for (name, value) in of_key.into_iter().chain(self.headers.clone()) {
            let bad = || EndpointError::BadHeader { place: format!("the header `{name}`") };
            let mut value = HeaderValue::try_from(value).map_err(|_| bad())?;
            value.set_sensitive(true);
            map.insert(HeaderName::try_from(&name).map_err(|_| bad())?, value);
        }
        Ok(map)
    }

    /// The endpoint as the proto message that the gateway is sent.
    pub fn upstream(&self) -> v1::Upstream {
        let Self { provider: _, api, base_url, key, key_env, key_command, headers, is_vertex } =
            self.clone();
        v1::Upstream {
            api: api.name().to_owned(),
            base_url,
            key,
            key_env,
            key_command,
            headers,
            is_vertex,
            ..Default::default()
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
            .finish_non_exhaustive()
    }
}

impl BuiltIn {
    fn base_url(&self, env: &impl Fn(&str) -> Option<String>) -> String {
        match self.url_env.and_then(|name| variable(env, name)) {
            Some(host) if self.url_env == Some(OLLAMA_HOST) => ollama_url(&host),
            Some(url) => url,
            None => self.base_url.to_owned(),
        }
    }

    fn key(&self, env: &impl Fn(&str) -> Option<String>) -> Option<(&'static str, String)> {
        self.key_envs.iter().find_map(|name| Some((*name, variable(env, name)?)))
    }
}

/// Ollama's variable also tells its server where to listen, so any part of the address may be left out.
fn ollama_url(value: &str) -> String {
    let (scheme, rest, port) = match value.split_once("://") {
        Some((scheme, rest)) => (scheme, rest, ""),
        None => ("http", value, ":11434"),
    };
    let (address, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (host, port) = match address.rfind(':').filter(|_| !address.ends_with(']')) {
        Some(colon) => address.split_at(colon),
        None => (address, port),
    };
    let host = if matches!(host, "" | "0.0.0.0" | "[::]") { "127.0.0.1" } else { host };
    format!("{scheme}://{host}{port}{}/v1", path.trim_end_matches('/').trim_end_matches("/v1"))
}

/// A variable, trimmed, or `None` if empty. CI sets a missing secret to empty, and a pasted one often ends in a newline.
fn variable(env: &impl Fn(&str) -> Option<String>, name: &str) -> Option<String> {
    env(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("it must be a URL that starts with http:// or https://")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("it must not hold a user name or a password");
    }
    Ok(url)
}

/// Whether `url` names this machine.
fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(withy_system::is_loopback)
}
