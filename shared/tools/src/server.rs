//! A program in the sandbox that is spoken to over its standard input and output.

use std::time::Duration;

use tokio::{task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;
use withy_sandbox::{Command, Output, Pipes, Sandbox, SandboxError, explain_denial};

/// A nominal timeout: the server ends with its job, long before this.
const LIFE: Duration = Duration::from_hours(7 * 24);
const ERROR_BYTES: usize = 1_000;
/// How long after its pipes have closed it may take to end.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

/// Dropping it ends the program.
pub(crate) struct Server(JoinSet<Result<Output, SandboxError>>);

impl Server {
    /// `words` are the program and its arguments, none of which the shell reads.
    pub(crate) fn start(
        sandbox: &Sandbox,
        words: &[impl AsRef<str>],
        env: Vec<(String, String)>,
    ) -> Result<(Server, Pipes), SandboxError> {
        let command = Command { env, ..Command::of_words(words, LIFE, ERROR_BYTES) };
        let (pipes, run) = sandbox.piped(command, CancellationToken::new())?;
        let mut task = JoinSet::new();
        task.spawn(run);
        Ok((Server(task), pipes))
    }

    /// Waits briefly for the program to exit, and describes its failure, if any.
    pub(crate) async fn last_words(&mut self) -> Option<String> {
        match timeout(EXIT_LIMIT, self.0.join_next()).await.ok()??.ok()? {
            Ok(Output { end, .. }) if end.is_success() => None,
            Ok(Output { end, text, .. }) => {
                let remedy = explain_denial(&text).map(|denial| format!("; {}", denial.for_user));
                Some(format!("it {end}: {}{}", text.trim(), remedy.unwrap_or_default()))
            }
            Err(error) => Some(error.to_string()),
        }
    }
}
