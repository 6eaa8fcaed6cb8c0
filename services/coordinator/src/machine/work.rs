//! Tasks' work, its merges and checks, and what can be wrong with it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use withy_git::{Changes, FileChange, ObjectId};
use withy_run::job::{Checked, FailedTest, Red};
use withy_run::{Cause, Names, Reason, TaskStatus, wire_enum, words};

use super::ids::TaskIndex;

/// How much of a command's output a task's reason holds.
const REASON_OUTPUT_CHARS: usize = 1000;

/// What a task changed: one commit on top of `start`.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    pub start: ObjectId,
    pub commit: ObjectId,
    pub files: Vec<FileChange>,
    /// Whether it holds a secret or is too large, so that it stays out of the user's repository.
    pub is_withheld: bool,
}

/// Tasks' work, merged one after another.
#[derive(Debug)]
pub struct Stack {
    /// The last commit.
    pub tip: ObjectId,
    pub tree: ObjectId,
    pub entries: Vec<StackEntry>,
    /// The tasks that were left out, with the files that did not merge.
    pub conflicts: Vec<(TaskIndex, Vec<PathBuf>)>,
}

/// One task in a stack.
#[derive(Debug)]
pub struct StackEntry {
    pub task: TaskIndex,
    /// `None` if its changes were already there.
    pub work: Option<Work>,
}

/// Tasks' work, merged on top of the head. With no tasks, it is the base.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub tree: ObjectId,
    pub tasks: Vec<TaskIndex>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    pub checked: Checked,
    pub fix: Option<Fix>,
}

/// A commit of what `fix` changed in the candidate `parent`.
#[derive(Clone, Debug, PartialEq)]
pub struct Fix {
    pub parent: ObjectId,
    pub commit: ObjectId,
    pub tree: ObjectId,
}

/// Why a task's work can't land as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// The status that the task ends with if the fault is not fixed.
    pub status: TaskStatus,
    pub cause: Cause,
    pub output: String,
    /// The files that conflict.
    pub files: Vec<PathBuf>,
    pub failures: Vec<FailedTest>,
}

wire_enum!(Remedy {
    /// A worker tries to merge the work with no agent. It uses up no repair.
    Resolve = "resolve",
    /// The agent continues, or the command is run again, on the current head.
    Rebase = "rebase",
    /// The agent continues at once, in the tree that it left.
    Continue = "continue",
});

impl From<&Work> for Changes {
    fn from(work: &Work) -> Self {
        Self { start: work.start.clone(), commit: work.commit.clone() }
    }
}

impl Verdict {
    /// The failure, judged by the exit code alone.
    pub fn red(&self) -> Option<&Red> {
        self.checked.red.as_ref()
    }
}

impl From<Checked> for Verdict {
    fn from(checked: Checked) -> Self {
        Self { checked, fix: None }
    }
}

impl Fault {
    pub fn new(status: TaskStatus, reason: impl Into<Reason>) -> Self {
        let Reason { cause, output } = reason.into();
        Self { status, cause, output, files: Vec::new(), failures: Vec::new() }
    }

    pub fn failed(reason: impl Into<Reason>) -> Self {
        Self::new(TaskStatus::Failed, reason)
    }

    pub fn conflict(files: Vec<PathBuf>) -> Self {
        let cause = Cause::Conflict { files: Names::of(&files) };
        Self { files, ..Self::new(TaskStatus::Conflict, cause) }
    }

    pub fn red(red: &Red) -> Self {
        let cause = Cause::Red { failure: red.failure.clone() };
        let reason = Reason { cause, output: red.output.clone() };
        Self { failures: red.failures.clone(), ..Self::new(TaskStatus::CheckFailed, reason) }
    }

    /// A hash that is equal for two faults that differ only in times, addresses and other unstable numbers.
    pub fn signature(&self) -> u64 {
        let mut texts = Vec::from_iter(self.failures.iter().flat_map(|it| [&it.name, &it.output]));
        if self.failures.iter().all(|it| it.output.is_empty()) {
            texts.push(&self.output);
        }
        let cause = self.cause.to_string();
        let words = texts
            .into_iter()
            .chain([&cause])
            .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '.'));
        let is_stable = |word: &&str| {
            !word.starts_with(char::is_numeric)
                || word.len() < 5 && word.chars().all(char::is_numeric)
        };
        let mut hasher = DefaultHasher::new();
        words.filter(is_stable).for_each(|word| word.hash(&mut hasher));
        hasher.finish()
    }

    /// The cause, with the end of the output.
    pub fn reason(&self) -> Reason {
        let output = words::end_of(&self.output, REASON_OUTPUT_CHARS);
        Reason { cause: self.cause.clone(), output }
    }
}
