//! Fires one `[[loop]]` when it is due. The coordinator keeps its record, and drives each loop that it starts.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use withy_checkout::Repository;
use withy_checkout::launch::{Base, Request};
use withy_config::{Flags, ScheduledLoop};
use withy_proto::v1;
use withy_run::{Approver, Planning, Schedule};
use withy_sandbox::{Command, End, Sandbox};

use super::{OnStop, Scheduler};
use crate::client::{self, Client};
use crate::error::{Error, Result};
use crate::view::Run;
use crate::{follow, lookup, loops};

/// The wall clock is read this often, since a timer stands still while the machine sleeps.
const TICK: Duration = Duration::from_secs(1);
const WHEN_LIMIT: Duration = Duration::from_mins(5);
const SHOWN_BYTES: usize = 400;

struct Firings<'a> {
    client: Client,
    entry: &'a ScheduledLoop,
    name: v1::ScheduleName,
    on_stop: OnStop,
    stopping: &'a CancellationToken,
}

pub async fn keep(
    scheduler: &Scheduler,
    entry: &ScheduledLoop,
    on_stop: OnStop,
    stopping: &CancellationToken,
) {
    let checkout = hex::encode(&Sha256::digest(entry.repository.as_os_str().as_bytes())[..6]);
    let name = v1::ScheduleName { name: entry.name.clone(), checkout };
    tracing::info!(name = entry.name, "a loop is scheduled");
    while !stopping.is_cancelled() {
        let kept = async {
            let client = client::connect(&scheduler.home).await?;
            Firings { client, entry, name: name.clone(), on_stop, stopping }
                .keep(&scheduler.folder())
                .await
        };
        if let Err(error) = kept.await {
            tracing::warn!(name = entry.name, cause = error.cause(), "a schedule was interrupted");
        }
        stopping.run_until_cancelled(tokio::time::sleep(TICK)).await;
    }
}

impl Firings<'_> {
    /// Holds the schedule and fires it, until the scheduler stops or the coordinator is lost.
    async fn keep(&self, folder: &Path) -> Result<()> {
        let Self { client, entry, name, stopping, .. } = self;
        let held =
            stopping.run_until_cancelled(client.hold_schedule(self.first_record(folder))).await;
        let Some((mut record, mut hold)) = held.transpose()? else { return Ok(()) };
        loop {
            let last =
                record.fired_ms.and_then(|time| Timestamp::from_millisecond(time as i64).ok());
            let due = async {
                while last.is_some_and(|last| !entry.schedule.is_due(last, Timestamp::now())) {
                    tokio::time::sleep(TICK).await;
                }
                client.begin_firing(name.clone()).await
            };
            tokio::select! {
                biased;
                () = stopping.cancelled() => return Ok(()),
                error = hold.lost() => return Err(error.into()),
                begun = due => begun?,
            }
            let fired = self.fire().await;
            let failure = fired.as_ref().err().map(Error::to_text);
            failure.as_ref().inspect(|cause| {
                tracing::warn!(name = entry.name, cause, "a scheduled loop failed")
            });
            if !stopping.is_cancelled() {
                record = client.end_firing(name.clone(), failure).await?;
            }
            if let Ok(Some((repository, run))) = fired {
                self.wait_and_fetch(&repository, &run).await?;
            }
        }
    }

    /// The initial record of a schedule that is new to the coordinator. It imports the time and failure from format 1's files.
    fn first_record(&self, folder: &Path) -> v1::Schedule {
        let path = folder.join(format!("{}-{}", self.name.name, self.name.checkout));
        let seconds =
            fs::read_to_string(&path).ok().and_then(|text| text.trim().parse::<u64>().ok());
        // A new `cron` waits for its time, and a new `every` fires at once.
        let waits = !matches!(self.entry.schedule, Schedule::Every(_));
        let now = waits.then(|| Timestamp::now().as_millisecond() as u64);
        let failure = fs::read_to_string(path.with_extension("failure")).ok();
        v1::Schedule {
            name: Some(self.name.clone()),
            fired_ms: seconds.map(|seconds| seconds.saturating_mul(1000)).or(now),
            failures: failure.is_some().into(),
            failure,
        }
    }

    /// Starts the loop and returns its first round, or `None` if there is nothing to do.
    async fn fire(&self) -> Result<Option<(Repository, Run)>> {
        let Self { client, entry, stopping, .. } = self;
        if !entry.repository.is_dir() {
            return Err(Error::new(format!("there is no folder {}", entry.repository.display())));
        }
        if !has_work(entry, stopping).await? {
            tracing::info!(name = entry.name, "a loop has nothing to do");
            return Ok(None);
        }
        let repository = lookup::repository_at(&entry.repository).await?;
        repository.claim_runs(client).await;
        // Don't pay for another run on the same commit while the last result is still in the inbox.
        let base = repository.git.resolve(entry.base.as_deref().unwrap_or("HEAD")).await?;
        let (runs, _) = client.runs(&repository.id).await?;
        let waits =
            |run: &&Run| run.result_of() == Some(&entry.name) && Some(&run.origin) == base.as_ref();
        if let Some(run) = runs.iter().find(waits) {
            tracing::info!(name = entry.name, run = run.id, "a loop's last result still waits");
            return Ok(None);
        }
        let terms = v1::Loop {
            until_tests: Vec::new(),
            until: entry.until.clone(),
            max_rounds: entry.rounds.unwrap_or(loops::DEFAULT_ROUNDS),
            accepts_plans: true,
            schedule: Some(self.name.clone()),
            open: String::new(),
        };
        let request = request(entry, &repository)?;
        let (_, spec, series) =
            loops::start(&repository, request, terms, entry.max_time, stopping.cancelled()).await?;
        if series.runs.is_empty() {
            tracing::info!(name = entry.name, reason = series.reason, "a loop needs no round");
            return Ok(None);
        }
        tracing::info!(name = entry.name, run = spec.id, "a loop begins");
        Ok(Some((repository, client.run(None, &spec.id).await?)))
    }

    /// Waits for a loop to stop, and fetches its rounds.
    async fn wait_and_fetch(&self, repository: &Repository, run: &Run) -> Result<()> {
        let stopped = self.client.await_series(run, u32::MAX as usize);
        match self.stopping.run_until_cancelled(stopped).await.transpose()? {
            Some(series) => {
                tracing::info!(
                    name = self.entry.name,
                    reason = series.reason,
                    "a loop has stopped"
                );
                loops::Stopped::fetch(&self.client, Some(repository), series).await?;
            }
            None if self.on_stop == OnStop::PauseLoops => {
                self.client.pause(run).await?;
                follow::until_stopped(&self.client, run).await?;
                tracing::info!(name = self.entry.name, run = run.id, "a loop is paused");
            }
            None => {}
        }
        Ok(())
    }
}

async fn has_work(entry: &ScheduledLoop, stopping: &CancellationToken) -> Result<bool> {
    let Some(when) = &entry.when else { return Ok(true) };
    let shell = Sandbox::new(entry.repository.clone(), std::env::vars_os().collect());
    let output =
        shell.run(Command::new(when, WHEN_LIMIT, SHOWN_BYTES), stopping).await.map_err(Error::new);
    shell.stop_all().await;
    let output = output?;
    match output.end {
        End::Exited(0) => Ok(true),
        End::Exited(1..=125) | End::Cancelled => Ok(false),
        end => Err(Error::new(format!("its `when` {end}: {}", output.text.trim()))),
    }
}

fn request(entry: &ScheduledLoop, repository: &Repository) -> Result<Request> {
    let model = entry.model.as_ref().map(|model| match model.strip_prefix("script/") {
        Some(file) => format!("script/{}", entry.repository.join(file).display()),
        None => model.clone(),
    });
    let flags =
        Flags { model, check: entry.check.clone(), budget: entry.budget, ..Flags::default() };
    let mut request = Request::new(repository, repository.folder.clone(), flags);
    request.base = entry.base.clone().map_or(Base::Head, Base::Revision);
    request.set_goal(
        repository,
        entry.goal.clone(),
        Planning { approver: Approver::Advance, earlier: None },
    )?;
    Ok(request)
}
