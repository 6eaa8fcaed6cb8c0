//! What the commands share that go on with a run, or leave one to itself.

use withy_checkout::delivery::Delivery;
use withy_checkout::{JobInputs, Repository};
use withy_run::Budget;

use crate::approval::Approval;
use crate::client::{Attachment, Client, ClientError, Updates};
use crate::error::{Error, Exit, Result};
use crate::follow::{Stopped, follow, is_interactive};
use crate::render::next_steps;
use crate::terminal::{self, Tone};
use crate::view::{Run, json};
use crate::{progress, server};

/// Prints a run that has just been left to itself.
pub fn show_detached(run: &Run, as_json: bool) -> Result<Exit> {
    progress::warn_of_all(run);
    if as_json {
        terminal::show_json(&json::result(run, &Delivery::NotFetched))?;
        return Ok(Exit::Success);
    }
    let id = &run.id;
    terminal::show(|page| {
        let subject = if run.series_status.is_some() { "The loop of run" } else { "Run" };
        page.line(
            Tone::Plain,
            &format!("{subject} {id} is detached: it goes on without this command."),
        );
        let steps = [
            (format!("withy attach {id}"), "watch it, and fetch its result"),
            (format!("withy pause {id}"), "stop it for now"),
        ];
        next_steps(page, &steps);
    })?;
    Ok(Exit::Success)
}

/// Goes on with a run as its owner, and follows it until it stops. The pair is the flags `--yes` and `--trust`.
pub async fn resume(
    client: &Client,
    repository: Option<&Repository>,
    run: &Run,
    budget: Budget,
    (yes, trust): (bool, bool),
    as_json: bool,
) -> Result<Stopped> {
    let inputs = ready(client, repository, run, (yes, trust)).await?;
    let attachment = Attachment::Owner { is_interactive: is_interactive(as_json) };
    let reopen = reopen(client, run, &inputs, budget, attachment);
    let stopped = follow(client, repository, &run.id, attachment, reopen).await?;
    Approval { client, repository, inputs: &inputs, attachment }.settle(stopped, yes).await
}

/// Gathers what a run needs to go on, and with `--yes` accepts its plan.
pub async fn ready(
    client: &Client,
    repository: Option<&Repository>,
    run: &Run,
    (yes, trust): (bool, bool),
) -> Result<JobInputs> {
    if run.status.has_ended() {
        return Ok(JobInputs::without_files(server::is_chosen()));
    }
    let inputs = inputs(repository, run, trust).await?;
    if let Some(draft) = run.draft.as_deref().filter(|_| yes && run.awaits_approval()) {
        client.accept(run, draft).await?;
    }
    Ok(inputs)
}

pub async fn inputs(repository: Option<&Repository>, run: &Run, trust: bool) -> Result<JobInputs> {
    if server::is_chosen() {
        return Ok(JobInputs::without_files(true));
    }
    let inputs = JobInputs::to_resume(repository, run, trust).await?;
    if repository.is_none() {
        terminal::warn(
            "outside its repository, a run goes on without any files of .worktreeinclude",
        );
    }
    Ok(inputs)
}

pub async fn reopen(
    client: &Client,
    run: &Run,
    inputs: &JobInputs,
    budget: Budget,
    attachment: Attachment,
) -> Result<(Run, Updates)> {
    client.resume(run, inputs.to_wire(), budget, attachment).await.map_err(|error| match error {
        ClientError::Lost | ClientError::Silent { .. } => Error::resumable(&run.id, error),
        _ => error.into(),
    })
}
