use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::timeout;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::error::{Error, Exit, Result};
use crate::{client, server};

const LIMIT: Duration = Duration::from_secs(4);

/// A container's health check: exit with 0 if the server accepts this token, or else with 1
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A local port that must be open too, such as the gateway's; with no server, only this is checked
    #[arg(long)]
    port: Option<u16>,
}

const EXAMPLES: &str = "\
Example:
  withy serve health --server http://127.0.0.1:7420 --port 7421";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let check = async {
            if let Some(port) = self.port {
                let connected = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await;
                connected
                    .map_err(|error| Error::new(format!("port {port} is not open: {error}")))?;
            }
            if self.port.is_some() && !server::is_chosen() {
                return Ok(Exit::Success);
            }
            let answer = HealthClient::new(client::remote()?.link())
                .check(HealthCheckRequest::default())
                .await;
            answer.map(|_| Exit::Success).map_err(|status| Error::new(status.message()))
        };
        let checked = timeout(LIMIT, check)
            .await
            .unwrap_or_else(|_| Err(Error::new("there was no response")));
        checked.map_err(|error| error.with_exit(Exit::NotAllLanded))
    }
}
