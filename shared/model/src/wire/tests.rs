//! What holds for all three formats, and the helpers of each format's own tests.

use serde_json::{Value, json};
use withy_run::transcript::{Block, Reply, Stop, ToolCall, ToolResult, ToolSpec};

use super::{Fault, Format, Reader};
use crate::{Cause, Message, Request};

pub(crate) const FORMATS: [Format; 3] = [Format::Anthropic, Format::Responses, Format::Chat];

pub(crate) fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// The events of a reply that only says `text`. Without the last of them it is not complete.
pub(crate) fn saying(format: Format, text: &str) -> Vec<Value> {
    match format {
        Format::Anthropic => vec![
            json!({"type": "message_start", "message": {"content": []}}),
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
            json!({"type": "message_stop"}),
        ],
        Format::Responses => vec![
            json!({"type": "response.output_item.done", "item": {"type": "message", "content": [{"text": text}]}}),
            json!({"type": "response.completed", "response": {}}),
        ],
        Format::Chat => vec![
            json!({"choices": [{"delta": {"content": text}}]}),
            json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}),
        ],
    }
}

pub(super) fn read(format: Format, body: &str) -> Result<Reply, Fault> {
    let mut reader = Reader::new(format);
    reader.feed(body.as_bytes())?;
    reader.finish()
}

pub(super) fn calls(reply: &Reply) -> Vec<[&str; 3]> {
    reply.calls().map(|call| [&*call.id, &*call.name, &*call.arguments]).collect()
}

/// The next request after `reply`, which goes through storage first, as it does when a run is resumed.
pub(super) fn replay(format: Format, reply: &Reply) -> Value {
    let stored: Reply = serde_json::from_str(&serde_json::to_string(reply).unwrap()).unwrap();
    assert_eq!(&stored, reply);
    let results = reply.calls().map(|call| ToolResult {
        images: Vec::new(),
        call_id: call.id.clone(),
        output: "ok".into(),
        is_error: false,
    });
    let messages = vec![
        Message::User("Go.".into()),
        Message::Assistant(stored),
        Message::Results(results.collect()),
    ];
    crate::wire::encode(format, "m", &Request { messages, ..Request::default() })
}

/// A history with every awkward part: a broken call, an empty result, a notice ahead of it, and an empty reply.
pub(super) fn awkward_request() -> Request {
    let call = ToolCall {
        id: "c.1".into(),
        name: "my tool".into(),
        arguments: "{\"a".into(),
        ..ToolCall::default()
    };
    Request {
        earlier_replies: 0,
        reply_room: None,
        system: "Rules.".into(),
        tools: vec![ToolSpec {
            name: "Read".into(),
            description: "Reads.".into(),
            schema: json!({"type": "object"}),
        }],
        messages: vec![
            Message::User("Go.".into()),
            Message::Assistant(Reply { blocks: vec![Block::Call(call)], ..Reply::default() }),
            Message::User("Notice.".into()),
            Message::Results(vec![ToolResult {
                images: Vec::new(),
                call_id: "c.1".into(),
                output: "\n".into(),
                is_error: true,
            }]),
            Message::Assistant(Reply::default()),
            Message::User("One.".into()),
            Message::User(" ".into()),
            Message::User("Two.".into()),
        ],
    }
}

#[test]
fn a_stream_reads_the_same_wherever_it_is_split() {
    for format in FORMATS {
        let extras =
            ": comment\n\nevent: new\ndata: {\"type\": \"new\", \"error\": null}\n\ndata: ping\n\n";
        let body = format!("{extras}{}", sse(&saying(format, "é🌿"))).replace('\n', "\r\n");
        for size in 1..40 {
            let mut reader = Reader::new(format);
            body.as_bytes().chunks(size).for_each(|piece| reader.feed(piece).unwrap());
            let reply = reader.finish().unwrap();
            assert_eq!((reply.text().as_str(), reply.stop), ("é🌿", Stop::Done));
        }
    }
}

#[test]
fn a_stream_that_is_cut_anywhere_is_a_passing_fault() {
    for format in FORMATS {
        let body = sse(&saying(format, "Hi."));
        let body = body.trim_end();
        for (cut, _) in body.char_indices() {
            assert_eq!(
                read(format, body.split_at(cut).0).unwrap_err().cause,
                Cause::Passing,
                "{format:?} {cut}"
            );
        }
        assert_eq!(read(format, body).unwrap().text(), "Hi.");
    }
}

#[test]
fn an_error_inside_a_success_is_a_fault() {
    for format in FORMATS {
        for (body, cause) in [
            ("data: {\"type\": \"error\", \"error\": {\"message\": \"why\"}}\n\n", Cause::Passing),
            (
                "data: {\"type\": \"error\", \"code\": \"insufficient_quota\", \"message\": \"why\"}\n\n",
                Cause::Quota,
            ),
            (
                "data: {\"object\": \"error\", \"message\": \"why: context length\"}\n\n",
                Cause::Overflow,
            ),
            ("data: {\"error\": \"why\"}", Cause::Passing),
            ("event: error\ndata: why\n\n", Cause::Passing),
            ("{\"error\": {\"message\": \"why\"}}", Cause::Passing),
            ("<!DOCTYPE html>\n<title>why</title>", Cause::BadReply),
            ("{\"status\": \"why\"}", Cause::BadReply),
            ("why", Cause::BadReply),
        ] {
            let fault = read(format, body).unwrap_err();
            assert!(
                fault.cause == cause && fault.text.contains("why"),
                "{format:?} {body}: {fault:?}"
            );
        }
    }
}

#[test]
fn a_garbled_event_is_not_skipped() {
    for format in FORMATS {
        let body = format!("data: {{\"cut\n\n{}", sse(&saying(format, "Hi.")));
        assert_eq!(read(format, &body).unwrap_err().cause, Cause::Passing);
    }
}

#[test]
fn an_endless_body_is_refused() {
    let (mut reader, piece) = (Reader::new(Format::Chat), vec![b'x'; 65 << 20]);
    assert_eq!(reader.feed(&piece).unwrap_err().cause, Cause::BadReply);
}

#[test]
fn opaque_parts_go_only_to_the_api_that_made_them() {
    let secret = || json!({"signature": "opaque"}).as_object().unwrap().clone();
    let blocks = vec![
        Block::Opaque { item: secret() },
        Block::Text { text: "Said.".into(), item: Some(secret()) },
        Block::Call(ToolCall {
            id: "c".into(),
            name: "Read".into(),
            arguments: "{}".into(),
            extra: secret(),
        }),
    ];
    for (maker, taker) in FORMATS.into_iter().flat_map(|maker| FORMATS.map(|taker| (maker, taker)))
    {
        let sent = replay(
            taker,
            &Reply { format: Some(maker), blocks: blocks.clone(), ..Reply::default() },
        )
        .to_string();
        assert_eq!(sent.contains("opaque"), maker == taker, "{sent}");
        assert!(maker == taker || sent.contains("Said."), "{sent}");
    }
}

#[test]
fn missing_and_repeated_call_ids_are_replaced() {
    let call = |id: &str| Block::Call(ToolCall { id: id.into(), ..ToolCall::default() });
    let mut reply = Reply {
        blocks: ["call_withy_2", "", "a", "a", "c.1"].map(call).into(),
        ..Reply::default()
    };
    crate::reply::make_ids_unique(&mut reply, &awkward_request());
    let ids: Vec<_> = reply.calls().map(|call| call.id.as_str()).collect();
    assert_eq!(ids, ["call_withy_2", "call_withy_3", "a", "call_withy_4", "call_withy_5"]);
}
