use clap::builder::NonEmptyStringValueParser;

use crate::client::Attachment;
use crate::control;
use crate::error::{Error, Exit, Result};
use crate::flags::BudgetFlags;
use crate::follow::{follow, is_interactive};
use crate::lookup::{self, Found};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A run's id, a unique prefix of one, or `last` for this repository's latest
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    run: String,
    /// A task's id
    task: String,
    #[command(flatten)]
    budget: BudgetFlags,
    /// Agree to what the repository's settings, hooks and .worktreeinclude ask for now
    #[arg(long)]
    trust: bool,
    /// Print the run and exit, while it goes on; `withy attach` watches it
    #[arg(long)]
    detach: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy retry last backend
  withy retry k3x9 backend --max-usd 40

The exit codes are those of `withy run`.";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let Found { client, repository, run } = lookup::find(&self.run).await?;
        let task = lookup::task(&run, &self.task)?;
        let inputs = control::inputs(repository.as_ref(), &run, self.trust).await?;
        client.retry(&run, &task.id).await?;
        let attachment = if self.detach {
            Attachment::Detached
        } else {
            Attachment::Owner { is_interactive: is_interactive(self.json) }
        };
        // The run is paused by now, so whatever keeps it from going on leaves it for `resume`.
        let resume = async {
            let resumed = client.resume(&run, inputs.to_wire(), self.budget.into(), attachment);
            resumed.await.map_err(|error| Error::resumable(&run.id, error))
        };
        if self.detach {
            return control::show_detached(&resume.await?.0, self.json);
        }
        follow(&client, repository.as_ref(), &run.id, attachment, resume).await?.show(self.json)
    }
}
