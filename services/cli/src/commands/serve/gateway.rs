use std::net::SocketAddr;
use std::path::PathBuf;

use withy_gateway::Keyring;

use super::{CONFIG_VARIABLE, folder, listen};
use crate::client;
use crate::error::{Error, Result};
use crate::follow::listen_for_signals;

/// Hold a team's provider keys, and proxy its workers' outbound traffic; needs a gateway token
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The address to listen on for workers
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7421")]
    listen: SocketAddr,
    /// The folder with the server's config.toml, for its [providers]
    #[arg(long, env = CONFIG_VARIABLE, value_name = "FOLDER", value_parser = folder)]
    config: Option<PathBuf>,
}

const EXAMPLES: &str = "\
Example, with ANTHROPIC_API_KEY and WITHY_TOKEN set:
  withy serve gateway --server http://127.0.0.1:7420";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let coordinator = client::remote()?.link();
        let mut signals = listen_for_signals()?;
        let files = Vec::from_iter(self.config.map(|folder| folder.join("config.toml")));
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let settings = withy_config::load_ceiling(&files)?.settings;
        let keyring = Keyring {
            providers: settings.providers,
            search: settings.tools.search,
            variables: std::env::vars_os().filter_map(text).collect(),
        };
        let listener = listen(self.listen).await?;
        withy_gateway::serve(listener, coordinator, Some(keyring), signals.next())
            .await
            .map_err(Error::new)
    }
}
