//! The words that scripts are written in.

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::{INPUT_TOKENS, Request};
use crate::kit::Gate;

/// How the model answers one turn.
#[derive(Clone)]
pub struct Step(Arc<dyn Fn(&Request) -> Reply + Send + Sync>);

/// A way in which real servers' streams go wrong, or differ.
#[derive(Clone, Copy, PartialEq)]
pub enum Quirk {
    /// The stream closes after the content, with no reason to stop.
    EndsEarly,
    /// An error follows the content, inside the 200.
    ErrorInStream,
    /// Chat Completions only: every call has index 0.
    IndexZero,
    /// Chat Completions only: arguments come as an object and not as JSON text.
    ObjectArguments,
    /// Chat Completions only: a turn with calls ends with `stop`.
    StopAfterCalls,
    /// Chat Completions only: each call has a field of the server's own, which it wants back.
    SignedCalls,
}

#[derive(Clone, Default)]
pub(super) struct Reply {
    pub parts: Vec<Part>,
    pub quirk: Option<Quirk>,
    pub refusal: Option<(StatusCode, String)>,
    /// The seconds that a refusal asks to wait.
    pub retry_after: u32,
    /// The size of its request, if it says.
    counted: Option<u64>,
}

#[derive(Clone)]
pub(super) enum Part {
    Text(String),
    Thought { text: String, signature: String },
    Call { id: String, name: String, input: Value },
}

pub fn say(text: &str) -> Step {
    Step::of(Part::Text(text.to_owned()))
}

pub fn think(text: &str, signature: &str) -> Step {
    Step::of(Part::Thought { text: text.to_owned(), signature: signature.to_owned() })
}

pub fn call(tool: &str, input: Value) -> Step {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let name = tool.to_owned();
    Step(Arc::new(move |_| {
        let id = format!("call_{}", CALLS.fetch_add(1, Ordering::Relaxed));
        let call = Part::Call { id, name: name.clone(), input: input.clone() };
        Reply { parts: vec![call], ..Reply::default() }
    }))
}

/// A call of a tool that `ToolSearch` finds.
pub fn using(tool: &str, input: Value) -> Step {
    call("UseTool", json!({"name": tool, "input": input}))
}

pub fn read(file: &str) -> Step {
    call("Read", json!({"file_path": file}))
}

pub fn write(file: &str, content: &str) -> Step {
    call("Write", json!({"file_path": file, "content": content}))
}

pub fn bash(script: impl Display) -> Step {
    call("Bash", json!({"command": script.to_string()}))
}

pub fn finish(summary: &str) -> Step {
    call("Finish", json!({"ok": true, "summary": summary}))
}

pub fn give_up(summary: &str) -> Step {
    call("Finish", json!({"ok": false, "summary": summary}))
}

pub fn review(ok: bool, reason: &str) -> Step {
    call("SubmitReview", json!({"ok": ok, "reason": reason}))
}

/// The supervisor's plan. `World::proposal` makes its tasks.
pub fn submit(tasks: impl IntoIterator<Item = Value>) -> Step {
    call("SubmitPlan", json!({"tasks": Vec::from_iter(tasks)}))
}

/// An HTTP error. It asks for no pause before a retry.
pub fn refuse(status: u16, message: &str) -> Step {
    let refusal = Some((StatusCode::from_u16(status).unwrap(), message.to_owned()));
    Step(Arc::new(move |_| Reply { refusal: refusal.clone(), ..Reply::default() }))
}

impl Step {
    /// A step that is chosen when its request comes. The closure may block.
    pub fn with(choose: impl Fn(&Request) -> Step + Send + Sync + 'static) -> Step {
        Step(Arc::new(move |request| choose(request).play(request)))
    }

    /// Both steps in one reply.
    pub fn and(self, more: Step) -> Step {
        Step(Arc::new(move |request| {
            let mut reply = self.play(request);
            reply.parts.extend(more.play(request).parts);
            reply
        }))
    }

    pub fn quirk(self, quirk: Quirk) -> Step {
        Step(Arc::new(move |request| Reply { quirk: Some(quirk), ..self.play(request) }))
    }

    /// Bills the request by its size.
    pub fn counted(self) -> Step {
        Step(Arc::new(move |request| Reply {
            counted: Some(request.raw.len() as u64 / 4),
            ..self.play(request)
        }))
    }

    /// Makes a refusal ask for a pause.
    pub fn retry_after(self, seconds: u32) -> Step {
        Step(Arc::new(move |request| Reply { retry_after: seconds, ..self.play(request) }))
    }

    /// Holds the reply until the gate is open.
    pub fn behind(self, gate: &Gate) -> Step {
        let gate = gate.clone();
        Step::with(move |_| {
            gate.pass();
            self.clone()
        })
    }

    /// Answers the first tries with these, one each.
    pub fn after_failing(self, failures: impl IntoIterator<Item = Step>) -> Step {
        let failures = Mutex::new(Vec::from_iter(failures).into_iter());
        Step::with(move |_| failures.lock().unwrap().next().unwrap_or_else(|| self.clone()))
    }

    pub(super) fn play(&self, request: &Request) -> Reply {
        self.0(request)
    }

    fn of(part: Part) -> Step {
        Step(Arc::new(move |_| Reply { parts: vec![part.clone()], ..Reply::default() }))
    }
}

impl Reply {
    pub fn input_tokens(&self) -> u64 {
        self.counted.unwrap_or(INPUT_TOKENS)
    }

    pub fn has_calls(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Call { .. }))
    }
}
