use serde_json::{Value, json};
use withy_run::Usage;
use withy_run::transcript::{Reply, Stop};

use crate::wire::Format::Anthropic;
use crate::wire::tests::{awkward_request, calls, read, replay, sse};

/// Reads a stream of blocks, each given as its start and its deltas.
fn reply(blocks: &[(Value, Vec<Value>)], stop_reason: &str) -> Reply {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 30});
    let mut events = vec![
        json!({"type": "message_start", "message": {"id": "msg", "model": "m", "usage": usage}}),
    ];
    for (index, (start, deltas)) in blocks.iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.extend(
            deltas.iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let usage = json!({"output_tokens": 9, "cache_read_input_tokens": null, "output_tokens_details": {"thinking_tokens": 4}});
    events.extend([
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 5}}),
        json!({"type": "message_delta", "delta": {}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]);
    read(Anthropic, &sse(&events)).unwrap()
}

fn thinking(text: &str, signature: &str) -> (Value, Vec<Value>) {
    let deltas = vec![
        json!({"type": "thinking_delta", "thinking": text}),
        json!({"type": "signature_delta", "signature": signature}),
    ];
    (json!({"type": "thinking", "thinking": ""}), deltas)
}

fn call(id: &str, pieces: &[&str]) -> (Value, Vec<Value>) {
    let deltas =
        pieces.iter().map(|piece| json!({"type": "input_json_delta", "partial_json": piece}));
    (json!({"type": "tool_use", "id": id, "name": "Read", "input": {}}), deltas.collect())
}

#[test]
fn a_request_is_valid_and_marked_for_the_cache() {
    let mark = json!({"type": "ephemeral"});
    let expected = json!({
        "model": "m", "max_tokens": 32_000, "stream": true,
        "system": [{"type": "text", "text": "Rules.", "cache_control": mark}],
        "tools": [{"name": "Read", "description": "Reads.", "input_schema": {"type": "object"}}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Go."}]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c_1", "name": "my_tool", "input": {}}]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "c_1", "content": "(no output)", "is_error": true},
                {"type": "text", "text": "Notice.", "cache_control": mark},
            ]},
            {"role": "assistant", "content": [{"type": "text", "text": "(no text)"}]},
            {"role": "user", "content": [
                {"type": "text", "text": "One."},
                {"type": "text", "text": "Two.", "cache_control": mark},
            ]},
        ],
    });
    assert_eq!(crate::wire::encode(Anthropic, "m", &awkward_request()), expected);
}

#[test]
fn thinking_goes_back_unchanged_and_in_order() {
    let blocks = [
        thinking("Hm.", "s1"),
        (json!({"type": "text", "text": "\n"}), vec![json!({"type": "new_delta"})]),
        call("a", &["{\"z\": 1,", " \"a\": 2}"]),
        thinking("", "s2"),
        (json!({"type": "redacted_thinking", "data": "d"}), vec![]),
        call("b", &[""]),
    ];
    let reply = reply(&blocks, "tool_use");
    assert_eq!(calls(&reply), [["a", "Read", "{\"z\": 1, \"a\": 2}"], ["b", "Read", "{}"]]);
    let expected = json!([
        {"type": "thinking", "thinking": "Hm.", "signature": "s1"},
        {"type": "tool_use", "id": "a", "name": "Read", "input": {"z": 1, "a": 2}},
        {"type": "thinking", "thinking": "", "signature": "s2"},
        {"type": "redacted_thinking", "data": "d"},
        {"type": "tool_use", "id": "b", "name": "Read", "input": {}},
    ]);
    assert_eq!(
        replay(Anthropic, &reply)["messages"][1]["content"].to_string(),
        expected.to_string()
    );
}

#[test]
fn usage_takes_the_last_totals_and_counts_the_cache_as_input() {
    let reply = reply(&[], "something_new");
    let usage = Usage {
        input_tokens: 240,
        cached_tokens: 200,
        cache_write_tokens: 30,
        output_tokens: 9,
        reasoning_tokens: 4,
        ..Usage::default()
    };
    assert_eq!(
        (reply.usage, reply.stop.as_str(), reply.id.as_deref()),
        (usage, "something_new", Some("msg"))
    );
}

#[test]
fn a_reply_that_was_cut_short_replays_as_a_valid_turn() {
    let cut = reply(&[call("a", &["{\"file"])], "max_tokens");
    assert_eq!((&cut.stop, calls(&cut)), (&Stop::MaxTokens, vec![["a", "Read", "{\"file"]]));
    assert_eq!(replay(Anthropic, &cut)["messages"][1]["content"][0]["input"], json!({}));

    let unsigned = reply(&[thinking("Whole.", "s"), thinking("Cut", "")], "max_tokens");
    let expected = json!([{"type": "thinking", "thinking": "Whole.", "signature": "s"}, {"type": "text", "text": "(no text)"}]);
    assert_eq!(replay(Anthropic, &unsigned)["messages"][1]["content"], expected);
}

#[test]
fn calls_that_failed_schema_enforcement_are_discarded() {
    assert_eq!(reply(&[call("a", &["{}"])], "schema_enforcement_failed").calls().count(), 0);
}

#[test]
fn a_plain_json_answer_is_read() {
    let body = json!({
        "content": [{"type": "text", "text": "Hi."}, {"type": "tool_use", "id": "a", "name": "Read", "input": {"n": 1}}],
        "stop_reason": "tool_use", "usage": {"input_tokens": 3},
    });
    let reply = read(Anthropic, &format!("{body:#}")).unwrap();
    assert_eq!((reply.text().as_str(), reply.usage.input_tokens), ("Hi.", 3));
    assert_eq!(calls(&reply), [["a", "Read", "{\"n\":1}"]]);
}
