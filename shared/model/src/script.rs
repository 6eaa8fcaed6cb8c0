//! A model that plays replies from a TOML file, so that a plan can be rehearsed for free.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use withy_run::Usage;
use withy_run::transcript::{Block, Reply, ToolCall};

use crate::error::excerpt;
use crate::reply::tidied;
use crate::{Cause, ModelError, Request};

/// The replies of every task. Each `[[TASK_ID]]` table is that task's next one.
#[derive(Clone, Debug)]
pub struct Script(BTreeMap<String, Vec<Step>>);

/// What is wrong with a script, and on which line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}\n  {line} | {source_line}")]
pub struct ScriptError {
    line: usize,
    source_line: String,
    message: String,
}

/// One task's replies.
pub(crate) struct Part {
    task: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a reply: a table with `text`, `delay` or `calls`"
)]
struct Step {
    text: String,
    delay: Delay,
    calls: Vec<Call>,
    /// A whole reply as JSON, which can hold what TOML can't: broken arguments, nulls, a stop reason.
    recorded: Option<Recorded>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Recorded(Reply);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
struct Delay(Duration);

#[derive(Clone, Debug, Deserialize)]
#[serde(expecting = "a call, such as { tool = \"Bash\", command = \"ls\" }")]
struct Call {
    tool: String,
    #[serde(flatten)]
    arguments: toml::Table,
}

impl Script {
    pub fn parse(text: &str) -> Result<Script, ScriptError> {
        toml::from_str(text).map(Script).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let above = text.bytes().take(start).filter(|byte| *byte == b'\n').count();
            let message = error
                .message()
                .replace("expected a sequence", "expected a list: [[name]] tables or [...]");
            ScriptError {
                line: above + 1,
                source_line: excerpt(text.lines().nth(above).unwrap_or_default(), 160),
                message: excerpt(&message, 300),
            }
        })
    }

    /// The text of a script that gives a task these replies again, each call's arguments passed through `adapt`.
    /// The first comes after `lag`.
    pub fn record<'a>(
        task: &str,
        replies: impl Iterator<Item = &'a Reply>,
        mut lag: Duration,
        adapt: impl Fn(&str) -> String,
    ) -> String {
        let table = |reply: &Reply| {
            let calls = reply.calls().map(|call| {
                let name = call.name.clone();
                let arguments = adapt(&call.arguments);
                Block::Call(ToolCall { name, arguments, ..ToolCall::default() })
            });
            let blocks = std::iter::once(Block::text(reply.text())).chain(calls).collect();
            // Keep only the input count, which decides how much of a result the agent is shown. Scripts are not billed.
            let usage = Usage { input_tokens: reply.usage.input_tokens, ..Usage::default() };
            let bare = Reply { blocks, usage, stop: reply.stop.clone(), ..Reply::default() };
            let json = serde_json::to_string(&bare).expect("a reply is plain data");
            let delay = humantime::format_duration(std::mem::take(&mut lag));
            format!("[[{task}]]\ndelay = \"{delay}\"\nrecorded = {}\n", toml::Value::String(json))
        };
        replies.map(table).collect()
    }

    /// Whether the script has a reply for this task.
    pub fn has_task(&self, id: &str) -> bool {
        self.0.get(id).is_some_and(|steps| !steps.is_empty())
    }

    pub(crate) fn part(&self, task: &str) -> Part {
        Part { task: task.to_owned(), steps: self.0.get(task).cloned().unwrap_or_default() }
    }
}

impl Part {
    /// Picks the reply by the number of replies in the history, so that a resumed job continues at the right place.
    pub(crate) async fn ask(&self, request: &Request) -> Result<Reply, ModelError> {
        let task = &self.task;
        let turn = request.earlier_replies + request.replies().count();
        let Some(step) = self.steps.get(turn) else {
            let message = if self.steps.iter().any(|step| step.recorded.is_some()) {
                format!(
                    "the replay needs more replies than the {turn} that the run had for task `{task}`"
                )
            } else {
                format!(
                    "the script has no reply {} for task `{task}`: add a [[{task}]] table, and call Finish in the last one",
                    turn + 1
                )
            };
            return Err(ModelError::new(Cause::ScriptEnded, message));
        };
        if !step.delay.0.is_zero() {
            tokio::time::sleep(step.delay.0).await;
        }
        if let Some(Recorded(reply)) = &step.recorded {
            return Ok(tidied(reply.clone()));
        }
        let calls = step.calls.iter().map(|call| {
            let arguments = table_to_json(&call.arguments).to_string();
            Block::Call(ToolCall { name: call.tool.clone(), arguments, ..ToolCall::default() })
        });
        let blocks = std::iter::once(Block::text(&step.text)).chain(calls).collect();
        Ok(tidied(Reply { blocks, ..Reply::default() }))
    }
}

impl TryFrom<String> for Recorded {
    type Error = serde_json::Error;

    fn try_from(json: String) -> Result<Recorded, Self::Error> {
        serde_json::from_str(&json).map(Recorded)
    }
}

impl TryFrom<String> for Delay {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Delay, Self::Error> {
        humantime::parse_duration(&text)
            .map(Delay)
            .map_err(|_| "a delay must be a duration, such as \"300ms\"")
    }
}

fn table_to_json(table: &toml::Table) -> Value {
    table.iter().map(|(key, value)| (key.clone(), to_json(value))).collect()
}

/// Serde would turn a date into a private map, where a tool expects its text.
fn to_json(value: &toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.as_str().into(),
        toml::Value::Integer(number) => (*number).into(),
        toml::Value::Float(number) => (*number).into(),
        toml::Value::Boolean(flag) => (*flag).into(),
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.iter().map(to_json).collect(),
        toml::Value::Table(table) => table_to_json(table),
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::{Message, Model};
    use withy_run::{Usage, transcript::Stop};

    const SCRIPT: &str = r#"
[[backend]]
text = "Writing."
calls = [{ tool = "Write", file_path = "a.txt", content = 2030-01-02 }, { tool = "Glob" }]

[[slow]]
delay = "1h"

[[backend]]
delay = "1ms"
[[backend.calls]]
tool = "Finish"
ok = true
files = ["a.txt"]
"#;

    fn arguments(reply: &Reply) -> Vec<Value> {
        reply.calls().map(|call| serde_json::from_str(&call.arguments).unwrap()).collect()
    }

    #[tokio::test]
    async fn the_history_picks_the_reply_until_the_script_runs_out() {
        let script = Script::parse(SCRIPT).unwrap();
        assert!(script.has_task("backend") && !script.has_task("frontend"));
        let mut request =
            Request { messages: vec![Message::User("Go.".into())], ..Request::default() };

        let first = Model::scripted(&script, "backend").ask(&request).await.unwrap();
        assert_eq!(
            (first.text().as_str(), &first.stop, first.usage),
            ("Writing.", &Stop::ToolUse, Usage::default())
        );
        assert_eq!(
            arguments(&first),
            [json!({"file_path": "a.txt", "content": "2030-01-02"}), json!({})]
        );
        request.messages.push(Message::Assistant(first.clone()));

        let resumed = Model::scripted(&script, "backend");
        let second = resumed.ask(&request).await.unwrap();
        assert_eq!(arguments(&second), [json!({"ok": true, "files": ["a.txt"]})]);
        let ids: Vec<_> =
            first.calls().chain(second.calls()).map(|call| call.id.as_str()).collect();
        assert_eq!(ids, ["call_withy_1", "call_withy_2", "call_withy_3"]);
        request.messages.push(Message::Assistant(second));

        let error = resumed.ask(&request).await.unwrap_err();
        assert_eq!(error.cause(), Cause::ScriptEnded);
        assert!(error.to_string().contains("no reply 3 for task `backend`"), "{error}");
    }

    #[tokio::test]
    async fn a_delay_holds_the_reply_back() {
        let model = Model::scripted(&Script::parse(SCRIPT).unwrap(), "slow");
        assert!(model.ask(&Request::default()).now_or_never().is_none());
    }

    #[test]
    fn a_bad_script_shows_its_line() {
        for (text, line, shown, says) in [
            ("[[a]]\ntxet = 'é'", 2, "txet", "`text`"),
            ("[[a]]\n\ndelay = 'soon'", 3, "soon", "300ms"),
            ("[[a]]\ncalls = [\n{ tool = 'Glob' },\n{ path = 'x' },\n]", 4, "path", "`tool`"),
            ("[[a]]\n[[a.calls]]\ntool = 'Glob'\n[[a.calls]]\npath = 'x'", 4, "a.calls", "`tool`"),
            ("# é\n[a]\ntext = 'x'", 2, "[a]", "[[name]]"),
            ("[[a]]\ntext = \"open", 2, "open", "string"),
        ] {
            let error = Script::parse(text).unwrap_err();
            assert!(
                error.line == line
                    && error.source_line.contains(shown)
                    && error.message.contains(says),
                "{error}"
            );
        }
    }
}
