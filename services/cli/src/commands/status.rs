use jiff::Timestamp;

use crate::delivery::Delivery;
use crate::error::{Exit, Result};
use crate::lookup::RunName;
use crate::render::next_steps;
use crate::render::outcome::{self, Length};
use crate::view::{Run, json};
use crate::{delivery, progress, terminal};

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
    pub async fn execute(self) -> Result<Exit> {
        let found = self.run.find().await?;
        show(&found.run, &delivery::locate(&found).await, self.json)
    }
}

pub fn show(run: &Run, delivery: &Delivery, as_json: bool) -> Result<Exit> {
    if as_json {
        terminal::show_json(&json::result(run, delivery))?;
    } else {
        progress::warn_of_all(run);
        delivery.warn(run);
        terminal::show(|page| {
            outcome::render(page, run, delivery, Length::Full, Timestamp::now());
            next_steps(page, &outcome::steps(run, delivery));
        })?;
    }
    Ok(Exit::Success)
}
