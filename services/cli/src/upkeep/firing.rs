//! Fires one `[[loop]]` when it is due, as a `withy loop` of its own.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use withy_checkout::paths;
use withy_config::ScheduledLoop;
use withy_run::Schedule;
use withy_sandbox::{Command, End, Sandbox};

use super::Scheduler;
use crate::error::Exit;
use crate::server;

/// The wall clock is read this often, since a timer stands still while the machine sleeps.
const TICK: Duration = Duration::from_secs(1);
const WHEN_LIMIT: Duration = Duration::from_mins(5);
const SHOWN_BYTES: usize = 400;

pub async fn keep(scheduler: &Scheduler, entry: &ScheduledLoop, stopping: &CancellationToken) {
    let digest = Sha256::digest(entry.repository.as_os_str().as_bytes());
    let path = scheduler.folder().join(format!("{}-{}", entry.name, hex::encode(&digest[..6])));
    tracing::info!(name = entry.name, "a loop is scheduled");
    while !stopping.is_cancelled() {
        let fired = match claim(&path, &entry.schedule, Timestamp::now()) {
            Ok(None) => None,
            Ok(Some(claim)) => {
                Some(fire(entry, claim, &path.with_extension("log"), stopping).await)
            }
            Err(error) => Some(Err(error)),
        };
        // The file outlasts this scheduler, and is shared with any other.
        let failure = path.with_extension("failure");
        let unstored = match fired {
            Some(Ok(())) => fs::remove_file(&failure).ok().and(None),
            Some(Err(why)) => fs::write(&failure, why.to_string()).err().map(|_| why.to_string()),
            None => None,
        };
        scheduler.note_failure(&entry.name, unstored.or_else(|| fs::read_to_string(failure).ok()));
        stopping.run_until_cancelled(tokio::time::sleep(TICK)).await;
    }
}

/// If a firing is due and none is under way, notes its time in the file and gives that, locked.
fn claim(path: &Path, schedule: &Schedule, now: Timestamp) -> io::Result<Option<File>> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut file =
        File::options().create(true).truncate(false).read(true).write(true).open(path)?;
    if file.try_lock().is_err() {
        return Ok(None);
    }
    let last = io::read_to_string(&mut file)?
        .trim()
        .parse()
        .ok()
        .and_then(|second| Timestamp::from_second(second).ok());
    // A new `cron` waits for its time.
    let is_due =
        last.map_or(matches!(schedule, Schedule::Every(_)), |last| schedule.is_due(last, now));
    if is_due || last.is_none() {
        file.write_all_at(format!("{:20}\n", now.as_second()).as_bytes(), 0)?;
    }
    Ok(is_due.then_some(file))
}

async fn fire(
    entry: &ScheduledLoop,
    claim: File,
    log: &Path,
    stopping: &CancellationToken,
) -> io::Result<()> {
    if !entry.repository.is_dir() {
        return Err(io::Error::other(format!("there is no folder {}", entry.repository.display())));
    }
    if !has_work(entry, stopping).await? {
        tracing::info!(name = entry.name, "a loop has nothing to do");
        return Ok(());
    }
    tracing::info!(name = entry.name, log = %log.display(), "a loop begins");
    let mut output =
        File::options().create(true).truncate(true).read(true).write(true).open(log)?;
    let mut command = tokio::process::Command::new(
        paths::program().map_err(|error| io::Error::other(error.to_string()))?,
    );
    command.args(arguments(entry)).current_dir(&entry.repository).process_group(0);
    // As its input, the lock lasts as long as the firing, even if this process is killed.
    let mut child = command
        .stdin(Stdio::from(claim))
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?)
        .spawn()?;
    if stopping.run_until_cancelled(child.wait()).await.is_none()
        && let Some(id) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?))
    {
        // It has not been waited for, so the id is still its own.
        kill_process(id, Signal::TERM)?;
    }
    let code = child.wait().await?.code();
    tracing::info!(name = entry.name, code, "a loop has stopped");
    let is_in_inbox = [Exit::Success, Exit::NotAllLanded, Exit::Resumable, Exit::Interrupted]
        .map(|exit| Some(exit as i32));
    if is_in_inbox.contains(&code) || stopping.is_cancelled() {
        return Ok(());
    }
    if code != Some(Exit::Refused as i32) {
        return Err(io::Error::other(
            "its process was killed: `withy runs` lists its rounds, and `withy resume RUN` goes on",
        ));
    }
    let mut said = Vec::new();
    output.rewind().and_then(|()| output.take(1 << 20).read_to_end(&mut said))?;
    let said = String::from_utf8_lossy(&said);
    Err(io::Error::other(
        said.rsplit("error: ").next().unwrap_or_default().trim().replace("\nhint:", ";"),
    ))
}

async fn has_work(entry: &ScheduledLoop, stopping: &CancellationToken) -> io::Result<bool> {
    let Some(when) = &entry.when else { return Ok(true) };
    let shell = Sandbox::new(entry.repository.clone(), std::env::vars_os().collect());
    let output = shell
        .run(Command::new(when, WHEN_LIMIT, SHOWN_BYTES), stopping)
        .await
        .map_err(io::Error::other);
    shell.stop_all().await;
    let output = output?;
    match output.end {
        End::Exited(0) => Ok(true),
        End::Exited(1..=125) | End::Cancelled => Ok(false),
        end => Err(io::Error::other(format!("its `when` {end}: {}", output.text.trim()))),
    }
}

fn arguments(entry: &ScheduledLoop) -> Vec<String> {
    let flags = [
        ("fired", Some(entry.name.clone())),
        ("until", entry.until.clone()),
        ("rounds", entry.rounds.map(|rounds| rounds.to_string())),
        ("max-time", entry.max_time.map(|time| humantime::format_duration(time).to_string())),
        ("max-tokens", entry.budget.max_tokens.map(|tokens| tokens.to_string())),
        ("max-usd", entry.budget.max_usd.map(|usd| usd.to_string())),
        ("check", entry.check.clone()),
        ("model", entry.model.clone()),
        ("base", entry.base.clone()),
        ("server", server::url().map(str::to_owned)),
    ];
    let flags = flags.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
    let insecure = server::is_insecure().then(|| "--insecure".to_owned());
    ["loop", "--yes"]
        .map(str::to_owned)
        .into_iter()
        .chain(flags)
        .chain(insecure)
        .chain(["--".to_owned(), entry.goal.clone()])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn firings_never_overlap_and_those_that_were_missed_run_once() {
        let folder = tempfile::tempdir().unwrap();
        let schedule = Schedule::Every(Duration::from_hours(1));
        let at = |minute| {
            claim(
                &folder.path().join("a"),
                &schedule,
                Timestamp::UNIX_EPOCH + Duration::from_mins(minute),
            )
            .unwrap()
        };

        let first = at(0).unwrap();
        assert!(at(200).is_none());
        first.unlock().unwrap();

        at(201).unwrap().unlock().unwrap();
        assert!(at(202).is_none() && at(260).is_none() && at(261).is_some());
    }
}
