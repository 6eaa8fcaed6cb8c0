use crate::client::ClientError;
use crate::error::{Exit, Result};
use crate::follow::{follow, resumable};
use crate::lookup::{Found, RunName};

/// Go on with a paused run, or print the result of one that has ended
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy resume         # this repository's last run
  withy resume k3x9    # the run whose id starts with k3x9

The exit codes are those of `withy run`.";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let Found { client, repository, run } = self.run.find().await?;
        let resume = async {
            client.resume(&run).await.map_err(|error| match error {
                ClientError::Lost | ClientError::Silent { .. } => resumable(&run.id, error),
                _ => error.into(),
            })
        };
        follow(&client, repository.as_ref(), &run.id, resume).await?.show(self.json)
    }
}
