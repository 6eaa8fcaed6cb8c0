use jiff::Timestamp;

use crate::error::Result;
use crate::lookup::{Found, RunName};
use crate::render::next_steps;
use crate::render::outcome::{self, Length};
use crate::view::json;
use crate::{loops, progress, terminal};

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
  withy status
  withy status k3x9 --json | jq -r .branch";

impl Args {
    pub async fn execute(self) -> Result<()> {
        show(&self.run.find().await?, self.json).await
    }
}

pub async fn show(found: &Found, as_json: bool) -> Result<()> {
    let run = &found.run;
    let delivery = &found.locate().await;
    if as_json {
        return terminal::show_json(&json::result(run, delivery));
    }
    progress::warn_of_all(run);
    loops::warn_of_later_rounds(found).await?;
    delivery.warning(run).into_iter().for_each(terminal::warn);
    terminal::show(|page| {
        crate::render::tries::render(page, run);
        outcome::render(page, run, delivery, Length::Full, Timestamp::now());
        next_steps(page, &outcome::steps(run, delivery));
    })
}
