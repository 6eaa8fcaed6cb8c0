//! The classes of failure, and the response to each.

use withy_git::GitError;
use withy_run::{Pause, words};

/// Why a job or a merge produced no result.
pub struct Failure {
    pub class: FailureClass,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureClass {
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
    /// Pause the run until a person has fixed the cause. It uses up no attempt.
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
const TABLE: [(FailureClass, Response); 12] = [
    (FailureClass::ProviderFault, Response::Retry),
    (FailureClass::WorkerLost, Response::Retry),
    (FailureClass::WorkFault, Response::GiveToAgent),
    (FailureClass::WorktreeLost, Response::RollBack),
    (FailureClass::Halted, Response::PauseTask),
    (FailureClass::DiskFull, Response::Pause(Pause::DiskFull)),
    (FailureClass::GitKilled, Response::Pause(Pause::GitKilled)),
    (FailureClass::BaseGone, Response::Pause(Pause::BaseGone)),
    (FailureClass::NoWorker, Response::Pause(Pause::NoWorker)),
    (FailureClass::Unplaced, Response::Pause(Pause::Unplaced)),
    (FailureClass::Unworkable, Response::Report),
    (FailureClass::BadConfiguration, Response::Abort),
];

impl FailureClass {
    pub fn response(self) -> Response {
        TABLE.iter().find(|(failure, _)| *failure == self).expect("the table has every class").1
    }

    pub fn because(self, cause: impl Into<String>) -> Failure {
        Failure { class: self, cause: cause.into() }
    }
}

impl Failure {
    /// A lost worker. Another worker may succeed.
    pub fn lost(cause: impl Into<String>) -> Self {
        FailureClass::WorkerLost.because(cause)
    }

    /// An error in withy itself, or a full disk, which git reports only in the text of its message.
    pub fn broken(cause: String) -> Self {
        let is_full = withy_git::says_disk_is_full(&cause);
        if is_full { FailureClass::DiskFull } else { FailureClass::Unworkable }.because(cause)
    }

    /// `what` is the prefix to put before the error's message.
    pub fn of_git(what: &str, error: GitError) -> Self {
        let cause = format!("{what}{error}");
        match error {
            GitError::Killed { .. } => FailureClass::GitKilled.because(cause),
            _ => Self::broken(cause),
        }
    }

    /// Returns `None` unless the response is to pause the run.
    pub fn pause(&self) -> Option<Pause> {
        let Response::Pause(pause) = self.class.response() else { return None };
        Some(pause(words::one_line(&self.cause, 300)))
    }
}

impl From<GitError> for Failure {
    fn from(error: GitError) -> Self {
        Self::of_git("the store failed: ", error)
    }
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
