use clap::builder::NonEmptyStringValueParser;

use crate::error::Result;
use crate::lookup::{self, Found};
use crate::terminal;
use crate::view::{RunStatus, TaskStatus};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A run's id, a unique prefix of one, or `last` for this repository's latest
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    run: String,
    /// A task's id
    task: String,
    /// The message, up to 4000 characters
    #[arg(required = true)]
    text: Vec<String>,
}

const EXAMPLES: &str = "\
Examples:
  withy steer last backend \"use the csv module, and add no dependency\"";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let Found { client, run, .. } = lookup::find(&self.run).await?;
        let task = lookup::task(&run, &self.task)?;
        client.steer(&run, &task.id, self.text.join(" ")).await?;
        let when = match (task.status, run.status) {
            (TaskStatus::Queued | TaskStatus::Held, _) => {
                "has finished, so it gets the message only if it is sent back for a repair"
                    .to_owned()
            }
            (_, RunStatus::Paused) => format!("gets the message after `withy resume {}`", run.id),
            _ => "gets the message at its next turn".to_owned(),
        };
        terminal::show_line(&format!("{} {when}.", task.id))
    }
}
