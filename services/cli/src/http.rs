//! HTTP to hosts other than model providers: forges and webhooks.

/// A client that uses the user's proxies and certificates, and follows no redirect.
pub fn client(url: &str) -> Result<reqwest::Client, String> {
    let builder =
        withy_gateway::client_to(url, &withy_model::network(withy_checkout::models::variable));
    builder?.build().map_err(withy_model::failure_of)
}
