//! The `Dialect` trait and its events, which hide the differences between the kinds of outside program.

mod acp;
mod claude;
mod codex;
mod command;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use withy_run::transcript::Todo;
use withy_run::{AgentKind, ModelName, OutsideAgent, Usage};
use withy_telemetry::TraceParent;

use crate::Keys;

/// Very long, because a hook may wait for a person, and a program allows a call if its hook times out.
const HOOK_SECONDS: u32 = 8 * 24 * 60 * 60;

/// Linux takes no argument of over 128 KiB.
const MAX_ARGUMENT_BYTES: usize = 120_000;

/// The protocol of one kind of program. A value lasts for one round.
pub(crate) trait Dialect: Send {
    fn launch(&mut self, setup: &Setup<'_>) -> Result<Launch, String>;

    /// Takes a line of the program's output.
    fn read(&mut self, line: &str) -> Vec<Event>;

    /// Takes the output since the last call, if it is plain text for a person.
    fn printed(&mut self) -> String {
        String::new()
    }

    /// Takes what the program has sent to its hook.
    fn hook(&mut self, _said: &Value) -> Option<Hook> {
        None
    }

    /// The answer to a permission request. `decision` is `Ok`, with the new input if a hook changed it, or the reason for a
    /// refusal. An `Err` is passed on as a blocking hook's message.
    fn reply(
        &self,
        _request: &Value,
        decision: Result<Option<Value>, String>,
    ) -> Result<String, String> {
        unchanged(decision).map(|()| String::new())
    }

    /// The round's report, once the output has ended.
    fn end(&mut self) -> Report;
}

/// What a round is started with.
pub(crate) struct Setup<'a> {
    pub agent: &'a OutsideAgent,
    pub model: Option<&'a ModelName>,
    pub keys: &'a Keys,
    pub thinking: withy_model::Thinking,
    pub system: &'a str,
    /// The prompt for a new session.
    pub whole: &'a str,
    /// The id of the session to resume, and the message for it.
    pub resumed: Option<(&'a str, &'a str)>,
    pub schema: &'a Value,
    /// Holds the strict form of `schema`.
    pub schema_file: &'a Path,
    /// The shell command that asks the worker about a call.
    pub hook: &'a str,
    /// Where the program keeps its conversations, and its sign-in if it uses one.
    pub folder: &'a Path,
    pub worktree: &'a Path,
    pub max_turns: u32,
    pub trace: TraceParent,
}

#[derive(Default)]
pub(crate) struct Launch {
    pub words: Vec<String>,
    pub env: Vec<(&'static str, String)>,
    /// All of its standard input. With `None`, that stays open for [`Event::Send`].
    pub input: Option<String>,
    pub events: Vec<Event>,
}

/// A call of one of the program's own tools, under Claude Code's names, which are also those of rules and hooks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Action {
    pub tool: String,
    pub input: Value,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Event {
    Session(String),
    Said(String),
    Todos(Vec<Todo>),
    /// A call is about to be made, or has been. One call may map to several actions.
    Began {
        id: String,
        actions: Vec<Action>,
    },
    Ended {
        id: String,
        output: String,
        is_error: bool,
    },
    /// It asks for permission, and [`Dialect::reply`] gives the line to answer with.
    Asks {
        id: String,
        actions: Vec<Action>,
        request: Value,
    },
    /// Something that the user should know.
    Warn(&'static str),
    /// A line for its standard input.
    Send(String),
    /// The program has finished, but won't exit by itself.
    Over,
}

pub(crate) enum Hook {
    Before {
        id: String,
        actions: Vec<Action>,
    },
    After {
        id: String,
        output: String,
    },
    /// The program asks a second time about a call. This is the answer to give it.
    Confirming(String),
    /// The call is only the program's way to give its answer.
    Answering,
}

/// How a round went, by the program's own account.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Report {
    pub text: String,
    pub answer: Option<Value>,
    pub fault: Option<Fault>,
    /// By `PROVIDER/ID`, for the whole conversation.
    pub spent: BTreeMap<String, Usage>,
    pub calls: u32,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Fault {
    /// The program ended without reporting a result.
    NoResult,
    Failed(String),
    /// The program can't continue for now whatever it is told, as at a usage limit.
    Halted(String),
}

pub(crate) fn of(kind: AgentKind) -> Box<dyn Dialect> {
    match kind {
        AgentKind::Claude => Box::<claude::Claude>::default(),
        AgentKind::Codex => Box::<codex::Codex>::default(),
        AgentKind::Command => Box::<command::Plain>::default(),
        AgentKind::Acp => Box::<acp::Acp>::default(),
    }
}

/// What a hook prints to add to the result of a call.
pub(crate) fn remarks(text: &str) -> String {
    let output =
        json!({"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": text}});
    if text.is_empty() { String::new() } else { output.to_string() }
}

impl Setup<'_> {
    /// The effort to ask for. A program that picks its own model keeps its default, unless the user chose one or it plans or
    /// reviews.
    fn effort(&self) -> Option<&'static str> {
        let effort = match self.model {
            Some(model) => self.thinking.effort(model.id()),
            None => {
                self.thinking.chosen.or(self.thinking.is_senior.then_some(withy_run::Effort::High))
            }
        };
        effort.map(withy_run::Effort::as_str)
    }

    fn message(&self) -> &str {
        self.resumed.map_or(self.whole, |(_, news)| news)
    }

    /// The system text for an argument, and the message for stdin. System text that is too long goes before the message instead.
    fn argument_and_input(&self) -> (&str, String) {
        // Half the limit, since quoting can double the length.
        match self.system.len() > MAX_ARGUMENT_BYTES / 2 {
            true => (
                "Your standing instructions lead the user's message.",
                format!("{}\n\n{}", self.system, self.message()),
            ),
            false => (self.system, self.message().to_owned()),
        }
    }

    /// The configured command line, with the model in place of `{model}`.
    fn words(&self) -> Result<Vec<String>, String> {
        let fill = |word: &String| match self.model {
            Some(model) => Ok(word.replace("{model}", model.id())),
            None if word.contains("{model}") => {
                Err("its command has `{model}`, and no model is named".to_owned())
            }
            None => Ok(word.clone()),
        };
        self.agent.words.iter().map(fill).collect()
    }
}

impl Action {
    fn new(tool: &str, input: Value) -> Self {
        Self { tool: tool.to_owned(), input }
    }
}

/// Turns a changed input into a refusal, for a program that can't be given another input for a call.
fn unchanged(decision: Result<Option<Value>, String>) -> Result<(), String> {
    decision?.map_or(Ok(()), |input| {
        Err(format!("Not run: a hook wants this input in its place: {input}"))
    })
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The text of a result, whichever of the usual shapes it has.
fn result_text(result: &Value) -> String {
    match result {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => Vec::from_iter(parts.iter().map(result_text)).join("\n"),
        _ if result["stdout"].is_string() => text(&result["stdout"]) + &text(&result["stderr"]),
        _ => match ["text", "content", "file"].iter().find_map(|key| result.get(key)) {
            Some(inner) => result_text(inner),
            None => result.to_string(),
        },
    }
}

/// Parses a hook's input, which has the same form in Claude Code and Codex.
fn read_hook(said: &Value, actions: impl FnOnce(Action) -> Vec<Action>) -> Option<Hook> {
    let id = text(&said["tool_use_id"]);
    match said["hook_event_name"].as_str()? {
        "PreToolUse" => Some(Hook::Before {
            id,
            actions: actions(Action::new(said["tool_name"].as_str()?, said["tool_input"].clone())),
        }),
        "PostToolUse" => Some(Hook::After { id, output: result_text(&said["tool_response"]) }),
        _ => None,
    }
}

fn is_usage_limit(message: &str) -> bool {
    let message = message.to_lowercase();
    ["usage limit", "hit your limit", "hour limit reached", "weekly limit reached"]
        .iter()
        .any(|words| message.contains(words))
}
