"""What the relay must know of each API: how to play a call, and how to read a stream."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: Mapping[str, object]


@dataclass(frozen=True)
class Usage:
    """The figures as withy reports them: the input includes the cached tokens."""

    input_tokens: int
    cached_tokens: int
    output_tokens: int


# What a played reply says it cost. With no figures, or zeros, withy would charge an estimate.
PLAYED = Usage(input_tokens=1, cached_tokens=0, output_tokens=1)


@dataclass(frozen=True)
class Api:
    route: str
    token_cap: str
    reply: Callable[[Call], Json]
    call_id: Callable[[list[Json]], str]
    usage: Callable[[list[Json]], Usage]


def messages_reply(call: Call) -> Json:
    block = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
    return {
        "type": "message",
        "role": "assistant",
        "content": [block],
        "stop_reason": "tool_use",
        "usage": {"input_tokens": PLAYED.input_tokens, "output_tokens": PLAYED.output_tokens},
    }


def messages_call_id(events: list[Json]) -> str:
    blocks = (event.get("content_block", {}) for event in events)
    return str(next(block["id"] for block in blocks if block.get("type") == "tool_use"))


def messages_usage(events: list[Json]) -> Usage:
    usage: Json = {}
    for event in events:
        usage |= event.get("message", event).get("usage", {})
    cached = usage["cache_read_input_tokens"]
    return Usage(usage["input_tokens"] + cached, cached, usage["output_tokens"])


def chat_reply(call: Call) -> Json:
    function = {"name": call.name, "arguments": json.dumps(call.arguments)}
    calls = [{"id": call.id, "type": "function", "function": function}]
    message = {"role": "assistant", "content": None, "tool_calls": calls}
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
        "usage": {"prompt_tokens": PLAYED.input_tokens, "completion_tokens": PLAYED.output_tokens},
    }


def chat_call_id(events: list[Json]) -> str:
    deltas = (choice["delta"] for event in events for choice in event["choices"])
    return str(next(call["id"] for delta in deltas for call in delta.get("tool_calls", [])))


def chat_usage(events: list[Json]) -> Usage:
    usage = events[-1]["usage"]
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    return Usage(usage["prompt_tokens"], cached, usage["completion_tokens"])


def responses_reply(call: Call) -> Json:
    item = {"type": "function_call", "call_id": call.id, "name": call.name}
    return {
        "status": "completed",
        "output": [item | {"arguments": json.dumps(call.arguments)}],
        "usage": {"input_tokens": PLAYED.input_tokens, "output_tokens": PLAYED.output_tokens},
    }


def responses_call_id(events: list[Json]) -> str:
    return str(events[-1]["response"]["output"][-1]["call_id"])


def responses_usage(events: list[Json]) -> Usage:
    usage = events[-1]["response"]["usage"]
    cached = usage["input_tokens_details"]["cached_tokens"]
    return Usage(usage["input_tokens"], cached, usage["output_tokens"])


MESSAGES = Api("/v1/messages", "max_tokens", messages_reply, messages_call_id, messages_usage)
CHAT = Api("/v1/chat/completions", "max_tokens", chat_reply, chat_call_id, chat_usage)
RESPONSES = Api(
    "/v1/responses", "max_output_tokens", responses_reply, responses_call_id, responses_usage
)
