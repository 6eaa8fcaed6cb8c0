//! The proxy that a user's variables choose for a request.

use std::net::IpAddr;

/// Every variable that [`Proxy::chosen`] reads.
pub const PROXY_VARIABLES: [&str; 8] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
];

/// Its address may hold a password, so there is no `Debug`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Proxy {
    pub address: String,
    /// The hosts that bypass the proxy, as `NO_PROXY` lists them. The HTTP libraries do the matching.
    pub exceptions: String,
}

impl Proxy {
    /// The proxy for a request, if any. Upper-case variables win over lower-case, and this machine is always reached directly.
    pub fn chosen(scheme: &str, host: &str, env: impl Fn(&str) -> Option<String>) -> Option<Proxy> {
        let variable = |name: &str| {
            let values = [env(name), env(&name.to_lowercase())].into_iter().flatten();
            values.map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
        };
        let exceptions = variable("NO_PROXY").unwrap_or_default();
        // Handle `*` here: the libraries match it against every name, but not against IP addresses.
        if exceptions == "*" || is_this_machine(host) {
            return None;
        }
        let own = if scheme == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
        Some(Proxy { address: variable(own).or_else(|| variable("ALL_PROXY"))?, exceptions })
    }
}

/// Local servers are often named by the address that they listen on, or under `.localhost`.
fn is_this_machine(host: &str) -> bool {
    let host = host.trim_matches(['[', ']', '.']);
    crate::is_loopback(host)
        || host.ends_with(".localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_unspecified())
}
