use crate::error::Result;
use crate::lookup::{Found, RunName};
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
}

const EXAMPLES: &str = "\
Example:
  withy dismiss k3x9";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let Found { client, run, .. } = self.run.find().await?;
        client.dismiss(&run).await?;
        terminal::show_line(&format!("Dismissed run {}.", run.id))
    }
}
