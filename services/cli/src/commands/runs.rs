use jiff::Timestamp;

use crate::error::Result;
use crate::terminal::{self, Tone};
use crate::view::json;
use crate::{lookup, render};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print the runs as a JSON array
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy runs
  withy runs --json | jq -r '.[].run'";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let (repository, client) = lookup::here().await?;
        let (runs, unreadable) =
            client.runs(&repository.id).await.map_err(|error| repository.explain(error))?;
        unreadable.iter().for_each(terminal::warn);
        if self.json {
            terminal::show_json(&runs.iter().map(json::listed).collect::<Vec<_>>())?;
        } else if runs.is_empty() {
            let text = "This repository has no runs. Start one with `withy run PLAN.toml`.";
            terminal::note_line(Tone::Plain, text);
        } else {
            terminal::show(|page| render::runs::render(page, &runs, Timestamp::now()))?;
        }
        Ok(())
    }
}
