use jiff::Timestamp;

use crate::error::Result;
use crate::terminal::{self, Tone};
use crate::view::entry::Entry;
use crate::{lookup, render};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print the entries as a JSON array
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy inbox
  withy inbox --json | jq -r '.[].id'";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let (repository, client) = lookup::here().await?;
        let entries = Entry::all(&client, &repository.id).await?;
        if self.json {
            terminal::show_json(&Vec::from_iter(entries.iter().map(Entry::to_json)))?;
        } else if entries.is_empty() {
            terminal::note_line(Tone::Plain, "No request is waiting.");
        } else {
            terminal::show(|page| render::inbox::render(page, &entries, Timestamp::now()))?;
        }
        Ok(())
    }
}
