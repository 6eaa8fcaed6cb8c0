use std::net::SocketAddr;

use url::Url;
use withy_dashboard::Dashboard;

use super::listen;
use crate::client;
use crate::error::{Error, Result};
use crate::follow::listen_for_signals;

/// Serve a team's dashboard; it has no token, and each visitor signs in with their own
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where browsers reach it
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7422")]
    listen: SocketAddr,
    /// Its address behind a proxy that adds TLS; without one, it answers only to localhost
    #[arg(long, env = "WITHY_DASHBOARD_URL")]
    url: Option<Url>,
}

const EXAMPLES: &str = "\
Example:
  withy serve dashboard --server http://127.0.0.1:7420";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let server = client::with_token(|| Ok(String::new()))?;
        let mut signals = listen_for_signals()?;
        let dashboard =
            Dashboard::of_server(server, self.url.map(|url| url.origin().ascii_serialization()));
        tokio::select! {
            served = dashboard.serve(listen(self.listen).await?) => served.map_err(Error::new)?,
            () = signals.next() => {}
        }
        Ok(())
    }
}
