use clap::builder::NonEmptyStringValueParser;

use crate::control::{self, ResumeFlags};
use crate::error::{Exit, Result};
use crate::follow::Follower;
use crate::lookup::{self, Found};
use crate::loops;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A run's id, a unique prefix of one, or `last` for this repository's latest
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    run: String,
    /// A task's id
    task: String,
    #[command(flatten)]
    flags: ResumeFlags,
}

const EXAMPLES: &str = "\
Examples:
  withy retry last backend
  withy retry k3x9 backend --max-usd 40

The exit codes are those of `withy run`.";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let ResumeFlags { budget, trust, detach, json, .. } = self.flags;
        let mut found = lookup::find(&self.run).await?;
        let Found { client, repository, run } = &found;
        let task = lookup::task(run, &self.task)?;
        let inputs = control::inputs(repository.as_ref(), run, trust).await?;
        client.retry(run, &task.id).await?;
        self.flags.prepare(client, run).await?;
        if let Some(series) = loops::find(&mut found).await? {
            return loops::resume(found, &series, self.flags, false).await;
        }
        let run = &found.run;
        let follower = Follower::of(&found, self.flags.attachment());
        let resume = follower.resume(run, &inputs, budget.into());
        if detach {
            return control::show_detached(&resume.await?.0, json);
        }
        follower.follow(&run.id, resume).await?.show(json)
    }
}
