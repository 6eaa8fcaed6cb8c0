use crate::client::Attachment;
use crate::error::{Exit, Result};
use crate::follow::{Follower, is_interactive};
use crate::lookup::RunName;
use crate::loops;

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
  withy attach
  withy attach k3x9 --json

Ctrl-C pauses the run; closing the terminal leaves it running. The exit codes are those of `withy run`.";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let mut found = self.run.find().await?;
        if loops::find(&mut found).await?.is_some() {
            return loops::watch(&found, self.json).await;
        }
        let is_interactive = is_interactive(self.json);
        let watch = async { Ok(found.client.watch(&found.run, is_interactive).await?) };
        let follower = Follower::of(&found, Attachment::Viewer { is_interactive });
        follower.follow(&found.run.id, watch).await?.show(self.json)
    }
}
