use crate::error::{Exit, Result};
use crate::lookup::{Found, RunName};
use crate::terminal::{self, Tone};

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
    pub async fn execute(self) -> Result<Exit> {
        let Found { client, run, .. } = self.run.find().await?;
        client.dismiss(&run).await?;
        terminal::show(|page| page.line(Tone::Plain, &format!("Dismissed run {}.", run.id)))?;
        Ok(Exit::Success)
    }
}
