//! Runs a git command that may call the user's hooks and signer, and so may ask, refuse or hang.

use std::pin::Pin;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;

use super::process_tree;

/// How much of the end of each output is kept.
const KEPT_BYTES: usize = 16 << 10;
/// A hook may leave a daemon behind that holds the pipes open.
const DRAIN_LIMIT: Duration = Duration::from_millis(200);
const SIGNAL_LIMIT: Duration = Duration::from_millis(50);

/// How long to wait for the user's hooks and signer.
pub struct HookWait<'a> {
    /// The limit for each git command.
    pub limit: Duration,
    /// With a terminal, hooks and the signer may ask for a passphrase, and their messages go straight to the user.
    pub has_terminal: bool,
    /// Resolves when the user asks to stop.
    pub interrupt: Pin<&'a mut (dyn Future<Output = ()> + Send)>,
}

/// A git command that did not succeed.
#[derive(Debug, thiserror::Error)]
#[error("{what} {how}{}{output}", if output.is_empty() { "" } else { ":\n" })]
pub struct CommandError {
    what: &'static str,
    pub how: Ending,
    /// The end of what it printed, unless that went to the terminal.
    output: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Ending {
    #[error("failed")]
    Failed,
    #[error("did not end within {} s, and was stopped", .0.as_secs())]
    TimedOut(Duration),
    #[error("was interrupted")]
    Interrupted,
}

impl HookWait<'_> {
    /// Gives the command's standard output. After a failure, nothing more may be run.
    pub(super) async fn run(
        &mut self,
        what: &'static str,
        mut command: Command,
        input: &str,
    ) -> Result<Vec<u8>, CommandError> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        if !self.has_terminal {
            // A process group of its own lets orphans be found, but only the foreground group may read a terminal.
            command.stderr(Stdio::piped()).process_group(0);
        }
        let failure = |how, output| CommandError { what, how, output };
        let mut child =
            command.spawn().map_err(|error| failure(Ending::Failed, error.to_string()))?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let ending = {
            let feed = async {
                if let Some(mut stdin) = pipes.0 {
                    // If git stops reading, its exit code says more than the broken pipe.
                    let _ = stdin.write_all(input.as_bytes()).await;
                }
            };
            let talk = async {
                tokio::join!(feed, keep_end(pipes.1, &mut stdout), keep_end(pipes.2, &mut stderr))
            };
            let wait = async {
                let ending = tokio::select! {
                    biased;
                    () = &mut self.interrupt => Ending::Interrupted,
                    status = child.wait() => {
                        return (!status.is_ok_and(|it| it.success())).then_some(Ending::Failed);
                    }
                    () = withy_system::expiry(self.limit) => Ending::TimedOut(self.limit),
                };
                process_tree::end(&mut child).await;
                Some(ending)
            };
            tokio::pin!(talk, wait);
            tokio::select! {
                _ = &mut talk => wait.await,
                ending = &mut wait => {
                    let _ = timeout(DRAIN_LIMIT, talk).await;
                    ending
                }
            }
        };
        let Some(how) = ending else { return Ok(stdout) };
        // Ctrl-C reaches git too, and its death may be noticed first.
        let is_interrupted = matches!(how, Ending::Failed)
            && timeout(SIGNAL_LIMIT, &mut self.interrupt).await.is_ok();
        let how = if is_interrupted { Ending::Interrupted } else { how };
        stdout.append(&mut stderr);
        Err(failure(how, String::from_utf8_lossy(&stdout).trim().to_owned()))
    }
}

async fn keep_end(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    let mut buffer = vec![0; KEPT_BYTES];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        kept.extend(&buffer[..length]);
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    }
}
