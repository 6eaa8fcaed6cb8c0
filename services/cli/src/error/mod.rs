//! How a command ends: its exit code, and errors as a cause with a remedy.

mod hints;

use withy_run::RunStatus;

pub use self::hints::offer_flags;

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
    may_pass: bool,
}

impl Error {
    pub fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), hint: None, exit: Exit::Refused, may_pass: false }
    }

    /// An error that leaves the run for `withy resume` to finish.
    pub fn resumable(run: &str, cause: impl ToString) -> Self {
        Self::new(cause)
            .hint(format!("the work so far is kept; continue with `withy resume {run}`"))
            .with_exit(Exit::Resumable)
    }

    pub fn hint(self, remedy: impl Into<String>) -> Self {
        Self { hint: Some(remedy.into()), ..self }
    }

    pub fn with_exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    /// Sets whether the error is transient: a network or server fault that may go away on a retry.
    pub fn passing(self, may_pass: bool) -> Self {
        Self { may_pass, ..self }
    }

    pub fn may_pass(&self) -> bool {
        self.may_pass
    }

    /// Prefixes the cause with what was being done.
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
}

/// The exit code of a command that followed a run until it had this status.
impl From<RunStatus> for Exit {
    fn from(status: RunStatus) -> Self {
        match status {
            RunStatus::Succeeded => Self::Success,
            RunStatus::Partial | RunStatus::Failed | RunStatus::Cancelled => Self::NotAllLanded,
            RunStatus::Running | RunStatus::Paused => Self::Resumable,
        }
    }
}

/// For a command that either does its job or fails.
impl From<()> for Exit {
    fn from((): ()) -> Self {
        Self::Success
    }
}
