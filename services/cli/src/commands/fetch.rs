use crate::delivery;
use crate::error::{Error, Exit, Result};
use crate::lookup::{Found, RunName};
use crate::render::{outcome, words};
use crate::repository::refs;
use crate::terminal::{self, Tone};
use crate::view::{RunStatus, json};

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
  withy fetch          # what the last run has landed so far
  withy fetch k3x9     # make a deleted result branch again

`withy run` and `withy resume` fetch by themselves when the run stops.";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let Found { client, repository, run } = self.run.find().await?;
        let repository = repository.ok_or_else(|| {
            Error::new("this folder is not in a git repository, so there is nowhere to fetch to")
                .hint("go to a folder of the run's repository")
        })?;
        let delivery = delivery::fetch(&client, &repository.git, &run).await?;
        delivery.warn(&run);
        if self.json {
            terminal::show_json(&json::result(&run, &delivery))?;
            return Ok(Exit::Success);
        }
        terminal::show(|page| {
            outcome::result(page, &run, &delivery);
            let tasks = run.tasks.iter().filter(|task| task.commit.is_some()).count();
            if tasks > 0 {
                let (tasks, place) = (words::count(tasks, "task"), refs::task(&run.id, ""));
                page.line(Tone::Plain, &format!("The work of {tasks} is under {place}"));
            }
            if matches!(run.status, RunStatus::Running | RunStatus::Paused) {
                let status = run.status.as_str();
                page.line(Tone::Plain, &format!("The run is {status}, so more may land."));
            }
        })?;
        Ok(Exit::Success)
    }
}
