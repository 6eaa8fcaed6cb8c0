//! The classes of failure, and the response to each.

use crate::Home;
use crate::machine::{Outcome, Red, Verdict};
use crate::text;

const PROBE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    ProviderFault,
    WorkerLost,
    WorkFault,
    WorktreeLost,
    Halted,
    DiskFull,
    GitKilled,
    NoWorker,
    Unworkable,
    BadConfiguration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Response {
    /// Do it again, while there are attempts left.
    Retry,
    GiveToAgent,
    /// Lease the job again, from its last snapshot.
    RollBack,
    /// Pause the run, until a person has done what `mend` says. It uses up no attempt.
    Pause {
        because: &'static str,
        mend: &'static str,
    },
    /// Pause the task, and the run once nothing else can go on.
    PauseTask,
    /// Fail the task, and keep its work.
    Report,
    /// Start nothing.
    Abort,
}

/// Every class, with its response. `docs/recovery.md` has the same rows (`the_docs_have_the_table`).
///
/// Three never end a lease: the gateway answers `ProviderFault`, the agent's loop and the train answer `WorkFault`,
/// and `BadConfiguration` is refused before there is a run.
const TABLE: [(Failure, Response); 10] = [
    (Failure::ProviderFault, Response::Retry),
    (Failure::WorkerLost, Response::Retry),
    (Failure::WorkFault, Response::GiveToAgent),
    (Failure::WorktreeLost, Response::RollBack),
    (Failure::Halted, Response::PauseTask),
    (
        Failure::DiskFull,
        Response::Pause {
            because: "the disk is full",
            mend: "free some space (`withy gc` may help)",
        },
    ),
    (
        Failure::GitKilled,
        Response::Pause {
            because: "git was killed",
            mend: "check that the machine has memory to spare",
        },
    ),
    (
        Failure::NoWorker,
        Response::Pause {
            because: "no worker can be started",
            mend: "check that withy is still installed",
        },
    ),
    (Failure::Unworkable, Response::Report),
    (Failure::BadConfiguration, Response::Abort),
];

impl Failure {
    pub fn response(self) -> Response {
        TABLE.iter().find(|(failure, _)| *failure == self).expect("the table has every class").1
    }

    /// The class of an error of withy's own. These cross processes as text, and git gives nothing else.
    pub fn of_error(cause: &str) -> Self {
        if line_about_room(cause).is_some() {
            Self::DiskFull
        } else if withy_git::says_git_was_killed(cause) {
            Self::GitKilled
        } else {
            Self::Unworkable
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_docs_have_the_table() {
        let rows = include_str!("../../../docs/recovery.md").lines().filter_map(|line| {
            let cells: Vec<_> = line.strip_prefix("| `")?.split(" | ").collect();
            Some((cells[0].trim_end_matches('`').to_owned(), cells[2]))
        });
        let table = TABLE.map(|(failure, response)| {
            let response = match response {
                Response::Retry => "retry",
                Response::GiveToAgent => "give to the agent",
                Response::RollBack => "roll back",
                Response::Pause { .. } | Response::PauseTask => "pause",
                Response::Report => "report",
                Response::Abort => "abort",
            };
            (format!("{failure:?}"), response)
        });
        assert_eq!(rows.collect::<Vec<_>>(), table);
    }
}
