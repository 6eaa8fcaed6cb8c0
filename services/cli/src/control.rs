//! Code shared by the commands that resume or detach a run.

use withy_checkout::delivery::Delivery;
use withy_checkout::{LocalInputs, Repository};

use crate::client::{Attachment, Client};
use crate::error::{Exit, Result};
use crate::flags::BudgetFlags;
use crate::follow::is_interactive;
use crate::render::next_steps;
use crate::terminal::{self, Tone};
use crate::view::{Run, json};
use crate::{progress, server};

#[derive(Default, clap::Args)]
pub struct ResumeFlags {
    #[command(flatten)]
    pub budget: BudgetFlags,
    /// Trust the repository's current settings, hooks and .worktreeinclude
    #[arg(long)]
    pub trust: bool,
    /// Let work land if the only failing tests already fail on the base
    #[arg(long)]
    pub accept_known_failures: bool,
    /// Continue the run in the background; `withy attach` watches it
    #[arg(long)]
    pub detach: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

impl ResumeFlags {
    /// Accepts the known failures if the flags say so, which must happen before the run resumes.
    pub async fn prepare(&self, client: &Client, run: &Run) -> Result<()> {
        if self.accept_known_failures {
            client.accept_known_failures(run).await?;
        }
        Ok(())
    }

    pub fn attachment(&self) -> Attachment {
        if self.detach {
            Attachment::Detached
        } else {
            Attachment::Owner { is_interactive: is_interactive(self.json) }
        }
    }
}

/// Prints a run that has just been detached.
pub fn show_detached(run: &Run, as_json: bool) -> Result<Exit> {
    progress::warn_of_all(run);
    let (subject, id) = match run.round.as_ref().filter(|_| run.series_status.is_some()) {
        Some(round) => ("Loop", &round.loop_id),
        None => ("Run", &run.id),
    };
    terminal::show_either(as_json, &json::result(run, &Delivery::NotFetched), |page| {
        page.line(
            Tone::Plain,
            &format!("{subject} {id} is detached: it continues in the background."),
        );
        let steps = [
            (format!("withy attach {id}"), "watch it, and fetch its result"),
            (format!("withy pause {id}"), "stop it for now"),
        ];
        next_steps(page, &steps);
    })?;
    Ok(Exit::Success)
}

/// With `--yes`, accepts the run's plan if it awaits approval.
pub async fn accept_plan(client: &Client, run: &Run, yes: bool) -> Result<()> {
    match run.draft.as_deref().filter(|_| yes && run.awaits_approval()) {
        Some(draft) => Ok(client.accept(run, draft).await?),
        None => Ok(()),
    }
}

pub async fn inputs(
    repository: Option<&Repository>,
    run: &Run,
    trust: bool,
) -> Result<LocalInputs> {
    if server::is_chosen() {
        return Ok(LocalInputs::without_files(true));
    }
    let inputs = LocalInputs::to_resume(repository, run, trust).await?;
    if repository.is_none() {
        terminal::warn(
            "you are outside the run's repository, so it continues without the files in .worktreeinclude",
        );
    }
    Ok(inputs)
}
