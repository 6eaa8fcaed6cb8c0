//! The variables that send a program's model calls to the gateway.

use withy_model::{Api, Endpoint, SUBSCRIPTION_TOKEN};

/// A provider that the gateway lets the job call.
#[derive(Clone)]
pub struct Route {
    pub provider: String,
    pub api: Api,
    /// Where the gateway's own key came from.
    pub key_env: String,
}

/// How a job reaches the models: the gateway's address, the job's token and the providers that it may call.
#[derive(Clone)]
pub struct Keys {
    pub gateway_url: String,
    pub token: String,
    /// If two routes have the same API, the later one is used.
    pub routes: Vec<Route>,
}

impl Keys {
    pub(crate) fn variables(&self) -> Vec<(String, String)> {
        let of_route = |route: &Route| {
            let url = self.url(&route.provider, route.api);
            let token = self.token.clone();
            match route.api {
                // Claude Code sends different requests for a subscription, which it recognises by this variable.
                Api::Anthropic if route.key_env == SUBSCRIPTION_TOKEN => {
                    vec![("ANTHROPIC_BASE_URL", url), (SUBSCRIPTION_TOKEN, token)]
                }
                Api::Anthropic => vec![("ANTHROPIC_BASE_URL", url), ("ANTHROPIC_API_KEY", token)],
                _ => vec![
                    ("OPENAI_BASE_URL", url.clone()),
                    ("OPENAI_API_BASE", url),
                    ("OPENAI_API_KEY", token),
                ],
            }
        };
        self.routes
            .iter()
            .flat_map(of_route)
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    pub(crate) fn url(&self, provider: &str, api: Api) -> String {
        Endpoint::through_gateway(&self.gateway_url, &self.token, provider, api, "").base_url
    }
}
