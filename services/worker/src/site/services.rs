//! A job's own services, such as a database.
//!
//! Their commands run in the user's checkout and not in the worktree, where an agent could have rewritten them. A
//! server has no checkout, and runs them in `/`.

use std::ffi::OsString;
use std::path::Path;

use tokio_util::sync::CancellationToken;
use withy_run::job::Job;
use withy_sandbox::{Command, Output, Sandbox};
use withy_telemetry::{Span, names};

use super::commands::{MAX_OUTPUT_BYTES, end_of};
use crate::WorkerError;

pub struct Services<'a> {
    job: &'a Job,
    sandbox: Sandbox,
    /// What `up` printed for the job's environment.
    pub variables: Vec<(String, String)>,
}

impl<'a> Services<'a> {
    /// `None` if the plan has no services. From here on `down` is sure to run, even if this process is killed.
    pub async fn open(
        job: &'a Job,
        keeper: &Path,
        env: Vec<(OsString, OsString)>,
    ) -> Result<Option<Self>, WorkerError> {
        if job.settings.services == withy_run::Services::default() {
            return Ok(None);
        }
        let folder = if job.is_on_server() { "/".into() } else { job.repository.root.clone() };
        let services =
            Self { job, sandbox: Sandbox::kept(keeper, folder, env).await?, variables: Vec::new() };
        services.arm().await?;
        Ok(Some(services))
    }

    pub async fn up(&mut self, cancel: &CancellationToken) -> Result<(), WorkerError> {
        let Some(up) = &self.job.settings.services.up else { return Ok(()) };
        let span = Span::step(self.job.trace, names::SERVICES);
        let Output { end, text, stdout } =
            self.sandbox.run(Command { split_stdout: true, ..self.command(up) }, cancel).await?;
        self.variables = stdout.lines().filter_map(variable).collect();
        self.arm().await?;
        if end.is_success() || cancel.is_cancelled() {
            return Ok(());
        }
        span.fail("command_failed");
        // Leave the variables out of the error: they may be passwords.
        let chatter: Vec<_> =
            stdout.lines().filter(|line| variable(line).is_none()).chain(text.lines()).collect();
        Err(WorkerError::Services(format!("`services.up` {end}\n{}", end_of(&chatter.join("\n")))))
    }

    /// Runs `down` and ends what `up` left running. Gives a warning if `down` failed.
    pub async fn down(self) -> Option<String> {
        let mut warning = None;
        if let Some(down) = &self.job.settings.services.down {
            let _span = Span::step(self.job.trace, names::SERVICES);
            warning = match self.sandbox.run(self.command(down), &CancellationToken::new()).await {
                Ok(output) if output.end.is_success() => None,
                Ok(output) => {
                    Some(format!("`services.down` {}: {}", output.end, end_of(&output.text)))
                }
                Err(error) => Some(format!("`services.down` could not be run: {error}")),
            };
        }
        self.sandbox.close().await;
        warning
    }

    async fn arm(&self) -> Result<(), WorkerError> {
        match &self.job.settings.services.down {
            Some(down) => Ok(self.sandbox.on_abandon(self.command(down)).await?),
            None => Ok(()),
        }
    }

    fn command(&self, script: &str) -> Command {
        Command {
            env: self.variables.clone(),
            ..Command::new(
                withy_policy::strict(script),
                self.job.settings.check_timeout,
                MAX_OUTPUT_BYTES,
            )
        }
    }
}

/// Reads `NAME=value`, also as a shell script would have it: after `export`, or with the value in quotes.
fn variable(line: &str) -> Option<(String, String)> {
    let line = line.trim();
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let unquoted =
        ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
    (is_name && !value.contains('\0'))
        .then(|| (name.to_owned(), unquoted.unwrap_or(value).to_owned()))
}

#[cfg(test)]
mod tests {
    use super::variable;

    #[test]
    fn only_assignments_become_variables() {
        let lines = [
            "URL=db://h/?a=b\r",
            "export TOKEN='a b'",
            "EMPTY=",
            "started with n=3",
            "=x",
            "9=x",
            "ready",
        ];
        let found: Vec<_> = lines
            .into_iter()
            .filter_map(variable)
            .map(|(name, value)| format!("{name}|{value}"))
            .collect();
        assert_eq!(found, ["URL|db://h/?a=b", "TOKEN|a b", "EMPTY|"]);
    }
}
