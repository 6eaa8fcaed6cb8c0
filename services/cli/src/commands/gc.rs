use std::time::Duration;

use withy_checkout::gc::{Action, Sweep};

use crate::error::{Exit, Result};
use crate::{lookup, render, terminal};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Show what would be freed, and free nothing
    #[arg(long)]
    dry_run: bool,
    /// Free only runs that stopped at least this long ago, such as 12h or 7d
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = humantime::parse_duration)]
    older_than: Duration,
    /// Also free work that has not landed, and old paused runs; this can't be undone
    #[arg(long)]
    unlanded: bool,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy gc --dry-run          # sizes, and what would be freed
  withy gc                    # idle worktrees, and runs that ended over 30 days ago
  withy gc --older-than 7d

No branch of yours is ever deleted.";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let here = lookup::repository_if_any().await?;
        let home = lookup::home(here.as_ref())?;
        let client = lookup::connect(here.as_ref()).await?;
        let sweep = Sweep {
            client: &client,
            home: &home,
            here: here.as_ref(),
            older_than: self.older_than,
            frees_unlanded: self.unlanded,
            is_dry_run: self.dry_run,
        };
        let items = sweep.execute().await?;
        let json = render::gc::json(&items, self.dry_run);
        terminal::show_either(self.json, &json, |page| {
            render::gc::render(page, &items, self.dry_run)
        })?;
        let has_failed = items.iter().any(|item| item.action == Action::Failed);
        Ok(if has_failed { Exit::Refused } else { Exit::Success })
    }
}
