//! The classes of failure that keep a job from its result, and the response to each.

use crate::Home;
use crate::machine::{Outcome, Red, Verdict};
use crate::text;

const PROBE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// It died, fell silent or made no progress.
    WorkerLost,
    /// Its program could not be started.
    NoWorker,
    DiskFull,
    /// No other worker would do better.
    Unworkable,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Response {
    /// Lease the job again, while it has attempts left.
    Retry,
    /// Pause the run, until a person has done what `mend` says. It uses up no attempt.
    Pause { because: &'static str, mend: &'static str },
    /// Fail the task, and keep its work.
    Report,
}

impl Failure {
    /// The table. `docs/recovery.md` shows it.
    pub fn response(self) -> Response {
        match self {
            Self::WorkerLost => Response::Retry,
            Self::NoWorker => Response::Pause {
                because: "no worker can be started",
                mend: "check that withy is still installed",
            },
            Self::DiskFull => Response::Pause {
                because: "the disk is full",
                mend: "free some space (`withy gc` may help)",
            },
            Self::Unworkable => Response::Report,
        }
    }

    /// The class of an error of withy's own. These cross processes as text, and git gives nothing else.
    pub fn of_error(cause: &str) -> Self {
        if line_about_room(cause).is_some() { Self::DiskFull } else { Self::Unworkable }
    }

    /// What a run that pauses for this failure says. Gives nothing if the response is another.
    pub fn pause_reason(self, cause: &str) -> Option<String> {
        let Response::Pause { because, mend } = self.response() else { return None };
        Some(format!("{because} ({}): {mend}, then `withy resume`", text::one_line(cause, 300)))
    }
}

/// What a failed command said of a full disk, if the disk is indeed full. A test may print the same words.
pub async fn starved_command(outcome: &Outcome, home: &Home) -> Option<String> {
    let output = |red: &Red| line_about_room(&red.output);
    let line = match outcome {
        Outcome::Checked(Verdict::Red(red)) => output(red),
        Outcome::Attempted(attempt) => (attempt.report.failure().and_then(line_about_room))
            .or_else(|| attempt.own_check.as_ref().and_then(output)),
        _ => None,
    }?;
    let probe = home.worktrees().join(format!(".room-{}", fastrand::u64(..)));
    let written = tokio::fs::write(&probe, vec![1; PROBE_BYTES]).await;
    let _ = tokio::fs::remove_file(&probe).await;
    written.is_err_and(|error| line_about_room(&error.to_string()).is_some()).then_some(line)
}

fn line_about_room(text: &str) -> Option<String> {
    text.lines().find(|line| withy_git::says_disk_is_full(line)).map(str::to_owned)
}
