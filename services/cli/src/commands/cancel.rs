use crate::control;
use crate::error::{Exit, Result};
use crate::lookup::RunName;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy cancel
  withy cancel k3x9";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let found = self.run.find().await?;
        found.client.cancel(&found.run).await?;
        control::show_stopped(found, self.json).await
    }
}
