//! What the commands share that go on with a run, leave one or stop one.

use std::time::Duration;

use withy_run::Budget;

use crate::approval::Approval;
use crate::client::{self, Attachment, Client, ClientError, Updates};
use crate::delivery::{self, Delivery};
use crate::error::{Error, Exit, Result};
use crate::follow::{Stopped, follow, is_interactive, resumable};
use crate::launch::{self, Belongings};
use crate::lookup::Found;
use crate::render::next_steps;
use crate::repository::Repository;
use crate::terminal::{self, Tone};
use crate::view::{Run, RunStatus, json};
use crate::{commands, progress};

/// How long a run may take to store its work and stop.
const STOP_LIMIT: Duration = Duration::from_secs(90);

/// Prints a run that has just been left to itself.
pub fn show_detached(run: &Run, as_json: bool) -> Result<Exit> {
    progress::warn_of_all(run);
    if as_json {
        terminal::show_json(&json::result(run, &Delivery::NotFetched))?;
        return Ok(Exit::Success);
    }
    let id = &run.id;
    terminal::show(|page| {
        page.line(Tone::Plain, &format!("Run {id} is detached: it goes on without this command."));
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
    let belongings = ready(client, repository, run, (yes, trust)).await?;
    let attachment = Attachment::Owner { is_interactive: is_interactive(as_json) };
    let stopped = follow(
        client,
        repository,
        &run.id,
        attachment,
        reopen(client, run, &belongings, budget, attachment),
    )
    .await?;
    Approval { client, repository, belongings: &belongings, attachment }.settle(stopped, yes).await
}

/// Gathers what a run needs to go on, and with `--yes` accepts its plan.
pub async fn ready(
    client: &Client,
    repository: Option<&Repository>,
    run: &Run,
    (yes, trust): (bool, bool),
) -> Result<Belongings> {
    if run.status.has_ended() {
        return Ok(Belongings::default());
    }
    let belongings = launch::belongings_to_resume(repository, &run.id, trust).await?;
    if let Some(draft) = run.draft.as_deref().filter(|_| yes && run.awaits_approval()) {
        client.accept(run, draft).await?;
    }
    Ok(belongings)
}

pub async fn reopen(
    client: &Client,
    run: &Run,
    belongings: &Belongings,
    budget: Budget,
    attachment: Attachment,
) -> Result<(Run, Updates)> {
    client.resume(run, client::bring(belongings), budget, attachment).await.map_err(|error| {
        match error {
            ClientError::Lost | ClientError::Silent { .. } => resumable(&run.id, error),
            _ => error.into(),
        }
    })
}

/// Waits for a run that has been told to stop, then fetches and prints it.
pub async fn show_stopped(mut found: Found, as_json: bool) -> Result<Exit> {
    if found.run.status.has_ended() {
        terminal::warn(&format!("run {} had already ended", found.run.id));
    }
    found.run = stopped(&found.client, &found.run).await?;
    commands::show_status(&found.run, &delivery::locate(&found).await, as_json)
}

/// A run that has been told to stop, once it has.
pub async fn stopped(client: &Client, run: &Run) -> Result<Run> {
    let last_update = async {
        let (mut run, mut updates) = client.watch(run, false).await?;
        while let Some(update) = updates.next().await? {
            run = update;
        }
        if run.status == RunStatus::Running { Err(ClientError::Lost) } else { Ok(run) }
    };
    let waited = withy_system::timeout(STOP_LIMIT, last_update).await;
    Ok(waited.map_err(|_| {
        Error::new(format!("run {} has not stopped within {} s", run.id, STOP_LIMIT.as_secs()))
            .hint(format!("see `withy status {0}`, or end it with `withy kill {0}`", run.id))
    })??)
}
