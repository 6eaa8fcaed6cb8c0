//! Where a job is done: its worktree, its sandbox and its stream.

mod access;
mod agent_home;
pub mod checkout;
pub mod denied;
pub mod environment;
mod fixed_path;
pub mod hooks;
mod ports;
pub mod seed;
mod services;
mod sites;

use std::path::{Path, PathBuf};
use std::time::Duration;

use withy_git::Worktree;
use withy_policy::Places;
use withy_run::job::{Job, Red};
use withy_run::transcript::Entry;
use withy_run::words;
use withy_sandbox::{Command, End, Output, Sandbox, SandboxError};
use withy_telemetry::{Span, names};

pub use self::agent_home::AgentHome;
use self::checkout::Contents;
use self::environment::Environment;
pub use self::sites::Sites;
use crate::WorkerError;
use crate::stream::Stream;

/// How much of a command's output is kept, from its start and its end.
const MAX_OUTPUT_BYTES: usize = 256 << 10;

/// How much of a check's output is read for its tests.
pub const MAX_LOG_BYTES: usize = 8 << 20;
/// How much of a failed command's output goes into a reason.
const REASON_OUTPUT_CHARS: usize = 1500;

/// How many of an output's last lines may say that its program was killed.
const LAST_LINES: usize = 20;

/// How a shell reports a program that wrote to a pipe whose reader had gone.
const BROKEN_PIPE: End = End::Exited(141);
const BROKEN_PIPE_HINT: &str = ", which a pipe gives when a later part, such as `head` or `grep -q`, stops reading: \
                                with `pipefail` that is a failure, so have it read to the end";

pub struct Site<'a> {
    pub job: &'a Job,
    pub stream: &'a mut Stream,
    pub sandbox: Sandbox,
    /// Where the hooks of a project that is not trusted run, if there are any.
    pub read_only: Option<Sandbox>,
    pub worktree: Worktree,
    pub places: Places,
    /// Where files wait while hooks run with the user's copies in their place.
    pub project: PathBuf,
    /// Where an agent's transcript and its large results are, for it to read.
    pub outputs: PathBuf,
    /// Where a check's runners report their tests.
    pub probes: PathBuf,
    /// The commands' environment.
    pub env: Environment,
    /// withy itself.
    pub program: &'a Path,
    /// Set if the job is an outside agent's.
    pub agent_home: Option<&'a AgentHome>,
}

/// One of the plan's commands.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Setup,
    Task,
    OwnCheck,
    Regenerate,
    Fix,
    Check,
}

impl Site<'_> {
    /// Fails if the worktree or the keeper is gone. What was seen since then says nothing of the job's work.
    pub fn check_intact(&self) -> Result<(), WorkerError> {
        if self.worktree.is_lost() {
            return Err(WorkerError::WorktreeLost);
        }
        if self.sandbox.is_gone() {
            return Err(SandboxError::KeeperGone.into());
        }
        Ok(())
    }

    /// Runs one of the plan's commands, with `env` beside the job's variables.
    pub async fn execute(
        &mut self,
        step: Step,
        script: &str,
        mut env: Vec<(String, String)>,
    ) -> Result<Output, WorkerError> {
        self.worktree.attach().await?;
        if matches!(step, Step::Setup | Step::Regenerate) {
            env.extend(environment::proxy_variables(self.job, &self.job.gateway.setup_token));
        }
        if step == Step::Setup {
            env.extend(self.job.inputs.setup_secrets.clone());
        }
        let script = withy_policy::strict(script);
        let limit = self.time_limit(step);
        let kept = if matches!(step, Step::Check | Step::OwnCheck) {
            MAX_LOG_BYTES
        } else {
            MAX_OUTPUT_BYTES
        };
        let command = Command { env, ..Command::new(script, limit, kept) };
        let output = self.sandbox.run(command, &self.stream.cancellation()).await?;
        self.check_intact().map(|()| output)
    }

    /// Runs a command, and says how it failed if it did. A task's transcript gets its output.
    pub async fn run(&mut self, step: Step, script: &str) -> Result<Option<Red>, WorkerError> {
        let (output, _) = self.execute_traced(step, script, Vec::new()).await?;
        self.judge(step, script, output).await
    }

    /// As `execute`, in a span of its own.
    pub async fn execute_traced(
        &mut self,
        step: Step,
        script: &str,
        mut env: Vec<(String, String)>,
    ) -> Result<(Output, Span), WorkerError> {
        self.stream.show(step.label());
        let span = Span::step(self.job.trace, step.span());
        env.push(("TRACEPARENT".to_owned(), span.traceparent().to_string()));
        let output = self.execute(step, script, env).await?;
        if let End::Exited(code) = output.end {
            span.record_count(names::EXIT_CODE, code.into());
        }
        match output.end {
            End::Cancelled => span.stop(),
            end if !end.is_success() => span.fail("command_failed"),
            _ => {}
        }
        Ok((output, span))
    }

    /// Says how a command failed, if it did.
    pub async fn judge(
        &mut self,
        step: Step,
        script: &str,
        mut output: Output,
    ) -> Result<Option<Red>, WorkerError> {
        // An agent can read its transcript.
        if !output.end.is_success() || self.job.task().is_some() && step != Step::Task {
            output.text = denied::scrub(self, output.text).await?;
        }
        if step != Step::Task {
            // Whoever reads it has the same files in another worktree.
            output.text = output.text.replace(&format!("{}/", self.worktree.root().display()), "");
        }
        if let Some(denial) = withy_sandbox::explain_denial(&output.text)
            .filter(|_| self.places.is_sandboxed && !output.end.is_success())
        {
            self.stream.warn(denial.for_user).await?;
        }
        if self.job.task().is_some() {
            let label = step.label().to_owned();
            let command = script.to_owned();
            let end = output.end.to_string();
            let output = words::keep_ends_in_bytes(output.text.clone(), MAX_OUTPUT_BYTES);
            self.stream.store_entry(&Entry::Command { label, command, end, output }).await?;
        }
        match output.end {
            End::Cancelled => Err(WorkerError::Cancelled),
            end if end.is_success() => Ok(None),
            end => Ok(Some(Red {
                failure: format!(
                    "{} {end}{}",
                    step.subject(),
                    if end == BROKEN_PIPE { BROKEN_PIPE_HINT } else { "" }
                ),
                never_began: step == Step::Setup
                    || step == Step::Check && shell_refused(script, end, &output.text),
                was_killed: was_killed(end, &output.text),
                output: output.text,
                ..Red::default()
            })),
        }
    }

    /// Copies the user's included files in and runs `setup`. Neither is any part of the job's work.
    pub async fn set_up(&mut self) -> Result<Option<Red>, WorkerError> {
        self.worktree.include(&self.job.inputs.files).await?;
        let Some(setup) = &self.job.settings.setup else { return Ok(None) };
        // What is there already is the job's own, and must be told apart from what `setup` changes.
        self.snapshot().await?;
        let is_revealing = self.worktree.reveal(&self.job.inputs.files).await?;
        let red = self.run_setup(setup, is_revealing).await;
        if is_revealing {
            self.worktree.conceal(&self.job.inputs.files).await?;
        }
        // A lock file that `setup` has refreshed would look done to the job, and yet not land.
        let may_write =
            |file: &PathBuf| self.job.task().is_none_or(|it| it.may_write(file).is_ok());
        let mut locks = self.worktree.edited().await?;
        locks.retain(|file| is_lock_file(file) && may_write(file));
        self.worktree.restore(&locks).await?;
        self.worktree.disown_changes().await?;
        red
    }

    /// The same, where no snapshot is to come.
    pub async fn set_up_for_check(&mut self) -> Result<Option<Red>, WorkerError> {
        self.worktree.include(&self.job.inputs.files).await?;
        let Some(setup) = &self.job.settings.setup else { return Ok(None) };
        self.run_setup(setup, false).await
    }

    async fn run_setup(
        &mut self,
        setup: &str,
        is_revealing: bool,
    ) -> Result<Option<Red>, WorkerError> {
        let red = self.run(Step::Setup, setup).await;
        // What it left running has the secrets or the denied files, where later commands could read them.
        if is_revealing || !self.job.inputs.setup_secrets.is_empty() {
            self.sandbox.stop_all().await;
        }
        red
    }

    /// The last snapshot as a commit, for a check to be given.
    pub async fn commit(&self, subject: &str) -> Result<Contents, WorkerError> {
        if *self.worktree.stored() == self.job.start {
            return Ok(Contents::to_check(self.job.start.clone(), None));
        }
        let (commit, pack) = self.worktree.commit(subject).await?;
        Ok(Contents::to_check(commit, Some(pack)))
    }

    /// Stores the worktree's files with the coordinator, if they have changed.
    pub async fn snapshot(&mut self) -> Result<(), WorkerError> {
        let span = Span::step(self.job.trace, names::SNAPSHOT);
        let snapshot = self.worktree.snapshot().await;
        self.check_intact()?;
        let snapshot = snapshot.map_err(|cause| {
            span.fail("git_failed");
            WorkerError::Snapshot { worktree: self.worktree.root().to_owned(), cause }
        })?;
        if let Some((commit, pack)) = snapshot {
            if let Some(objects) = self.worktree.new_lfs_objects(&commit).await? {
                self.stream.store_lfs(objects).await?;
            }
            self.stream.store_snapshot(&commit, pack).await?;
            self.worktree.mark_stored(commit);
        }
        Ok(())
    }

    /// Says that the last snapshot has all that the transcript speaks of, if it has.
    pub async fn confirm_snapshot(&mut self) -> Result<(), WorkerError> {
        match self.worktree.omitted() {
            None => self.stream.confirm_snapshot(self.worktree.stored()).await,
            Some(_) => Ok(()),
        }
    }

    /// Stores all of the job's work. Nothing may write while this is done, or after it.
    pub async fn last_snapshot(&mut self) -> Result<(), WorkerError> {
        self.sandbox.stop_all().await;
        self.check_intact()?;
        self.worktree.prepare_last_snapshot().await?;
        self.snapshot().await
    }

    fn time_limit(&self, step: Step) -> Duration {
        match (step, self.job.task()) {
            (Step::Task, Some(task)) => task.limits.timeout,
            _ => self.job.settings.check_timeout,
        }
    }
}

impl Step {
    fn label(self) -> &'static str {
        match self {
            Self::Setup => "setup",
            Self::Task => "command",
            Self::OwnCheck | Self::Check => "check",
            Self::Regenerate => "regenerate",
            Self::Fix => "fix",
        }
    }

    fn subject(self) -> &'static str {
        match self {
            Self::Setup => "`setup`",
            Self::Task => "its command",
            Self::OwnCheck => "its own check",
            Self::Regenerate => "`merge.regenerate`",
            Self::Fix => "`fix`",
            Self::Check => "the check",
        }
    }

    fn span(self) -> &'static str {
        match self {
            Self::Setup => names::SETUP,
            Self::OwnCheck => names::TASK_CHECK,
            Self::Fix => names::FIX,
            Self::Task | Self::Regenerate | Self::Check => names::COMMAND,
        }
    }
}

fn is_lock_file(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    [".lock", "-lock.json", "-lock.yaml", "go.sum"].iter().any(|end| name.ends_with(end))
}

/// The end of a command's output, for a reason.
pub fn end_of(output: &str) -> String {
    words::end_of(output, REASON_OUTPUT_CHARS)
}

/// Whether the command, or a program that it ran, was ended by SIGKILL or SIGTERM, or ran out of memory.
fn was_killed(end: End, output: &str) -> bool {
    let signs = [
        "] Killed",
        "] Terminated",
        "] Error 137",
        "] Error 143",
        "SIGKILL",
        "signal: killed",
        "Cannot allocate memory",
        "out of memory",
    ];
    match end {
        End::Signalled(9 | 15) | End::Exited(137 | 143) => true,
        End::Exited(_) => {
            let mut last = output.lines().rev().take(LAST_LINES);
            last.any(|line| {
                signs.iter().any(|sign| line.contains(sign))
                    || line.contains(" Killed  ")
                    || line == "Killed"
            })
        }
        _ => false,
    }
}

/// Whether the shell could not read the script, or find or run a program that it names. A test that calls something
/// that does not exist yet also exits with 127, but it did begin.
fn shell_refused(script: &str, end: End, output: &str) -> bool {
    let mut words = script
        .split(|c: char| c.is_whitespace() || "\"';&|()".contains(c))
        .filter(|word| !word.is_empty());
    match end {
        End::Exited(126 | 127) => words.any(|word| output.contains(&format!(": {word}: "))),
        End::Exited(2) => output.lines().next().is_some_and(|line| line.contains("sh: -c: ")),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_is_told_from_a_test_that_misses_something() {
        assert!(shell_refused(
            "cd app && pytest -q",
            End::Exited(127),
            "bash: line 1: pytest: command not found\n"
        ));
        assert!(shell_refused(
            "./test.sh",
            End::Exited(126),
            "bash: line 1: ./test.sh: Permission denied\n"
        ));
        assert!(!shell_refused(
            "./test.sh",
            End::Exited(127),
            "./test.sh: line 3: export_csv: command not found\n"
        ));
        assert!(!shell_refused(
            "make test",
            End::Exited(2),
            "make: *** No rule to make target 'test'.  Stop.\n"
        ));
    }
}
