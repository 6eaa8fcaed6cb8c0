//! The agent's one way to reach its job.

use std::path::PathBuf;

use withy_run::transcript::{Entry, Instruction, Todo};

/// A sub-agent's report, or why there is none. The agent is shown either.
pub type Report = Result<String, String>;

/// What the agent needs from its job. An error from any method ends the agent at once.
pub trait Link {
    type Error;

    /// Appends to the transcript, and resolves once the entry would survive this process.
    fn store(&mut self, entry: &Entry) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Saves the worktree after a turn that may have written to it.
    ///
    /// It runs beside the next model call, and ends before anything more is stored or run, even on
    /// cancel. It is not called after the last turn: the final snapshot is the job's to take.
    fn snapshot(&mut self) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Called before each model call and each tool. Turns count from 1 at each opening, and `tool`
    /// is never the model's free text.
    fn progress(&mut self, turn: u32, tool: Option<&str>, todos: &[Todo]);

    /// Takes the messages that have come for the agent, which it is given at its next turn.
    fn notices(&mut self) -> Vec<String>;

    /// All that the user has ever said to the agent, oldest first. The transcript tells which are new.
    fn user_messages(&self) -> Vec<String>;

    /// The repository's instruction files that apply to the task or to the files in `read`, and that the agent has not had yet.
    fn instructions(&mut self, read: Vec<PathBuf>)
    -> impl Future<Output = Vec<Instruction>> + Send;

    /// The reports on the questions of the transcript's reply with this number, in order, if they have come.
    /// `is_for_work` says that the one question is a call of `Integrate`.
    fn reports(&self, turn: u64, is_for_work: bool) -> Option<Vec<Report>>;

    /// Whether the previous worker was released to wait for an answer, before it had made the last reply's calls.
    fn is_suspended(&self) -> bool;
}
