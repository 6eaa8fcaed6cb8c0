use std::fmt;
use std::ops::Index;

use serde_json::Value;

use super::Repo;
use super::text::{items, string};

/// How a process ended and what it printed. Indexing reads its JSON: `run["status"]`.
///
/// It displays as both outputs together.
pub struct Outcome {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    line: String,
    json: Option<Value>,
    repo: Repo,
}

impl Outcome {
    pub(super) fn new(
        line: String,
        code: Option<i32>,
        stdout: String,
        stderr: String,
        repo: Repo,
    ) -> Outcome {
        Outcome { json: serde_json::from_str(&stdout).ok(), code, stdout, stderr, line, repo }
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Outcome {
        assert_eq!(self.code, Some(code), "the exit code of `{}`:\n{self}", self.line);
        self
    }

    /// Asserts a task's status.
    #[track_caller]
    pub fn has(self, task: &str, status: &str) -> Outcome {
        assert_eq!(self.task(task)["status"], status, "the status of {task}:\n{self}");
        self
    }

    /// Asserts that nothing was started, and that the error has all of these parts.
    #[track_caller]
    pub fn refuses(self, parts: &[&str]) -> Outcome {
        for part in parts {
            assert!(self.stderr.contains(part), "`{}` should say `{part}`:\n{self}", self.line);
        }
        self.exits(2)
    }

    /// Standard output, which must be one JSON value and nothing else.
    #[track_caller]
    pub fn json(&self) -> &Value {
        let Some(json) = &self.json else { panic!("`{}` printed no JSON:\n{self}", self.line) };
        json
    }

    #[track_caller]
    pub fn task(&self, id: &str) -> &Value {
        let task = items(&self["tasks"]).iter().find(|task| task["id"] == id);
        let Some(task) = task else { panic!("there is no task {id}:\n{self}") };
        task
    }

    /// The ids in one of a run's lists: `tasks`, `helpers` or `replaced`.
    #[track_caller]
    pub fn ids(&self, list: &str) -> Vec<String> {
        items(&self[list]).iter().map(|entry| string(&entry["id"])).collect()
    }

    #[track_caller]
    pub fn id(&self) -> String {
        string(&self["run"])
    }

    #[track_caller]
    pub fn branch(&self) -> String {
        string(&self["branch"])
    }

    /// The files on the result branch in the user's repository, sorted.
    #[track_caller]
    pub fn files(&self) -> Vec<String> {
        self.repo.files(&self.branch())
    }

    /// A file's content on the result branch.
    #[track_caller]
    pub fn landed(&self, file: &str) -> String {
        self.repo.show(&self.branch(), file)
    }

    /// A file's content on a task's ref, landed or not.
    #[track_caller]
    pub fn work(&self, task: &str, file: &str) -> String {
        let name = string(&self.task(task)["ref"]);
        assert!(name.starts_with("refs/withy/"), "{task} has no ref:\n{self}");
        self.repo.show(&name, file)
    }
}

impl Index<&str> for Outcome {
    type Output = Value;

    #[track_caller]
    fn index(&self, key: &str) -> &Value {
        &self.json()[key]
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.stdout, self.stderr)
    }
}
