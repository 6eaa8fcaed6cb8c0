//! A provider that speaks any of the three formats, and refuses what a real one would.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::http::{StatusCode, Uri};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use withy_model::{Api, CallLimits, Endpoint, Model};

pub const APIS: [Api; 3] = [Api::Anthropic, Api::OpenAiResponses, Api::OpenAiChat];

pub struct Strict {
    pub model: Model,
    state: Arc<Mutex<State>>,
    _server: JoinSet<std::io::Result<()>>,
}

#[derive(Default)]
pub struct State {
    /// The calls of each coming reply. Once they have run out, it finishes.
    pub turns: Vec<Vec<(&'static str, Value)>>,
    /// It refuses a request with more tokens than this.
    pub window: Option<usize>,
    /// How many of the agent's next requests it refuses as too long, whatever they are.
    pub overflows: usize,
    /// The tokens that it counts for a hundred bytes.
    pub density: usize,
    pub has_compact: bool,
    pub is_blind: bool,
    /// The agent's own requests that were answered.
    pub requests: Vec<Value>,
    /// The requests for a summary.
    pub asides: Vec<Value>,
    pub refusals: usize,
    pub faults: Vec<String>,
    calls: usize,
}

impl Strict {
    pub async fn speaking(api: Api) -> Strict {
        let state = Arc::new(Mutex::new(State { density: 25, ..State::default() }));
        let shared = state.clone();
        let answer = async move |uri: Uri, body: String| {
            let (status, answer) = shared.lock().unwrap().answer(api, uri.path(), &body);
            (status, answer.to_string())
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base_url = format!("http://{}", listener.local_addr().unwrap());
        let endpoint = Endpoint {
            provider: "strict".into(),
            api,
            base_url,
            key: None,
            key_env: String::new(),
            key_command: None,
            headers: Default::default(),
            is_vertex: false,
        };
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Strict {
            model: Model::remote(endpoint, "m", CallLimits::default()).unwrap(),
            state,
            _server: server,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn answer(&mut self, api: Api, path: &str, raw: &str) -> (StatusCode, Value) {
        let request: Value = serde_json::from_str(raw).unwrap();
        let refuse =
            |message: &str| (StatusCode::BAD_REQUEST, json!({"error": {"message": message}}));
        let (tokens, is_aside) = (raw.len() * self.density / 100, request.get("tools").is_none());
        if path.ends_with("/compact") && !self.has_compact {
            return (StatusCode::NOT_FOUND, Value::Null);
        }
        if let Err(fault) = check(&request) {
            self.faults.push(format!("{fault}: {raw}"));
            return refuse(fault);
        }
        if self.window.is_some_and(|window| tokens > window) || !is_aside && self.overflows > 0 {
            (self.overflows, self.refusals) = (self.overflows.saturating_sub(1), self.refusals + 1);
            return refuse("prompt is too long");
        }
        if self.is_blind && raw.contains("image/png") {
            self.refusals += 1;
            return refuse("this model takes no images");
        }
        let signature = signature(&request, history(&request).len());
        if is_aside { &mut self.asides } else { &mut self.requests }.push(request);
        let calls = match () {
            () if path.ends_with("/compact") => {
                let item = json!({"type": "compaction", "encrypted_content": format!("opaque-{}", self.asides.len())});
                return (
                    StatusCode::OK,
                    json!({"object": "response.compaction", "output": [item], "usage": {"input_tokens": tokens}}),
                );
            }
            () if is_aside => Vec::new(),
            () if self.turns.is_empty() => vec![("Finish", json!({"ok": true, "summary": "done"}))],
            () => self.turns.remove(0),
        };
        let text = if is_aside {
            format!("notes-{} {}", self.asides.len(), "and so on ".repeat(60))
        } else {
            "Next.".into()
        };
        let ids = (self.calls..).map(|number| format!("call_{number}"));
        self.calls += calls.len();
        (StatusCode::OK, reply(api, &signature, &text, ids.zip(calls), tokens))
    }
}

fn reply(
    api: Api,
    signature: &str,
    text: &str,
    calls: impl Iterator<Item = (String, (&'static str, Value))>,
    tokens: usize,
) -> Value {
    match api {
        Api::Anthropic => {
            let said = [
                json!({"type": "thinking", "thinking": "", "signature": signature}),
                json!({"type": "text", "text": text}),
            ];
            let calls = calls.map(|(id, (name, input))| json!({"type": "tool_use", "id": id, "name": name, "input": input}));
            json!({"type": "message", "content": said.into_iter().chain(calls).collect::<Value>(), "stop_reason": "end_turn", "usage": {"input_tokens": tokens}})
        }
        Api::OpenAiResponses => {
            let said = [
                json!({"type": "reasoning", "id": "rs", "encrypted_content": "x"}),
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}),
            ];
            let calls = calls.map(|(id, (name, input))| json!({"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()}));
            json!({"output": said.into_iter().chain(calls).collect::<Value>(), "usage": {"input_tokens": tokens}})
        }
        _ => {
            let calls = calls.map(|(id, (name, input))| json!({"id": id, "function": {"name": name, "arguments": input.to_string()}}));
            let message = json!({"content": text, "tool_calls": calls.collect::<Value>()});
            json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"prompt_tokens": tokens}})
        }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn history(request: &Value) -> &[Value] {
    list(request.get("messages").unwrap_or(&request["input"]))
}

/// Binds thinking to the system prompt, the tools and the messages before it. Cache marks may move.
fn signature(request: &Value, messages: usize) -> String {
    let blocks = history(request)[..messages].iter().flat_map(|message| list(&message["content"]));
    let mut blocks: Vec<_> = blocks.filter(|block| block["type"] != "thinking").cloned().collect();
    blocks.iter_mut().for_each(|block| block["cache_control"] = Value::Null);
    blocks.iter_mut().for_each(Value::sort_all_objects);
    let prefix = json!([request["system"], request["tools"], blocks]).to_string();
    BuildHasherDefault::<DefaultHasher>::new().hash_one(prefix).to_string()
}

fn check(request: &Value) -> Result<(), &'static str> {
    let messages: Vec<_> = history(request).iter().filter(|it| it["role"] != "system").collect();
    let is_models = |it: &Value| {
        it["role"] == "assistant" || it["type"] == "function_call" || it["type"] == "reasoning"
    };
    if messages.first().is_none_or(|it| it["role"] != "user")
        || messages.last().is_some_and(|it| is_models(it))
    {
        return Err("the history must begin and end on the user's side");
    }
    let (mut open, mut made, mut has_thought) = (HashSet::new(), HashSet::new(), false);
    for (at, message) in messages.iter().enumerate() {
        let parts = [list(&message["content"]), list(&message["tool_calls"])].concat();
        if is_models(message) && !is_models(messages[at - 1]) && !open.is_empty() {
            return Err("a call has no result");
        }
        if message["role"] == "assistant" && request.get("system").is_some() {
            match parts.iter().find(|part| part["type"] == "thinking") {
                Some(thought) if thought["signature"] != signature(request, at) => {
                    return Err("thinking is bound to another prefix");
                }
                Some(_) => has_thought = true,
                None if has_thought => return Err("there is a gap in the thinking"),
                None => {}
            }
        }
        for part in if parts.is_empty() { vec![(*message).clone()] } else { parts } {
            let id = ["tool_use_id", "tool_call_id", "call_id", "id"]
                .iter()
                .find_map(|key| part[key].as_str());
            match (id.filter(|id| id.starts_with("call_")).map(str::to_owned), is_models(message)) {
                (Some(id), true) if !(made.insert(id.clone()) && open.insert(id.clone())) => {
                    return Err("a call is there twice");
                }
                (Some(id), false) if !open.remove(&id) => return Err("a result has no call"),
                (None, false) if !open.is_empty() => return Err("text stands before a result"),
                _ => {}
            }
        }
    }
    if open.is_empty() { Ok(()) } else { Err("a call has no result") }
}
