"""A scripted model and a collector of spans, on one thread, so that many agents are cheap."""

import asyncio
import json
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from stand_ins.scripted_model import Call, completion, event_stream, message, response

Script = Callable[[str, int], str | Call]
"""Gives the reply to an agent at a turn, counted from 0. Its prompt names it as `job-NAME`."""

SUPERVISOR = "supervisor"
REVIEWER = "reviewer"
AGREES = Call("SubmitReview", {"ok": True, "reason": "It is all there."})


@dataclass
class Turn:
    asked: float
    answered: float


@dataclass
class Mock:
    script: Script
    latency: float
    url: str = ""
    turns: dict[str, list[Turn]] = field(default_factory=lambda: defaultdict(list))
    exports: list[bytes] = field(default_factory=list)

    def spans(self) -> list[dict[str, Any]]:
        resources = (it for body in self.exports for it in json.loads(body)["resourceSpans"])
        return [span for it in resources for scope in it["scopeSpans"] for span in scope["spans"]]

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
                length = re.search(r"content-length: (\d+)", head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                kind, text = await self.answer(head.split()[1], body)
                data = text.encode()
                head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(data)}"
                writer.write(head.encode() + b"\r\n\r\n" + data)
        writer.close()

    async def answer(self, path: str, body: bytes) -> tuple[str, str]:
        if path == "/v1/traces":
            self.exports.append(body)
            return "application/json", "{}"
        asked, named = time.monotonic(), re.search(rb"job-(\w+)", body)
        agent = named[1].decode() if named else ""
        # These two are shown the prompts of others.
        agent = SUPERVISOR if b'"name":"SubmitPlan"' in body else agent
        agent = REVIEWER if b'"name":"SubmitReview"' in body else agent
        step = AGREES if agent == REVIEWER else self.script(agent, len(self.turns[agent]))
        await asyncio.sleep(self.latency)
        if path.endswith("chat/completions"):
            reply = "application/json", json.dumps(completion(step))
        else:
            events = message(step, "mock") if "messages" in path else response(step)
            reply = "text/event-stream", event_stream(events)
        self.turns[agent].append(Turn(asked, time.monotonic()))
        return reply


@contextmanager
def mock(script: Script, latency: float = 0) -> Iterator[Mock]:
    made, is_up = Mock(script, latency), threading.Event()
    loop, stop = asyncio.new_event_loop(), asyncio.Event()

    async def listen() -> None:
        async with await asyncio.start_server(made.serve, "127.0.0.1", 0, backlog=1024) as server:
            made.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            is_up.set()
            await stop.wait()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(listen())

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    is_up.wait()
    try:
        yield made
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
