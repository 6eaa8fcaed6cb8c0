//! What a provider is sent, and the replies that a script cannot give.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use withy_model::{Api, CallLimits, Endpoint, Model};
use withy_run::transcript::Entry;

use super::kit::*;
use crate::{Ending, prompt};

/// Speaks Anthropic Messages on loopback. It answers 503 once its replies have run out.
struct Provider {
    model: Model,
    requests: Arc<Mutex<Vec<Value>>>,
    _server: JoinSet<std::io::Result<()>>,
}

impl Provider {
    /// A reply is a stream's text. The stream stays open after it.
    async fn playing(replies: Vec<String>) -> Provider {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        let answer = async move |body: String| {
            let request: Value = serde_json::from_str(&body).unwrap();
            let turn = request["messages"].as_array().unwrap().len() / 2;
            seen.lock().unwrap().push(request);
            let Some(reply) = replies.get(turn).cloned() else {
                return StatusCode::SERVICE_UNAVAILABLE.into_response();
            };
            let body = stream::iter([Ok::<_, Infallible>(reply)]).chain(stream::pending());
            ([("content-type", "text/event-stream")], Body::from_stream(body)).into_response()
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint {
            key_command: None,
            headers: Default::default(),
            is_vertex: false,
            provider: "anthropic".into(),
            api: Api::Anthropic,
            base_url: format!("http://{}", listener.local_addr().unwrap()),
            key: None,
            key_env: "ANTHROPIC_API_KEY".into(),
        };
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        let limits = CallLimits { retries: 0, ..CallLimits::default() };
        Provider { model: Model::remote(endpoint, "m", limits).unwrap(), requests, _server: server }
    }

    fn job(&self) -> Job {
        Job::with(self.model.clone())
    }

    fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }
}

fn reply(blocks: &[Value], stop: &str) -> String {
    let mut events = vec![json!({ "type": "message_start", "message": { "id": "msg" } })];
    for (index, block) in blocks.iter().enumerate() {
        let mut block = block.clone();
        let input = block.get_mut("input").map(|input| std::mem::replace(input, json!({})));
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        if let Some(input) = input {
            let text = input.as_str().map_or_else(|| input.to_string(), str::to_owned);
            let delta = json!({ "type": "input_json_delta", "partial_json": text });
            events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
        }
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": stop } }));
    events.push(json!({ "type": "message_stop" }));
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// An `input` that is a string is streamed as it stands, so it can be broken JSON.
fn call(id: &str, name: &str, input: Value) -> Value {
    json!({ "type": "tool_use", "id": id, "name": name, "input": input })
}

fn write(file: &str) -> Value {
    call(file, "Write", json!({ "file_path": file, "content": "one" }))
}

fn done() -> String {
    reply(&[call("end", "Finish", json!({ "ok": true, "summary": "done" }))], "tool_use")
}

#[tokio::test]
async fn siblings_share_one_short_prompt_and_commands_are_not_sent() {
    let provider = Provider::playing(vec![reply(&[write("a")], "tool_use"), done()]).await;
    let setup = Entry::Command {
        label: "setup".into(),
        command: "canary".into(),
        end: "exited with code 0".into(),
        output: "canary".into(),
    };
    for role in ["", "", "You write tests."] {
        let mut job = provider.job();
        job.role = role.into();
        job.stored = setup.to_line() + "\n";
        assert_eq!(job.start().await, finished("done"));
    }

    let requests = provider.requests();
    let system = |request: &Value| request["system"][0]["text"].as_str().unwrap().to_owned();
    let shared = system(&requests[0]);
    assert!(shared.len() < 1200);
    assert!(requests[..4].iter().all(|request| system(request) == shared));
    assert_eq!(system(&requests[4]), format!("{shared}\n\nYou write tests."));
    for request in &requests {
        assert_eq!(request["tools"], requests[0]["tools"]);
        assert_eq!(request["messages"][0]["content"][0]["text"], BRIEF);
        assert!(!request.to_string().contains("canary"));
    }
}

#[tokio::test]
async fn signed_thinking_is_sent_back_unchanged_and_in_order_after_a_resume() {
    let thinking = |text, sign| json!({ "type": "thinking", "thinking": text, "signature": sign });
    let blocks = [thinking("First a.", "s1"), write("a"), thinking("", "s2"), write("b")];
    let provider = Provider::playing(vec![reply(&blocks, "tool_use"), done()]).await;
    let mut job = provider.job();
    job.start().await;
    job.crash_after(3);
    job.start().await;

    let requests = provider.requests();
    assert_eq!(requests[1]["messages"][1]["content"], json!(blocks));
    assert_eq!(requests[2].to_string(), requests[1].to_string());
}

#[tokio::test]
async fn the_last_call_of_a_cut_reply_is_not_run_even_if_it_parses() {
    for cut in [call("b", "Write", json!(r#"{"file_path":"b","con"#)), write("b")] {
        let provider =
            Provider::playing(vec![reply(&[write("a"), cut], "max_tokens"), done()]).await;
        let mut job = provider.job();

        assert_eq!(job.start().await, finished("done"));
        assert_eq!((job.file("a"), job.file("b")), (Some("one".into()), None));
        let told = &provider.requests()[1]["messages"][2]["content"][1];
        assert_eq!(told["content"], prompt::CALL_CUT_OFF);
    }
}

#[tokio::test]
async fn a_cut_reply_without_calls_is_told_so() {
    let provider = Provider::playing(vec![reply(&[text("Wel")], "max_tokens"), done()]).await;

    assert_eq!(provider.job().start().await, finished("done"));
    assert_eq!(provider.requests()[1]["messages"][2]["content"][0]["text"], prompt::REPLY_CUT_OFF);
}

#[tokio::test]
async fn a_refusal_is_fatal_and_its_calls_are_not_run() {
    let provider = Provider::playing(vec![reply(&[write("a")], "refusal"), done()]).await;
    let mut job = provider.job();

    let ending = job.start().await;
    assert!(matches!(&ending, Ending::Fatal { error, .. } if error.contains("refused")));
    assert_eq!(job.results()[0].output, prompt::CALL_REFUSED);
    assert_eq!(job.file("a"), None);
}

#[tokio::test]
async fn an_outage_halts_the_agent_with_its_cause_and_the_work_is_saved() {
    let provider = Provider::playing(vec![reply(&[text("Half."), write("a")], "tool_use")]).await;
    let mut job = provider.job();

    let ending = job.start().await;
    assert!(matches!(&ending, Ending::Halted { cause } if cause.contains("503")), "{ending:?}");
    assert_eq!(job.events.last().unwrap(), "saved");
}

#[tokio::test]
async fn cancel_ends_the_wait_on_a_silent_stream() {
    let provider = Provider::playing(vec!["data: {\"type\":\"ping\"}\n\n".into()]).await;
    let mut job = provider.job();
    let cancel = job.cancel.clone();
    let cancelling = async {
        until(|| provider.requests().len() == 1).await;
        cancel.cancel();
    };

    assert_eq!(tokio::join!(job.start(), cancelling).0, Ending::Cancelled);
    assert_eq!(job.kinds(), "brief");
}

#[tokio::test]
async fn the_model_is_asked_while_the_snapshot_runs() {
    let provider = Provider::playing(vec![reply(&[write("a")], "tool_use"), done()]).await;
    let mut job = provider.job();
    let gate = CancellationToken::new();
    job.snapshot_gate = Some(gate.clone());
    let opening_the_gate = async {
        until(|| provider.requests().len() == 2).await;
        gate.cancel();
    };

    assert_eq!(tokio::join!(job.start(), opening_the_gate).0, finished("done"));
    assert!(job.events.join(" ").contains("snapshot saved reply"));
}
