//! A run's audit: an append-only file of JSON Lines, one for each tool call and each refused connection.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::{Value, json};
use withy_run::audit::{Entry, VERSION};

use crate::machine::{Run, TaskIndex, ToolCall};

/// `task` is `None` for a check.
pub fn line(run: &Run, task: Option<TaskIndex>, call: ToolCall, at: SystemTime) -> String {
    let entry = Entry {
        version: VERSION,
        time: humantime::format_rfc3339_millis(at).to_string(),
        run: run.spec.id.to_string(),
        task: task.map(|task| run.tasks.id(task).to_owned()),
        tool: call.tool,
        input: serde_json::from_str(&call.input).unwrap_or(Value::String(call.input)),
        files: call.files,
        decision: call.ruling.to_string(),
        rule: call.rule,
        answered_by: call.answered_by,
        duration_ms: call.duration_ms,
        tokens: call.tokens,
        is_error: call.is_error,
    };
    format!("{}\n", json!(entry))
}

/// The log is append-only, so a line that a crash cut short is kept and ended with a newline.
pub async fn append(path: PathBuf, mut lines: String) -> io::Result<()> {
    tokio::task::spawn_blocking(move || {
        let mut file = File::options().create(true).read(true).append(true).open(path)?;
        let mut last = [b'\n'];
        if let Some(end) = file.metadata()?.len().checked_sub(1) {
            file.read_exact_at(&mut last, end)?;
        }
        if last != [b'\n'] {
            lines.insert(0, '\n');
        }
        file.write_all(lines.as_bytes())
    })
    .await?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_torn_line_is_kept_and_does_not_spoil_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("audit.jsonl");
        std::fs::write(&path, "{\"n\":").unwrap();

        append(path.clone(), "{\"n\":2}\n".to_owned()).await.unwrap();
        append(path.clone(), "{\"n\":3}\n".to_owned()).await.unwrap();

        assert_eq!(std::fs::read_to_string(path).unwrap(), "{\"n\":\n{\"n\":2}\n{\"n\":3}\n");
    }
}
