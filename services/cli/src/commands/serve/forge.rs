use std::net::SocketAddr;
use std::path::PathBuf;

use super::{CONFIG_VARIABLE, folder, listen};
use crate::client;
use crate::error::Result;
use crate::follow::listen_for_signals;
use crate::forge::{Polling, Service};

/// Start runs from a forge's issues, then open and follow their pull requests; needs a forge token
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The address to listen on for the forge's webhooks
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7423")]
    listen: SocketAddr,
    /// The folder with the server's config.toml, for its [forges]
    #[arg(long, env = CONFIG_VARIABLE, value_name = "FOLDER", value_parser = folder)]
    config: PathBuf,
    #[command(flatten)]
    polling: Polling,
}

const EXAMPLES: &str = "\
Example, with WITHY_TOKEN and the forge's token set:
  withy serve forge --server http://127.0.0.1:7420 --config .";

impl Args {
    pub async fn execute(self) -> Result<()> {
        client::remote()?;
        let mut signals = listen_for_signals()?;
        let service = Service::open(&self.config, self.polling).await?;
        let listener = listen(self.listen).await?;
        tokio::select! {
            served = service.serve(listener) => served,
            () = signals.next() => Ok(()),
        }
    }
}
