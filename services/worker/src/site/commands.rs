//! Runs the plan's commands at a site, and says how they failed.

use std::time::Duration;

use withy_run::job::Red;
use withy_run::transcript::Entry;
use withy_run::words;
use withy_sandbox::{Command, End, Output};
use withy_telemetry::{Span, names};

use super::{Site, denied, environment};
use crate::WorkerError;

/// How much of a command's output is kept, from its start and its end.
pub(super) const MAX_OUTPUT_BYTES: usize = 256 << 10;

/// How much of a check's output is read for its tests.
pub const MAX_LOG_BYTES: usize = 8 << 20;
/// How much of a failed command's output goes into a reason.
const REASON_OUTPUT_CHARS: usize = 1500;

/// How many of an output's last lines are searched for signs that its program was killed.
const LAST_LINES: usize = 20;

/// How a shell reports a program that wrote to a pipe whose reader had gone.
const BROKEN_PIPE: End = End::Exited(141);
const BROKEN_PIPE_HINT: &str = ", which a pipe gives when a later part, such as `head` or `grep -q`, stops reading: \
                                with `pipefail` that is a failure, so have it read to the end";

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
        // Scrub any output that may reach an agent, which can also read its own transcript.
        if !output.end.is_success() || self.job.task().is_some() && step != Step::Task {
            output.text = denied::scrub(self, output.text).await?;
        }
        if step != Step::Task {
            // Make paths relative, since the output is read by agents that work in other worktrees.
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
                has_timed_out: matches!(end, End::TimedOut(_)),
                output: output.text,
                ..Red::default()
            })),
        }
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
