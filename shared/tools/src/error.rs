//! What a model is told when a call goes wrong: the cause, and what to do instead.

use std::io;

use withy_sandbox::SandboxError;

use crate::Outcome;

const NO_DETOUR: &str = "Do not try to get the same effect another way. Go on without it, and if \
    your task needs it, say so in your summary.";

#[derive(Debug, thiserror::Error)]
pub(crate) enum ToolError {
    #[error("There is no tool named `{name}`. The tools are: {known}.")]
    UnknownTool { name: String, known: String },
    #[error(
        "The arguments end before their JSON is complete, so nothing was run. If your reply ran \
         out of room, send less in one call: write a long file in parts."
    )]
    CutOff,
    #[error("The arguments are not valid JSON: {0}. Send them again as one JSON object.")]
    NotJson(serde_json::Error),
    #[error("Bad arguments: {problem}. {tool} takes one JSON object with: {fields}.")]
    BadInput { problem: String, tool: String, fields: String },
    #[error("`{path}` is not a usable path: {reason}.")]
    BadPath { path: String, reason: &'static str },
    #[error(
        "`{path}` leads outside your worktree. Name files relative to the worktree's root{}.{}",
        instead.as_ref().map(|path| format!(", as in `{path}`")).unwrap_or_default(),
        in_full.as_ref().map(|path| format!(" In full, that is `{path}`.")).unwrap_or_default()
    )]
    Outside { path: String, instead: Option<String>, in_full: Option<String> },
    #[error("`{0}` is git's own data, which cannot be written. Run git with Bash instead.")]
    GitData(String),
    #[error("You may not write `{path}`: {reason}")]
    Refused { path: String, reason: String },
    #[error("This call is denied: {0}. {NO_DETOUR}")]
    Denied(String),
    #[error(
        "This call needs a person's approval ({why}), and did not get it: {reason}. {NO_DETOUR}"
    )]
    Unapproved { why: String, reason: String },
    #[error(
        "Nothing may be changed or run yet. Explore with Read, Grep and Glob, then state your plan with ExitPlanMode."
    )]
    Unplanned,
    #[error("{0}")]
    Advice(String),
    #[error("A hook blocked this call: {0}")]
    Blocked(String),
    #[error("Not finished, as a hook objects. Correct this, then call Finish again:\n{0}")]
    NotFinished(String),
    #[error("Your task has been ended: {0}")]
    Halted(String),
    #[error("`{0}` does not exist. Glob finds files by name.")]
    Missing(String),
    #[error(
        "`{0}` is gone: saved output does not outlast a pause or a repair. Make the call again."
    )]
    OutputGone(String),
    #[error("`{0}` is a folder. Name a file; Glob lists those in a folder.")]
    Folder(String),
    #[error("`{0}` is a pipe, socket or device. File tools work only on ordinary files.")]
    Special(String),
    #[error("`{0}` has changed since you read it, and was not overwritten. Read it again first.")]
    Changed(String),
    #[error("`{path}` can't be shown: {why}.")]
    Undecodable { path: String, why: String },
    #[error("`{path}` is binary ({bytes} bytes). Inspect it with Bash.")]
    Binary { path: String, bytes: u64 },
    #[error("`{path}` has {lines} lines, so offset {offset} is past its end.")]
    PastEnd { path: String, lines: u64, offset: u64 },
    #[error("Could not {action} `{path}`: {cause}.")]
    Io { action: &'static str, path: String, cause: io::Error },
    #[error("`{path}` was not changed. {cause}")]
    Edit { path: String, cause: String },
    #[error("The pattern is not a valid {kind}: {cause}")]
    BadPattern { kind: &'static str, cause: String },
    #[error("Nothing was run: {0}.")]
    NotRun(SandboxError),
    #[error("It is unknown whether the command ran, so look before you repeat it: {0}.")]
    LostTrack(SandboxError),
    #[error("The call was cancelled.")]
    Cancelled,
    #[error("The tool stopped unexpectedly: {0}.")]
    Crashed(#[from] tokio::task::JoinError),
}

impl From<SandboxError> for ToolError {
    fn from(error: SandboxError) -> ToolError {
        match error {
            SandboxError::Nul | SandboxError::TooLong { .. } | SandboxError::Start { .. } => {
                ToolError::NotRun(error)
            }
            _ => ToolError::LostTrack(error),
        }
    }
}

impl From<ToolError> for Outcome {
    fn from(error: ToolError) -> Outcome {
        let output = error.to_string();
        let halt = if let ToolError::Halted(reason) = error { Some(reason) } else { None };
        Outcome { output, is_error: true, halt, ..Outcome::default() }
    }
}
