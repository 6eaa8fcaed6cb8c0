use serde_json::{Value, json};
use withy_run::Usage;
use withy_run::transcript::{Reply, Stop};

use crate::Cause;
use crate::wire::Format::Chat;
use crate::wire::tests::{awkward_request, calls, read, replay, sse};

fn stream(deltas: impl IntoIterator<Item = Value>, finish_reason: &str) -> String {
    let mut chunks: Vec<_> =
        deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]})).collect();
    chunks.push(json!({"choices": [{"finish_reason": finish_reason}], "usage": null}));
    sse(&chunks)
}

/// Reads calls from pieces, each given as its index, id, name and arguments. An empty string is sent as it is.
fn reply_of(pieces: Value) -> Reply {
    let deltas = pieces.as_array().unwrap().iter().map(|piece| {
        let function = json!({"name": piece[2], "arguments": piece[3]});
        json!({"tool_calls": [{"index": piece[0], "id": piece[1], "function": function}]})
    });
    read(Chat, &stream(deltas, "stop")).unwrap()
}

#[test]
fn a_request_is_valid_and_asks_for_usage() {
    let expected = json!({
        "model": "m", "stream": true, "stream_options": {"include_usage": true},
        "tools": [
            {"type": "function", "function": {"name": "Read", "description": "Reads.", "parameters": {"type": "object"}}},
        ],
        "messages": [
            {"role": "system", "content": "Rules."},
            {"role": "user", "content": "Go."},
            {"role": "assistant", "content": null, "tool_calls": [
                {"id": "c.1", "type": "function", "function": {"name": "my_tool", "arguments": "{}"}},
            ]},
            {"role": "tool", "tool_call_id": "c.1", "content": "(no output)"},
            {"role": "user", "content": "Notice."},
            {"role": "assistant", "content": "(no text)"},
            {"role": "user", "content": "One.\n\nTwo."},
        ],
    });
    assert_eq!(crate::wire::encode(Chat, "m", &awkward_request()), expected);
}

#[test]
fn two_calls_are_told_apart_however_the_server_numbers_them() {
    let (one, two) = ("{\"n\":1}", "{\"n\":2}");
    for (quirk, pieces) in [
        (
            "interleaved",
            json!([[0, "a", "T", ""], [1, "b", "T", ""], [0, null, null, one], [1, "", "", two]]),
        ),
        (
            "index 0",
            json!([
                [0, "a", "T", ""],
                [0, null, null, one],
                [0, "b", "T", ""],
                [0, null, null, two]
            ]),
        ),
        (
            "no index",
            json!([[null, "a", "T", "{\"n\""], [null, null, null, ":1}"], [null, "b", "T", two]]),
        ),
        ("objects", json!([[0, "a", "T", {"n": 1}], [1, "b", "T", {"n": 2}]])),
        ("one id", json!([[0, "a", "T", one], [1, "a", "T", two]])),
        ("one id and index", json!([[0, "a", "T", one], [0, "a", "T", two]])),
        (
            "no id or index",
            json!([[null, null, "T", one], [null, null, "T", ""], [null, null, null, two]]),
        ),
        (
            "echoes",
            json!([
                [0, "a", "T", "{\"n\""],
                [0, "a", "T", ":1}"],
                [0, "a", "T", ""],
                [1, "b", "T", two]
            ]),
        ),
    ] {
        let reply = reply_of(pieces);
        let found: Vec<_> =
            calls(&reply).into_iter().map(|[_, name, arguments]| [name, arguments]).collect();
        assert_eq!((found, &reply.stop), (vec![["T", one], ["T", two]], &Stop::ToolUse), "{quirk}");
    }
}

#[test]
fn reasoning_and_unknown_call_fields_go_back_unchanged() {
    let call = json!({"id": "a", "type": "function", "function": {"name": "Read", "arguments": "{ }"},
                      "extra_content": {"google": {"thought_signature": "s"}}});
    let deltas = [
        json!({"reasoning_content": "Let me ", "content": null}),
        json!({"reasoning_content": "see."}),
        json!({"reasoning_content": null, "content": "Looking."}),
        json!({"tool_calls": [call]}),
    ];
    let reply = read(Chat, &stream(deltas, "tool_calls")).unwrap();
    let expected = json!({"role": "assistant", "reasoning_content": "Let me see.", "content": "Looking.", "tool_calls": [call]});
    assert_eq!(replay(Chat, &reply)["messages"][1], expected);
}

#[test]
fn usage_comes_after_the_finish_reason() {
    let usage = json!({"prompt_tokens": 50, "prompt_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 5},
                       "completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 4}});
    let body =
        stream([], "length") + &sse(&[json!({"choices": [], "usage": usage})]) + "data: [DONE]\n\n";
    let reply = read(Chat, &body).unwrap();
    let usage = Usage {
        input_tokens: 50,
        cached_tokens: 40,
        cache_write_tokens: 5,
        output_tokens: 9,
        reasoning_tokens: 4,
        ..Usage::default()
    };
    assert_eq!((reply.stop, reply.usage), (Stop::MaxTokens, usage));
}

#[test]
fn done_without_a_good_finish_reason_is_a_passing_fault() {
    for reason in ["", "error"] {
        let body = stream([json!({"content": "Half"})], reason) + "data: [DONE]\n\n";
        assert_eq!(read(Chat, &body).unwrap_err().cause, Cause::Passing);
    }
}

#[test]
fn a_refusal_keeps_its_words() {
    let reply = read(Chat, &stream([json!({"refusal": "No."})], "stop")).unwrap();
    assert_eq!((reply.text().as_str(), reply.stop), ("No.", Stop::Refusal));
}

#[test]
fn a_plain_json_answer_is_read() {
    let call = json!({"function": {"name": "Glob"}});
    let body = json!({"choices": [{"message": {"content": "Hi.", "tool_calls": [call, call]}}]});
    let reply = read(Chat, &body.to_string()).unwrap();
    assert_eq!((reply.text().as_str(), calls(&reply)), ("Hi.", vec![["", "Glob", "{}"]; 2]));
}
