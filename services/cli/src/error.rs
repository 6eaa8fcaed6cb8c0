//! How a command ends: its exit code, and errors as a cause with a remedy.

use withy_client::ClientError;
use withy_git::GitError;
use withy_run::{PlanError, RunStatus};

use crate::server;
use crate::terminal::{Page, Tone};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exit codes, which scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    /// The run ended, and some task did not land. Or `withy apply` was refused, or `withy doctor` found a fault.
    NotAllLanded = 1,
    /// Nothing was started, or a command other than a run could not do its job.
    Refused = 2,
    /// `withy resume` can finish the run.
    Resumable = 3,
    Interrupted = 130,
}

/// Why a command could not go on.
#[derive(Debug)]
pub struct Error {
    cause: String,
    hint: Option<String>,
    exit: Exit,
}

impl Error {
    pub fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), hint: None, exit: Exit::Refused }
    }

    pub fn hint(self, remedy: impl Into<String>) -> Self {
        Self { hint: Some(remedy.into()), ..self }
    }

    pub fn with_exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    /// Says what was being done when the cause came up.
    pub fn context(self, what: &str) -> Self {
        Self { cause: format!("{what}: {}", self.cause), ..self }
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub fn remedy(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    pub fn exit(&self) -> Exit {
        self.exit
    }

    /// The cause and the remedy, for a reader who is not at a terminal.
    pub fn to_text(&self) -> String {
        self.hint.iter().fold(self.cause.clone(), |cause, hint| format!("{cause}\nHint: {hint}"))
    }

    pub fn render(&self, page: &mut Page) {
        page.put(Tone::Bad, "error: ").lines(0, Tone::Plain, &self.cause);
        if let Some(hint) = &self.hint {
            page.put(Tone::Accent, "hint: ").lines(0, Tone::Plain, hint);
        }
    }
}

/// The exit code of a command that followed a run this far.
impl From<RunStatus> for Exit {
    fn from(status: RunStatus) -> Self {
        match status {
            RunStatus::Succeeded => Self::Success,
            RunStatus::Partial | RunStatus::Failed | RunStatus::Cancelled => Self::NotAllLanded,
            RunStatus::Running | RunStatus::Paused => Self::Resumable,
        }
    }
}

impl From<GitError> for Error {
    fn from(error: GitError) -> Self {
        let hint = match &error {
            GitError::NotInstalled => "install git, and put it on PATH",
            GitError::TooOld { .. } => "upgrade git, or put a newer one first on PATH",
            GitError::NoRepository { .. } => {
                "go to a folder of your repository, make one with `git init`, or try `withy demo`"
            }
            GitError::BadName => "name it with `git config withy.repository NAME`",
            GitError::LineBreakInPath { .. } => "rename the folder",
            GitError::Io { .. } => "check its permissions, and that the disk has room",
            _ => return Self::new(error),
        };
        Self::new(error).hint(hint)
    }
}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        Self::new(error.cause()).hint(error.remedy())
    }
}

impl From<ClientError> for Error {
    fn from(error: ClientError) -> Self {
        let hint = match error {
            ClientError::Unavailable(_) => "try again in a moment",
            ClientError::Forbidden(_) => "ask the server's operator for a token that allows it",
            ClientError::Failed(_) | ClientError::Lost | ClientError::Silent { .. }
                if server::is_chosen() =>
            {
                "try again; the server's log may say more"
            }
            ClientError::Failed(_) | ClientError::Lost | ClientError::Silent { .. } => {
                "try again; the coordinator's log in withy's state folder may say more"
            }
            ClientError::Unreadable { .. } => "use the withy that started the coordinator",
            ClientError::NotFound(_) | ClientError::Refused(_) | ClientError::TooLarge { .. } => {
                return Self::new(error);
            }
        };
        Self::new(error).hint(hint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_plan_reads_as_cause_line_and_hint() {
        let error = withy_run::Plan::parse("[[task]]\nid = 'a'\nrun = 'true'\nafer = []\n");
        let text = Page::sample(80, |page| Error::from(error.unwrap_err()).render(page));
        let lines: Vec<_> = text.lines().collect();
        assert!(lines[0].starts_with("error: ") && text.contains("4 | afer = []"), "{text}");
        assert!(lines[lines.len() - 1].starts_with("hint: "), "{text}");
    }
}
