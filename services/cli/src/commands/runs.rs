use jiff::Timestamp;

use crate::error::Result;
use crate::terminal::{self, Tone};
use crate::view::json;
use crate::{lookup, render};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Show every run, and not only the latest 20
    #[arg(long)]
    all: bool,
    /// Print every run, as a JSON array
    #[arg(long)]
    json: bool,
}

const LATEST: u32 = 20;
const EXAMPLES: &str = "\
Examples:
  withy runs
  withy runs --json | jq -r '.[].run'";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let (repository, client) = lookup::here().await?;
        let filter = crate::view::latest(if self.all || self.json { 0 } else { LATEST });
        let withy_client::Listed { runs, total, unreadable } = client
            .some_runs(&repository.id, filter)
            .await
            .map_err(|error| repository.explain(error))?;
        unreadable.iter().for_each(terminal::warn);
        if self.json {
            terminal::show_json(&runs.iter().map(json::listed).collect::<Vec<_>>())?;
        } else if runs.is_empty() {
            let text = "This repository has no runs. Start one with `withy run PLAN.toml`.";
            terminal::note_line(Tone::Plain, text);
        } else {
            terminal::show(|page| render::runs::render(page, &runs, Timestamp::now()))?;
            if total > runs.len() {
                terminal::note_line(
                    Tone::Faint,
                    &format!(
                        "... and {} earlier: `withy runs --all` shows them",
                        total - runs.len()
                    ),
                );
            }
        }
        Ok(())
    }
}
