use std::net::SocketAddr;

use url::Url;
use withy_dashboard::{Dashboard, Oidc};

use super::listen;
use crate::client;
use crate::error::{Error, Result};
use crate::follow::listen_for_signals;

/// Serve a team's dashboard; each visitor signs in with their own token, or with your identity provider
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7422")]
    listen: SocketAddr,
    /// The public URL, behind a TLS proxy; without it, only localhost is served
    #[arg(long, env = "WITHY_DASHBOARD_URL")]
    url: Option<Url>,
    /// Your OpenID Connect provider's URL; also set WITHY_OIDC_CLIENT_SECRET, and a dashboard token in WITHY_TOKEN
    #[arg(long, env = "WITHY_OIDC_ISSUER", value_name = "URL", requires_all = ["oidc_client_id", "oidc_allow"])]
    oidc_issuer: Option<Url>,
    /// The dashboard's OpenID Connect client id
    #[arg(long, env = "WITHY_OIDC_CLIENT_ID", value_name = "ID")]
    oidc_client_id: Option<String>,
    /// Who may sign in: a comma-separated list of email addresses, @DOMAIN or group:NAME
    #[arg(long, env = "WITHY_OIDC_ALLOW", value_name = "WHO", value_delimiter = ',')]
    oidc_allow: Vec<String>,
    /// The monthly spending limit of each new user, in US dollars
    #[arg(long, env = "WITHY_OIDC_MONTHLY_USD", value_name = "DOLLARS", value_parser = withy_run::Budget::parse_usd)]
    oidc_monthly_usd: Option<f64>,
}

const SECRET_VARIABLE: &str = "WITHY_OIDC_CLIENT_SECRET";

const EXAMPLES: &str = "\
Example:
  withy serve dashboard --server http://127.0.0.1:7420";

impl Args {
    fn oidc(&self, issuer: &Url) -> Result<Oidc> {
        if issuer.scheme() != "https" && !issuer.host_str().is_some_and(withy_system::is_loopback) {
            return Err(Error::new(
                "an http:// identity provider is unsafe: anyone who intercepts the traffic could sign in as any user",
            )
            .hint("give its https:// address"));
        }
        let secret = std::env::var(SECRET_VARIABLE).map_err(|_| {
            Error::new(format!("{SECRET_VARIABLE} is not set"))
                .hint("set it to the dashboard's client secret from the identity provider")
        })?;
        Ok(Oidc {
            issuer: issuer.as_str().trim_end_matches('/').to_owned(),
            client_id: self.oidc_client_id.clone().unwrap_or_default(),
            client_secret: secret.trim().to_owned(),
            allowed: self.oidc_allow.iter().map(|it| it.trim().to_owned()).collect(),
            monthly_usd: self.oidc_monthly_usd,
            http: crate::http::client(issuer.as_str()).map_err(Error::new)?,
            server: client::remote()?,
            waiting: Default::default(),
        })
    }

    pub async fn execute(self) -> Result<()> {
        let server = client::with_token(|| Ok(String::new()))?;
        let mut signals = listen_for_signals()?;
        let oidc = self.oidc_issuer.as_ref().map(|issuer| self.oidc(issuer)).transpose()?;
        let dashboard = Dashboard::of_server(
            server,
            self.url.map(|url| url.origin().ascii_serialization()),
            oidc,
        );
        tokio::select! {
            served = dashboard.serve(listen(self.listen).await?) => served.map_err(Error::new)?,
            () = signals.next() => {}
        }
        Ok(())
    }
}
