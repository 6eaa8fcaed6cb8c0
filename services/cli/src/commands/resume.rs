use crate::client::Attachment;
use crate::control;
use crate::error::{Exit, Result};
use crate::flags::BudgetFlags;
use crate::lookup::{Found, RunName};
use crate::loops::{Loop, Record};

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
        let Found { client, repository, run } = self.run.find().await?;
        let (client, repository, consent) = (&client, repository.as_ref(), (self.yes, self.trust));
        if self.detach && !run.status.has_ended() {
            let inputs = control::ready(client, repository, &run, consent).await?;
            let (run, _) =
                control::reopen(client, &run, &inputs, self.budget.into(), Attachment::Detached)
                    .await?;
            return control::show_detached(&run, self.json);
        }
        if let Some((round, repository)) =
            run.round.as_ref().zip(repository).filter(|_| !self.detach)
        {
            let home = &repository.home()?;
            if let Some(record) = Record::open(home, &round.loop_id)? {
                let mut own = Loop { record, repository, client, as_json: self.json };
                own.renew(self.budget, self.yes, self.trust);
                return own.drive().await;
            }
        }
        control::resume(client, repository, &run, self.budget.into(), consent, self.json)
            .await?
            .show(self.json)
    }
}
