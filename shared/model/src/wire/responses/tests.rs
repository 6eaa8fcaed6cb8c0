use serde_json::{Value, json};
use withy_run::Usage;
use withy_run::transcript::Stop;

use crate::Cause;
use crate::wire::Format::Responses;
use crate::wire::tests::{awkward_request, calls, read, replay, sse};

fn items() -> [Value; 3] {
    [
        json!({"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "whole"}),
        json!({"type": "message", "id": "msg", "role": "assistant", "phase": "commentary",
               "content": [{"type": "output_text", "text": "Looking.", "annotations": []}]}),
        json!({"type": "function_call", "id": "fc", "call_id": "a", "name": "Read", "arguments": "{\"n\": 1}"}),
    ]
}

fn done(index: usize, item: &Value) -> Value {
    json!({"type": "response.output_item.done", "output_index": index, "item": item})
}

#[test]
fn a_request_is_valid_and_stores_nothing() {
    let expected = json!({
        "model": "m", "stream": true, "store": false, "instructions": "Rules.",
        "include": ["reasoning.encrypted_content"],
        "tools": [
            {"type": "function", "name": "Read", "description": "Reads.", "parameters": {"type": "object"}, "strict": false},
        ],
        "input": [
            {"type": "message", "role": "user", "content": "Go."},
            {"type": "function_call", "call_id": "c.1", "name": "my_tool", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c.1", "output": "(no output)"},
            {"type": "message", "role": "user", "content": "Notice."},
            {"type": "message", "role": "assistant", "content": "(no text)"},
            {"type": "message", "role": "user", "content": "One.\n\nTwo."},
        ],
    });
    assert_eq!(crate::wire::encode(Responses, "m", &awkward_request()), expected);
}

#[test]
fn finished_items_go_back_unchanged_and_in_order() {
    let items = items();
    let usage = json!({"input_tokens": 50, "input_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 5},
                       "output_tokens": 9, "output_tokens_details": {"reasoning_tokens": 4}});
    let events = [
        json!({"type": "response.output_item.added", "item": {"type": "reasoning", "encrypted_content": "part"}}),
        done(0, &items[0]),
        json!({"type": "response.output_text.delta", "delta": "Look"}),
        done(2, &items[2]),
        done(1, &items[1]),
        json!({"type": "response.completed", "response": {"id": "r", "error": null, "output": [], "usage": usage}}),
    ];
    let reply = read(Responses, &sse(&events)).unwrap();
    let usage = Usage {
        input_tokens: 50,
        cached_tokens: 40,
        cache_write_tokens: 5,
        output_tokens: 9,
        reasoning_tokens: 4,
        ..Usage::default()
    };
    assert_eq!(
        (reply.text().as_str(), &reply.stop, reply.usage),
        ("Looking.", &Stop::ToolUse, usage)
    );
    assert_eq!(calls(&reply), [["a", "Read", "{\"n\": 1}"]]);
    assert_eq!(replay(Responses, &reply)["input"].as_array().unwrap()[1..4], items);
}

#[test]
fn the_last_event_or_a_plain_json_answer_supplies_the_items() {
    let response = json!({"status": "completed", "output": items()});
    let streamed =
        sse(&[done(0, &items()[0]), json!({"type": "response.completed", "response": response})]);
    for body in [streamed, response.to_string()] {
        let reply = read(Responses, &body).unwrap();
        assert_eq!(replay(Responses, &reply)["input"].as_array().unwrap()[1..4], items());
    }
}

#[test]
fn reasoning_that_led_to_nothing_is_not_sent_back() {
    let end = json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}});
    let reply = read(Responses, &sse(&[done(0, &items()[0]), end])).unwrap();
    assert_eq!(reply.stop, Stop::MaxTokens);
    assert_eq!(replay(Responses, &reply)["input"][1]["content"], "(no text)");
}

#[test]
fn a_failed_response_or_a_lost_item_is_a_fault() {
    let failed = |error| vec![json!({"type": "response.failed", "response": {"error": error}})];
    for (events, cause) in [
        (failed(json!({"code": "server_error", "message": "oops"})), Cause::Passing),
        (failed(json!({"code": "context_length_exceeded"})), Cause::Overflow),
        (failed(Value::Null), Cause::Passing),
        (
            vec![
                json!({"type": "response.output_item.added"}),
                json!({"type": "response.completed"}),
            ],
            Cause::Passing,
        ),
    ] {
        assert_eq!(read(Responses, &sse(&events)).unwrap_err().cause, cause);
    }
}
