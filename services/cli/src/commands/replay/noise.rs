//! Masks what differs between any two runs: worktree paths, ids and times.

use std::path::Path;

use regex::Regex;
use serde_json::Value;

/// Commits, traces and spans; dates with a time; times of day; lengths of time.
const VARYING: &str = r"\b(?:[0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f]{32}|[0-9a-f]{16})\b|\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?|\b\d\d:\d\d:\d\d(?:\.\d+)?|\b\d+(?:\.\d+)? ?(?:ns|µs|ms|s|secs?|seconds?)\b";

pub struct Noise {
    worktree: Regex,
    varying: Regex,
}

impl Noise {
    /// `folder_name` is the name of the runs' worktree folder, under `tree`. In format 1 the worktree was `tree` itself.
    pub fn new(home: &Path, folder_name: &Path, runs: &[&str]) -> Self {
        let home = regex::escape(&home.to_string_lossy());
        let name = regex::escape(&folder_name.to_string_lossy());
        let slot = format!(r"{home}/worktrees/\w+/task-\d+");
        let runs: String = runs.iter().map(|run| format!("{}|", regex::escape(run))).collect();
        let compile = |pattern: String| Regex::new(&pattern).expect("its parts are escaped");
        Self {
            worktree: compile(format!(r"{slot}/tree(?:/{name}\b)?")),
            varying: compile(format!("{runs}{slot}|{VARYING}")),
        }
    }

    pub fn mask(&self, text: &str) -> String {
        self.varying.replace_all(&self.worktree.replace_all(text, "."), "_").into_owned()
    }

    /// Makes the worktree paths in a call's arguments relative, since the replay may get a different worktree.
    pub fn unpin(&self, arguments: &str) -> String {
        let parsed = self.worktree.is_match(arguments).then(|| serde_json::from_str(arguments));
        let Some(Ok(Value::Object(mut input))) = parsed else { return arguments.to_owned() };
        for key in ["file_path", "path", "command"] {
            if let Some(Value::String(text)) = input.get_mut(key) {
                *text = self.worktree.replace_all(text, ".").into_owned();
            }
        }
        Value::Object(input).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worktrees_ids_and_times_are_masked_and_counts_are_not() {
        let noise = Noise::new(Path::new("/s (1)"), Path::new("app"), &["k3x9abcd"]);
        let text =
            "/s (1)/worktrees/0a/task-12/tree/app/x: k3x9abcd, 3 skipped in 0.25s at 10:02:03";
        assert_eq!(noise.mask(text), "./x: _, 3 skipped in _ at _");
    }

    #[test]
    fn a_path_is_made_relative_and_content_is_left() {
        let call = r#"{"file_path":"/s/worktrees/0a/task-1/tree/x","content":"/s/worktrees/0a/task-1/tree"}"#;
        assert_eq!(
            Noise::new(Path::new("/s"), Path::new("app"), &[]).unpin(call),
            r#"{"file_path":"./x","content":"/s/worktrees/0a/task-1/tree"}"#
        );
    }
}
