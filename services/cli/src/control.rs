//! What the commands that leave a run, or stop one, print.

use std::time::Duration;

use crate::client::{Client, ClientError};
use crate::delivery::{self, Delivery};
use crate::error::{Error, Exit, Result};
use crate::lookup::Found;
use crate::render::next_steps;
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
    let waited = tokio::time::timeout(STOP_LIMIT, last_update).await;
    Ok(waited.map_err(|_| {
        Error::new(format!("run {} has not stopped within {} s", run.id, STOP_LIMIT.as_secs()))
            .hint(format!("see `withy status {0}`, or end it with `withy kill {0}`", run.id))
    })??)
}
