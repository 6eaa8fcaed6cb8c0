//! Follows a run until it ends or pauses, then fetches it and prints the result.

mod approval;

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::MissedTickBehavior;
use withy_checkout::delivery::{self, Delivery};
use withy_checkout::{LocalInputs, Repository};
use withy_run::Budget;
use withy_system::Signals;

use crate::client::{Attachment, Client, ClientError, Updates};
use crate::error::{Error, Exit, Result};
use crate::lookup::Found;
use crate::progress::Progress;
use crate::render::outcome::{self, Length};
use crate::render::{Step, next_steps};
use crate::terminal::{self, Page, Tone, keyboard};
use crate::view::{Run, RunStatus, json};

/// How long a run may take to store its work and stop.
const PAUSE_LIMIT: Duration = Duration::from_secs(60);
const STOP_LIMIT: Duration = Duration::from_secs(90);
const REDRAW_INTERVAL: Duration = Duration::from_millis(80);

/// A run that is no longer running.
pub struct Stopped {
    pub run: Run,
    delivery: Delivery,
    pub exit: Exit,
    /// Why the run's commits could not be fetched.
    fetch_error: Option<Error>,
}

/// Whether a command that follows a run should prompt the user with the run's requests.
pub fn is_interactive(as_json: bool) -> bool {
    !as_json && keyboard::can_ask()
}

/// What a command needs to follow a run.
#[derive(Clone, Copy)]
pub struct Follower<'a> {
    pub client: &'a Client,
    /// Where the result is fetched to.
    pub repository: Option<&'a Repository>,
    pub attachment: Attachment,
}

impl<'a> Follower<'a> {
    pub fn of(found: &'a Found, attachment: Attachment) -> Self {
        Self { client: &found.client, repository: found.repository.as_ref(), attachment }
    }

    /// Follows the run that `open` starts or resumes. The first Ctrl-C or SIGTERM pauses it; the second leaves at once.
    pub async fn follow(
        self,
        id: &str,
        open: impl Future<Output = Result<(Run, Updates)>>,
    ) -> Result<Stopped> {
        let mut signals = listen_for_signals()?;
        let interrupt = Notify::new();
        let second_signal = async {
            signals.next().await;
            interrupt.notify_one();
            signals.next().await;
        };
        let following = async {
            let (run, updates) = open.await?;
            let progress = Progress::new(run, self.attachment.is_interactive());
            let (run, exit) = watch(self, progress, updates, &interrupt).await?;
            let mut stopped =
                Stopped { run, delivery: Delivery::NotFetched, exit, fetch_error: None };
            if let Some(repository) = self.repository {
                match delivery::fetch(self.client, &repository.git, &stopped.run).await {
                    Ok(delivery) => stopped.delivery = delivery,
                    Err(error) => stopped.fetch_error = Some(error.into()),
                }
            }
            Ok(stopped)
        };
        tokio::select! {
            stopped = following => stopped,
            () = second_signal => {
                let cause = "exited without waiting for the run to pause";
                Err(Error::resumable(id, cause).with_exit(Exit::Interrupted))
            }
        }
    }

    /// Resumes a paused run. A failure is reported as one that `withy resume` can recover from.
    pub async fn resume(
        self,
        run: &Run,
        inputs: &LocalInputs,
        budget: Budget,
    ) -> Result<(Run, Updates)> {
        let resumed = self.client.resume(run, inputs.to_wire(), budget, self.attachment).await;
        resumed.map_err(|error| Error::resumable(&run.id, error))
    }
}

impl Stopped {
    pub fn steps(&self) -> Vec<Step> {
        outcome::steps(&self.run, &self.delivery)
    }

    pub fn show(self, as_json: bool) -> Result<Exit> {
        let steps = self.steps();
        self.show_with(None, &steps, as_json)
    }

    /// Prints the run's outcome to standard error.
    pub fn note(self) -> Exit {
        terminal::note(|page| {
            outcome::render(page, &self.run, &self.delivery, Length::Short, Timestamp::now());
            next_steps(page, &self.steps());
        });
        self.exit
    }

    /// Prints the result, then `remark`, then `steps` as the commands to type next.
    pub fn show_with(self, remark: Option<&str>, steps: &[Step], as_json: bool) -> Result<Exit> {
        let Self { run, delivery, exit, fetch_error } = self;
        delivery.warning(&run).into_iter().for_each(terminal::warn);
        let shown = if as_json {
            if let (RunStatus::Paused, Some(reason)) = (run.status, &run.reason) {
                terminal::note(|page| {
                    page.lines(0, Tone::Warning, &format!("The run paused because {reason}"));
                });
            }
            terminal::show_json(&json::result(&run, &delivery))
        } else {
            terminal::note(Page::end);
            terminal::show(|page| {
                outcome::render(page, &run, &delivery, Length::Short, Timestamp::now());
                remark.inspect(|remark| page.lines(0, Tone::Plain, remark));
                next_steps(page, steps);
            })
        };
        // A result that was not fetched or printed must not look like success to a script. Resuming does both again.
        let failure = fetch_error.map(|error| error.context("the result was not fetched"));
        match failure.or(shown.err()) {
            None => Ok(exit),
            Some(error) => Err(error
                .hint(format!("the result is kept; fix that, then run `withy fetch {}`", run.id))
                .with_exit(if exit == Exit::Interrupted { exit } else { Exit::Resumable })),
        }
    }
}

async fn watch(
    Follower { client, attachment, .. }: Follower<'_>,
    mut progress: Progress,
    mut updates: Updates,
    interrupt: &Notify,
) -> Result<(Run, Exit)> {
    let (mut end, is_interrupted) = tokio::select! {
        end = show_through_restarts(client, attachment, &mut updates, &mut progress) => (end, false),
        () = interrupt.notified() => (Ok(()), true),
    };
    if is_interrupted {
        progress.go_plain();
        terminal::note_line(Tone::Warning, "Pausing. Press Ctrl-C again to exit now.");
        let pausing = async {
            // Pausing fails if the run has just ended. Either way, its stream reports the final status.
            let _ = client.pause(progress.run()).await;
            show_updates(client, &mut updates, &mut progress).await
        };
        let paused = tokio::time::timeout(PAUSE_LIMIT, pausing).await;
        end = paused.unwrap_or(Err(ClientError::Silent { limit: PAUSE_LIMIT }));
    }
    let run = progress.finish();
    let exit = match Exit::from(run.status) {
        Exit::Resumable if is_interrupted => Exit::Interrupted,
        exit => exit,
    };
    if run.status == RunStatus::Running {
        let error = match end.err().unwrap_or(ClientError::Lost) {
            error @ ClientError::Forbidden(_) => Error::new(error)
                .hint(format!("with another token, continue with `withy resume {}`", run.id)),
            error => Error::resumable(&run.id, error),
        };
        return Err(error.with_exit(exit));
    }
    Ok((run, exit))
}

/// Shows updates, and reconnects if a team's server restarts, since the server then continues its runs.
async fn show_through_restarts(
    client: &Client,
    attachment: Attachment,
    updates: &mut Updates,
    progress: &mut Progress,
) -> Result<(), ClientError> {
    loop {
        match show_updates(client, updates, progress).await {
            Err(error) if error.may_pass() && client.terms.is_some() => {
                progress.warn(&format!("{error}; waiting for the server"))
            }
            end => return end,
        }
        let (run, rejoined) = client.rejoin(progress.run(), attachment).await?;
        progress.apply(run);
        *updates = rejoined;
    }
}

async fn show_updates(
    client: &Client,
    updates: &mut Updates,
    progress: &mut Progress,
) -> Result<(), ClientError> {
    let mut redraws = tokio::time::interval(REDRAW_INTERVAL);
    redraws.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        tokio::select! {
            update = updates.next() => match update? {
                Some(update) => progress.apply(update),
                None => return Ok(()),
            },
            _ = redraws.tick() => {
                if let Some((id, answer)) = progress.poll_answer()
                    && let Err(error) = client.answer(&id, &answer).await
                {
                    progress.warn(&format!("your answer was not accepted: {error}"));
                }
                progress.redraw();
            }
        }
    }
}

pub fn listen_for_signals() -> Result<Signals> {
    Signals::listen().map_err(|error| Error::new(error).context("cannot catch Ctrl-C"))
}

/// Waits for a run that has been told to stop, and for its series, and returns the stopped run.
pub async fn until_stopped(client: &Client, run: &Run) -> Result<Run> {
    let last_update = async {
        if run.series_status.is_some() {
            client.await_series(run, u32::MAX as usize).await?;
        }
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
