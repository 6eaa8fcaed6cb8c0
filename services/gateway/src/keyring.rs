//! The keys and addresses of a team's gateway. No key goes anywhere that the gateway's own config does not name.

use std::collections::BTreeMap;

use withy_model::{Custom, Endpoint};
use withy_proto::v1;
use withy_run::{Provider, Search};

/// It holds keys, and so has no `Debug`.
pub struct Keyring {
    pub providers: BTreeMap<String, Provider>,
    pub search: Option<Search>,
    /// The gateway's environment.
    pub variables: BTreeMap<String, String>,
}

impl Keyring {
    /// Puts this gateway's own providers, search engine and network in a pass. Gives those providers that it lacks, each with why.
    pub(crate) fn fill(&self, pass: &mut v1::Pass) -> BTreeMap<String, String> {
        let variable = |name: &str| self.variables.get(name).cloned();
        pass.network = withy_model::network(variable);
        pass.search =
            pass.search.as_ref().and(self.search.as_ref()).map(|it| it.upstream(variable));
        let mut lacking = BTreeMap::new();
        pass.providers.retain(|name, upstream| {
            let own = self.providers.get(name).cloned().unwrap_or_default();
            let custom = Custom {
                api: own.api.as_deref(),
                base_url: own.base_url.as_deref(),
                key_env: own.key_env.as_deref(),
            };
            match Endpoint::resolve(name, custom, variable) {
                Ok(Endpoint { base_url, key, key_env, .. }) => {
                    upstream.base_url = base_url;
                    upstream.key = key;
                    upstream.key_env = key_env;
                }
                Err(error) => {
                    drop(lacking.insert(name.clone(), format!("on the server's gateway, {error}")))
                }
            }
            !lacking.contains_key(name)
        });
        lacking
    }
}
