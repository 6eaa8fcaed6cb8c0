"""A model that gives the replies that a test has listed, in each of the providers' formats."""

import json
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

INPUT_TOKENS = 100
OUTPUT_TOKENS = 5

Json = dict[str, Any]


@dataclass
class Call:
    """Text as `input` is a call of a custom tool."""

    tool: str
    input: Json | str


@dataclass
class Refusal:
    status: int
    error: Json
    headers: Mapping[str, str] = field(default_factory=dict)


Step = str | Call | Refusal


@dataclass
class Request:
    body: str
    headers: Mapping[str, str]
    path: str


class Model:
    """A request belongs to the first script whose name is in its text. The last step repeats."""

    def __init__(self, scripts: Mapping[str, Sequence[Step]]) -> None:
        self.url = ""
        self.pages: Json = {}
        self.scripts = {name: list(steps) for name, steps in scripts.items()}
        self.requests: dict[str, list[Request]] = {name: [] for name in scripts}

    def next_step(self, request: Request) -> Step:
        name = next(name for name in self.scripts if name in request.body)
        self.requests[name].append(request)
        steps = self.scripts[name]
        return steps.pop(0) if len(steps) > 1 else steps[0]


@contextmanager
def scripted_model(scripts: Mapping[str, Sequence[Step]]) -> Iterator[Model]:
    model = Model(scripts)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"])).decode()
            headers = {name.lower(): value for name, value in self.headers.items()}
            step = model.next_step(Request(body, headers, self.path))
            if isinstance(step, Refusal):
                error = json.dumps({"type": "error", "error": step.error})
                self.send(step.status, "application/json", error, step.headers)
            elif "chat/completions" in self.path:
                self.send(200, "application/json", json.dumps(completion(step)), {})
            else:
                is_message = "messages" in self.path or "Predict" in self.path
                name = json.loads(body).get("model", "")
                events = message(step, name) if is_message else response(step)
                self.send(200, "text/event-stream", event_stream(events), {})

        def do_GET(self) -> None:
            self.send(200, "application/json", json.dumps(model.pages.get(self.path)), {})

        def send(self, status: int, kind: str, text: str, headers: Mapping[str, str]) -> None:
            self.send_response(status)
            for name, value in {**headers, "content-type": kind}.items():
                self.send_header(name, value)
            self.send_header("content-length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, format: str, *arguments: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        model.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield model
        finally:
            server.shutdown()


def event_stream(events: Sequence[Json]) -> str:
    return "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events)


def new_id() -> str:
    return f"id_{uuid.uuid4().hex}"


def message(step: str | Call, model: str) -> list[Json]:
    block: Json = {"type": "text", "text": ""}
    delta: Json = {"type": "text_delta", "text": step}
    if isinstance(step, Call):
        block = {"type": "tool_use", "id": new_id(), "name": step.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.input)}
    start = {"id": new_id(), "type": "message", "role": "assistant", "model": model, "content": []}
    stop = {"stop_reason": "tool_use" if isinstance(step, Call) else "end_turn"}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    return [
        {"type": "message_start", "message": {**start, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]


def response(step: str | Call) -> list[Json]:
    item: Json
    if isinstance(step, str):
        content = [{"type": "output_text", "text": step}]
        item = {"type": "message", "role": "assistant", "content": content}
    else:
        item = {"call_id": new_id(), "name": step.tool}
        if isinstance(step.input, str):
            item |= {"type": "custom_tool_call", "input": step.input}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(step.input)}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    return [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r", "usage": usage}},
    ]


def completion(step: str | Call) -> Json:
    said: Json = {"role": "assistant", "content": step}
    if isinstance(step, Call):
        function = {"name": step.tool, "arguments": json.dumps(step.input)}
        call = {"id": new_id(), "type": "function", "function": function}
        said |= {"content": None, "tool_calls": [call]}
    reason = "tool_calls" if isinstance(step, Call) else "stop"
    return {
        "id": new_id(),
        "object": "chat.completion",
        "model": "scripted",
        "choices": [{"index": 0, "message": said, "finish_reason": reason}],
        "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS},
    }
