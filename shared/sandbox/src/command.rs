//! A command to run in a sandbox, its output, and the errors.

use std::{fmt, io, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

/// A shell script and its limits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub script: String,
    pub timeout: Duration,
    /// Variables added to the sandbox's own, replacing any of the same name.
    pub env: Vec<(String, String)>,
    /// The most bytes of output to keep, including the truncation marker, which is never itself cut.
    pub max_output: usize,
    /// Puts standard output in [`Output::stdout`], with a bound of its own of `max_output`.
    pub split_stdout: bool,
    /// Standard input. Without it, the command reads nothing.
    pub input: Option<String>,
}

impl Command {
    pub fn new(script: impl Into<String>, timeout: Duration, max_output: usize) -> Command {
        let script = script.into();
        Command { script, timeout, env: Vec::new(), max_output, split_stdout: false, input: None }
    }

    /// A program and its arguments, none of which the shell reads.
    pub fn of_words(words: &[impl AsRef<str>], timeout: Duration, max_output: usize) -> Command {
        Command::new(format!("exec {}", quoted(words)), timeout, max_output)
    }
}

/// Shell text that stands for exactly these words.
pub fn quoted(words: &[impl AsRef<str>]) -> String {
    let quoted = |word: &str| format!("'{}'", word.replace('\'', r"'\''"));
    Vec::from_iter(words.iter().map(|word| quoted(word.as_ref()))).join(" ")
}

/// How a command ended, and what it printed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    pub end: End,
    /// Standard output and error, in the order written. If too long, the middle is replaced by a marker.
    pub text: String,
    /// With [`Command::split_stdout`], standard output, which `text` then lacks. Otherwise empty.
    pub stdout: String,
}

/// How a command's shell ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut(Duration),
    Cancelled,
}

impl End {
    pub fn is_success(&self) -> bool {
        *self == End::Exited(0)
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            End::Exited(code) => write!(f, "exited with code {code}"),
            End::Signalled(signal) => write!(f, "was killed by signal {signal}"),
            End::TimedOut(limit) => write!(f, "timed out after {limit:?}"),
            End::Cancelled => f.write_str("was cancelled"),
        }
    }
}

/// Why a command has no [`End`]. Each message holds its cause.
#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("the command contains a NUL character, which a shell cannot be given")]
    Nul,
    #[error(
        "the command ({bytes} bytes) and its environment are too large for the system to pass to a shell"
    )]
    TooLong { bytes: usize },
    #[error("could not start {} in {}: {cause}", shell.display(), worktree.display())]
    Start { shell: PathBuf, worktree: PathBuf, cause: io::Error },
    #[error("could not wait for the command to finish: {0}")]
    Follow(io::Error),
    #[error("could not start {} as the keeper of the job's commands: {cause}", program.display())]
    KeeperStart { program: PathBuf, cause: io::Error },
    #[error("could not set up the sandbox: {0}")]
    Confine(String),
    #[error("the sandbox failed its probe: {0}")]
    Probe(String),
    #[error("the keeper process that runs the job's commands has ended")]
    KeeperGone,
    #[error("the keeper process that runs the job's commands does not answer")]
    KeeperSilent,
    /// The message of an error that arose in the keeper.
    #[error("{0}")]
    Relayed(String),
    #[error("only a sandbox with a keeper can run a command once it is abandoned")]
    NoKeeper,
}
