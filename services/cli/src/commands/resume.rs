use withy_checkout::LocalInputs;

use crate::client::ClientError;
use crate::control::{self, ResumeFlags};
use crate::error::{Error, Exit, Result};
use crate::follow::Follower;
use crate::lookup::{Found, RunName};
use crate::{loops, server, takeover};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// Accept the supervisor's plan
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    flags: ResumeFlags,
}

const EXAMPLES: &str = "\
Examples:
  withy resume                 # this repository's last run
  withy resume k3x9            # the run whose id starts with k3x9
  withy resume --yes           # accept its proposed plan
  withy resume --max-usd 40    # with a new limit, which counts what is already spent

The exit codes are those of `withy run`.";

impl Args {
    /// The arguments of a plain `withy resume RUN`.
    pub fn of(run: &str, json: bool) -> Self {
        Self {
            run: RunName::of(run),
            yes: false,
            flags: ResumeFlags { json, ..ResumeFlags::default() },
        }
    }

    pub async fn execute(mut self) -> Result<Exit> {
        let ResumeFlags { budget, trust, json, .. } = self.flags;
        takeover::take_over(Some(&self.run)).await?;
        let mut found = self.run.find().await?;
        if let Some(series) = loops::find(&mut found).await? {
            return loops::resume(found, &series, self.flags, self.yes).await;
        }
        let Found { client, repository, run } = &found;
        let inputs = if run.status.has_ended() {
            // The run has ended, so its result is only fetched and printed.
            self.flags.detach = false;
            LocalInputs::without_files(server::is_chosen())
        } else {
            control::inputs(repository.as_ref(), run, trust).await?
        };
        self.flags.prepare(client, run).await?;
        control::accept_plan(client, run, self.yes).await?;
        let attachment = self.flags.attachment();
        let resume = async {
            let resumed = client.resume(run, inputs.to_wire(), budget.into(), attachment).await;
            resumed.map_err(|error| match error {
                ClientError::Lost | ClientError::Silent { .. } => Error::resumable(&run.id, error),
                _ => error.into(),
            })
        };
        if self.flags.detach {
            return control::show_detached(&resume.await?.0, json);
        }
        let follower = Follower::of(&found, attachment);
        let stopped = follower.follow(&run.id, resume).await?;
        follower.settle_plan(stopped, &inputs, self.yes).await?.show(json)
    }
}
