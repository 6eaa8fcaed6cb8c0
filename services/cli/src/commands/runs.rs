use jiff::Timestamp;

use crate::error::{Exit, Result};
use crate::terminal::{self, Tone};
use crate::view::json;
use crate::{client, render};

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
    pub async fn execute(self) -> Result<Exit> {
        let (repository, client) = client::here().await?;
        let (runs, unreadable) =
            client.runs(&repository.id).await.map_err(|error| repository.explain(error))?;
        unreadable.iter().for_each(|warning| terminal::warn(warning));
        if self.json {
            terminal::show_json(&runs.iter().map(json::listed).collect::<Vec<_>>())?;
        } else if runs.is_empty() {
            let text = "This repository has no runs. Start one with `withy run PLAN.toml`.";
            terminal::note(|page| page.line(Tone::Plain, text));
        } else {
            terminal::show(|page| render::runs::render(page, &runs, Timestamp::now()))?;
        }
        Ok(Exit::Success)
    }
}
