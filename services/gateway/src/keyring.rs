//! The keys and addresses of a team's gateway. No key goes anywhere that the gateway's own config does not name.

use std::collections::BTreeMap;

use withy_model::{Endpoint, SUBSCRIPTION_TOKEN};
use withy_proto::v1;
use withy_run::{Provider, Search};

const SUBSCRIPTION_PREFIX: &str = "sk-ant-oat";
const NO_SUBSCRIPTION: &str = "the server's gateway has a Claude subscription's token, which may not be shared: give it an API key";

/// It holds keys, and so has no `Debug`.
pub struct Keyring {
    pub providers: BTreeMap<String, Provider>,
    pub search: Option<Search>,
    /// The gateway's environment.
    pub variables: BTreeMap<String, String>,
}

impl Keyring {
    /// Puts this gateway's own providers, search engine and network in a pass. Returns the providers that it lacks, with reasons.
    pub(crate) fn fill(&self, pass: &mut v1::Pass) -> BTreeMap<String, String> {
        let variable = |name: &str| self.variables.get(name).cloned();
        pass.network = withy_model::network(variable);
        pass.search =
            pass.search.as_ref().and(self.search.as_ref()).map(|it| it.upstream(variable));
        let mut lacking = BTreeMap::new();
        pass.providers.retain(|name, upstream| {
            let own = self.providers.get(name).cloned().unwrap_or_default();
            match Endpoint::resolve(name, &own, variable) {
                Ok(endpoint)
                    if endpoint.key_env == SUBSCRIPTION_TOKEN
                        || endpoint
                            .key
                            .as_ref()
                            .is_some_and(|key| key.starts_with(SUBSCRIPTION_PREFIX)) =>
                {
                    lacking.insert(name.clone(), NO_SUBSCRIPTION.to_owned());
                }
                Ok(endpoint) => {
                    let v1::Upstream { concurrency, retries, timeout_ms, .. } = *upstream;
                    *upstream = v1::Upstream {
                        concurrency,
                        retries,
                        timeout_ms,
                        environment: self.variables.clone(),
                        ..endpoint.upstream()
                    };
                }
                Err(error) => {
                    lacking.insert(name.clone(), format!("on the server's gateway, {error}"));
                }
            }
            !lacking.contains_key(name)
        });
        lacking
    }
}
