//! The classes of failure, and the response to each.

use withy_run::{Pause, words};

use crate::Home;
use crate::machine::{Attempt, Outcome, Verdict};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    ProviderFault,
    WorkerLost,
    WorkFault,
    WorktreeLost,
    Halted,
    DiskFull,
    GitKilled,
    BaseGone,
    NoWorker,
    Unplaced,
    Unworkable,
    BadConfiguration,
}

#[derive(Clone, Copy)]
pub enum Response {
    /// Do it again, while there are attempts left.
    Retry,
    GiveToAgent,
    /// Lease the job again, from its last snapshot.
    RollBack,
    /// Pause the run, until a person has mended the cause. It uses up no attempt.
    Pause(fn(String) -> Pause),
    /// Pause the task, and the run once nothing else can go on.
    PauseTask,
    /// Fail the task, and keep its work.
    Report,
    /// Start nothing.
    Abort,
}

/// Every class, with its response. `docs/reference/recovery.md` has the same rows (`the_docs_have_the_table`).
///
/// Three never end a lease: the gateway answers `ProviderFault`, the agent's loop and the train answer `WorkFault`,
/// and `BadConfiguration` is refused before there is a run.
const TABLE: [(Failure, Response); 12] = [
    (Failure::ProviderFault, Response::Retry),
    (Failure::WorkerLost, Response::Retry),
    (Failure::WorkFault, Response::GiveToAgent),
    (Failure::WorktreeLost, Response::RollBack),
    (Failure::Halted, Response::PauseTask),
    (Failure::DiskFull, Response::Pause(Pause::DiskFull)),
    (Failure::GitKilled, Response::Pause(Pause::GitKilled)),
    (Failure::BaseGone, Response::Pause(Pause::BaseGone)),
    (Failure::NoWorker, Response::Pause(Pause::NoWorker)),
    (Failure::Unplaced, Response::Pause(Pause::Unplaced)),
    (Failure::Unworkable, Response::Report),
    (Failure::BadConfiguration, Response::Abort),
];

impl Failure {
    pub fn response(self) -> Response {
        TABLE.iter().find(|(failure, _)| *failure == self).expect("the table has every class").1
    }

    /// The class of an error of withy's own. These cross processes as text, and git gives nothing else.
    pub fn of_error(cause: &str) -> Self {
        if withy_git::says_disk_is_full(cause) {
            Self::DiskFull
        } else if withy_git::says_git_was_killed(cause) {
            Self::GitKilled
        } else {
            Self::Unworkable
        }
    }

    /// Gives nothing if the response is not to pause the run.
    pub fn pause(self, cause: &str) -> Option<Pause> {
        let Response::Pause(pause) = self.response() else { return None };
        Some(pause(words::one_line(cause, 300)))
    }
}

/// What a failed command said of a full disk, if the disk is indeed full.
pub async fn starved_command(outcome: &Outcome, home: &Home) -> Option<String> {
    let output = match outcome {
        Outcome::Checked(Verdict::Red(red)) => &red.output,
        Outcome::Attempted(Attempt { own_check: Some(red), .. }) => &red.output,
        Outcome::Attempted(attempt) => attempt.report.failure()?,
        _ => return None,
    };
    withy_git::starved(output, &home.worktrees()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_docs_have_the_table() {
        let rows = include_str!("../../../docs/reference/recovery.md").lines().filter_map(|line| {
            let cells: Vec<_> = line.strip_prefix("| `")?.split(" | ").collect();
            Some((cells[0].trim_end_matches('`').to_owned(), cells[2]))
        });
        let table = TABLE.map(|(failure, response)| {
            let response = match response {
                Response::Retry => "retry",
                Response::GiveToAgent => "give to the agent",
                Response::RollBack => "roll back",
                Response::Pause(_) | Response::PauseTask => "pause",
                Response::Report => "report",
                Response::Abort => "abort",
            };
            (format!("{failure:?}"), response)
        });
        assert_eq!(rows.collect::<Vec<_>>(), table);
    }
}
