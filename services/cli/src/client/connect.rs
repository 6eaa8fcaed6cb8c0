//! Reaches the user's coordinator, and starts it if it is not up.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use withy_checkout::paths::HOME_VARIABLE;
use withy_client::Client;
use withy_home::Home;

use crate::error::{Error, Result};
use crate::server;

/// Long enough for one coordinator to exit and the next to read a large journal.
const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// Short, since every command waits for the coordinator to start.
const POLL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_STARTS: usize = 20;

const MAX_LOG_BYTES: u64 = 1 << 20;
const SHOWN_LOG_BYTES: u64 = 2000;

/// Reaches the server that was named, or else the coordinator of `home`.
pub async fn connect(home: &Home) -> Result<Client> {
    if server::is_chosen() {
        return super::server::connect_to_server().await;
    }
    let reached = withy_system::timeout(CONNECT_LIMIT, reach(home)).await;
    reached.unwrap_or_else(|_| Err(unreachable(home)))
}

async fn reach(home: &Home) -> Result<Client> {
    if let Some((client, _)) = greet(home).await {
        return Ok(client);
    }
    // A new coordinator exits with 0 if another one serves the home. That one may have exited since, so start again.
    for _ in 0..MAX_STARTS {
        let (mut child, log_start) = spawn(home).map_err(|error| {
            Error::new(format!("cannot start the coordinator: {error}"))
                .hint(format!("check that you may write to {}", home.path().display()))
        })?;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let exit = child.try_wait().map_err(Error::new)?;
            if let Some((client, _)) = greet(home).await {
                return Ok(client);
            }
            match exit {
                None => {}
                Some(status) if status.success() => break,
                Some(status) => {
                    let log = home.log_file();
                    let said = read_end(&log, log_start).unwrap_or_default();
                    let cause = format!("the coordinator could not start ({status})\n{said}");
                    return Err(Error::new(cause).hint(format!("its log is {}", log.display())));
                }
            }
        }
    }
    Err(unreachable(home))
}

/// Connects to the coordinator, if one answers. Also returns its version if it is a different build.
pub async fn greet(home: &Home) -> Option<(Client, Option<String>)> {
    let channel = withy_proto::dial(home.socket()).await.ok()?;
    Client::greet(withy_proto::without_token(channel)).await.ok()
}

fn unreachable(home: &Home) -> Error {
    Error::new(format!("no coordinator answers at {}", home.socket().display())).hint(format!(
        "see {}; if a `withy serve coordinator` process is stuck, stop it and try again",
        home.log_file().display()
    ))
}

/// Starts a coordinator, which outlives this process and exits when idle. Also returns the offset at which its log begins.
fn spawn(home: &Home) -> io::Result<(Child, u64)> {
    let log = open_log(&home.log_file())?;
    let log_start = log.metadata()?.len();
    // No new process group: the coordinator calls `setsid`, which fails for a group's leader.
    let child = Command::new(std::env::current_exe()?)
        .args(["serve", "coordinator", "--on-demand"])
        .current_dir(home.path())
        // It serves later clients too, so it must not keep this one's keys and settings.
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env(HOME_VARIABLE, home.path())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log)
        .spawn()?;
    Ok((child, log_start))
}

/// Opens the log for appending. A full log is first renamed to `.old`, replacing the previous one.
fn open_log(path: &Path) -> io::Result<File> {
    if fs::metadata(path).is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        // Another client may have just done the same.
        let _ = fs::rename(path, path.with_added_extension("old"));
    }
    File::options().create(true).append(true).mode(0o600).open(path)
}

fn read_end(path: &Path, not_before: u64) -> io::Result<String> {
    let mut log = File::open(path)?;
    let start = log.metadata()?.len().saturating_sub(SHOWN_LOG_BYTES).max(not_before);
    log.seek(SeekFrom::Start(start))?;
    let mut end = Vec::new();
    log.take(SHOWN_LOG_BYTES).read_to_end(&mut end)?;
    Ok(String::from_utf8_lossy(&end).lines().map(|line| format!("  | {line}\n")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_log_is_set_aside() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("coordinator.log");
        open_log(&path).unwrap().set_len(MAX_LOG_BYTES).unwrap();
        assert_eq!(open_log(&path).unwrap().metadata().unwrap().len(), MAX_LOG_BYTES);
        open_log(&path).unwrap().set_len(MAX_LOG_BYTES + 1).unwrap();
        assert_eq!(open_log(&path).unwrap().metadata().unwrap().len(), 0);
        assert!(folder.path().join("coordinator.log.old").exists());
    }
}
