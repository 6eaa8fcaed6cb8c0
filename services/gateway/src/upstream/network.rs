//! HTTP clients that follow a user's proxy and certificate variables.
//!
//! The gateway's own variables are never used, since it may have been started by a different client than the run's.

use std::collections::{BTreeMap, HashMap};

use reqwest::{Client, ClientBuilder, NoProxy, Proxy, Url};
use tokio::sync::Mutex;
use withy_model::{Roots, client_builder, failure_of};

const MAX_CLIENTS: usize = 64;

/// One client, with its open connections, for each distinct setting.
#[derive(Default)]
pub(crate) struct Clients(Mutex<HashMap<Setting, Client>>);

/// The proxy and root certificates for one provider. A proxy's address may hold a password, so there is no `Debug`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Setting {
    proxy: Option<withy_system::Proxy>,
    /// Unset if nothing on the way speaks TLS. Loading roots is slow, and fails on a machine that has none.
    roots: Option<Roots>,
}

/// A builder for a client that reaches `url` as the gateway would, with these variables. It blocks.
pub fn client_to(url: &str, network: &BTreeMap<String, String>) -> Result<ClientBuilder, String> {
    Setting::of(&Url::parse(url).map_err(|error| error.to_string())?, network).builder()
}

impl Clients {
    pub async fn to(
        &self,
        url: &Url,
        network: &BTreeMap<String, String>,
    ) -> Result<Client, String> {
        let setting = Setting::of(url, network);
        let mut clients = self.0.lock().await;
        if let Some(client) = clients.get(&setting) {
            return Ok(client.clone());
        }
        let wanted = setting.clone();
        let building = tokio::task::spawn_blocking(move || wanted.client());
        let client = building.await.map_err(|error| error.to_string())??;
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(setting, client.clone());
        Ok(client)
    }
}

impl Setting {
    fn of(url: &Url, network: &BTreeMap<String, String>) -> Setting {
        let variable = |name: &str| {
            network.get(name).map(|value| value.trim().to_owned()).filter(|it| !it.is_empty())
        };
        let host = url.host_str().unwrap_or_default();
        let proxy = withy_system::Proxy::chosen(url.scheme(), host, variable);
        let needs_tls = url.scheme() == "https"
            || proxy.as_ref().is_some_and(|proxy| proxy.address.starts_with("https://"));
        Setting { proxy, roots: needs_tls.then(|| Roots::named_by(variable)) }
    }

    fn client(&self) -> Result<Client, String> {
        let built = self.builder()?.build();
        built.map_err(|error| format!("HTTPS could not be set up: {}", failure_of(error)))
    }

    fn builder(&self) -> Result<ClientBuilder, String> {
        let mut builder = client_builder();
        if let Some(withy_system::Proxy { address, exceptions }) = &self.proxy {
            let proxy = Proxy::all(address).map_err(
                |_| "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not a usable address",
            )?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(exceptions)));
        }
        Ok(match &self.roots {
            None => builder.tls_certs_only([]),
            Some(roots) => roots.trust(builder)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setting(url: &str, variables: &[(&str, &str)]) -> Setting {
        let network = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        Setting::of(&url.parse().unwrap(), &network.collect())
    }

    #[test]
    fn the_scheme_picks_the_proxy_and_roots_are_wanted_only_for_tls() {
        let both = [("HTTPS_PROXY", ""), ("https_proxy", "http://s"), ("ALL_PROXY", "https://a")];
        for (url, variables, proxy, needs_roots) in [
            ("https://p.test", &both[..], Some("http://s"), true),
            ("http://p.test", &both, Some("https://a"), true),
            ("http://localhost", &both, None, false),
            ("http://p.test", &[("http_proxy", "http://h")], Some("http://h"), false),
            ("http://p.test", &[("http_proxy", "http://h"), ("no_proxy", "*")], None, false),
        ] {
            let setting = setting(url, variables);
            let address = setting.proxy.map(|proxy| proxy.address);
            assert_eq!((address.as_deref(), setting.roots.is_some()), (proxy, needs_roots));
        }
    }

    #[test]
    fn a_certificate_file_with_no_certificate_is_named() {
        let error = setting("https://p.test", &[("SSL_CERT_FILE", "/dev/null")]).client();
        assert!(error.unwrap_err().contains("SSL_CERT_FILE"));
    }
}
