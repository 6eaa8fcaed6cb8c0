//! `pause` and `cancel`.

use super::status;
use crate::error::Result;
use crate::lookup::{Found, RunName};
use crate::{follow, loops, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  withy pause\n  withy pause k3x9")]
pub struct Pause {
    #[command(flatten)]
    subject: Subject,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  withy cancel\n  withy cancel k3x9")]
pub struct Cancel {
    #[command(flatten)]
    subject: Subject,
}

#[derive(clap::Args)]
struct Subject {
    #[command(flatten)]
    run: RunName,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
}

impl Subject {
    /// Finds the run to stop. For a loop that has not ended, that is its latest round.
    async fn find(&self) -> Result<Found> {
        let mut found = self.run.find().await?;
        if let Some(series) = loops::find(&mut found).await?
            && found.run.series_status.is_some()
        {
            found.run = loops::latest_round(&found.client, &series).await?;
        }
        Ok(found)
    }
}

impl Pause {
    pub async fn execute(self) -> Result<()> {
        let found = self.subject.find().await?;
        found.client.pause(&found.run).await?;
        show_stopped(found, self.subject.json).await
    }
}

impl Cancel {
    pub async fn execute(self) -> Result<()> {
        let found = self.subject.find().await?;
        found.client.cancel(&found.run).await?;
        show_stopped(found, self.subject.json).await
    }
}

async fn show_stopped(mut found: Found, as_json: bool) -> Result<()> {
    if found.run.overall_status().has_ended() {
        terminal::warn(format!("run {} had already ended", found.run.id));
    }
    found.run = follow::until_stopped(&found.client, &found.run).await?;
    status::show(&found, as_json).await
}
