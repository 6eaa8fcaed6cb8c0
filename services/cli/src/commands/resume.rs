use withy_checkout::series;

use crate::client::Attachment;
use crate::error::{Exit, Result};
use crate::flags::BudgetFlags;
use crate::lookup::{self, Found, RunName};
use crate::{control, loops};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// Accept the supervisor's plan
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    budget: BudgetFlags,
    /// Agree to what the repository's settings, hooks and .worktreeinclude ask for now
    #[arg(long)]
    trust: bool,
    /// Print the run and exit, while it goes on; `withy attach` watches it
    #[arg(long)]
    detach: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy resume                 # this repository's last run
  withy resume k3x9            # the run whose id starts with k3x9
  withy resume --yes           # accept the plan that it waits with
  withy resume --max-usd 40    # with a new limit, which counts what is already spent

The exit codes are those of `withy run`.";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        crate::takeover::take_over(Some(&self.run)).await?;
        let mut found = self.run.find().await?;
        let home = lookup::home(found.repository.as_ref())?;
        if let Some(series) = series::to_resume(&found.client, &home, &found.run).await?
            && loops::is_about(&series, &found.run)
        {
            found.run =
                loops::resume(&found, &series, self.budget.into(), self.yes, self.trust).await?;
            if self.detach && found.run.series_status.is_some() {
                return control::show_detached(&found.run, self.json);
            }
            return loops::watch(&found, self.json).await;
        }
        let Found { client, repository, run } = found;
        let client = &client;
        let repository = repository.as_ref();
        let consent = (self.yes, self.trust);
        if self.detach && !run.status.has_ended() {
            let inputs = control::ready(client, repository, &run, consent).await?;
            let (run, _) =
                control::reopen(client, &run, &inputs, self.budget.into(), Attachment::Detached)
                    .await?;
            return control::show_detached(&run, self.json);
        }
        control::resume(client, repository, &run, self.budget.into(), consent, self.json)
            .await?
            .show(self.json)
    }
}
