use withy_checkout::{delivery, refs};

use crate::error::Result;
use crate::lookup::RunName;
use crate::render::{outcome, words};
use crate::terminal::{self, Tone};
use crate::view::json;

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
  withy fetch k3x9     # restore a deleted result branch

`withy run` and `withy resume` fetch automatically when the run stops.";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let found = self.run.find().await?;
        let run = &found.run;
        let delivery =
            delivery::fetch(&found.client, &found.repository_to("fetch")?.git, run).await?;
        delivery.warning(run).into_iter().for_each(terminal::warn);
        terminal::show_either(self.json, &json::result(run, &delivery), |page| {
            outcome::result(page, run, &delivery);
            let tasks = run.tasks.iter().filter(|task| task.commit.is_some()).count();
            if tasks > 0 {
                let tasks = words::count(tasks, "task");
                let place = refs::task(&run.id, "");
                page.line(Tone::Plain, &format!("The work of {tasks} is under {place}"));
            }
            if !run.status.has_ended() {
                let status = run.status.as_str();
                page.line(Tone::Plain, &format!("The run is {status}, so more may land."));
            }
        })
    }
}
