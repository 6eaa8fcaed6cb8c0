"""Stands between withy and llama.cpp, because the model calls a tool only by copying examples.

The relay answers the first turns itself with the examples, each at a nominal cost. It
forwards the next turn, and streams the server's bytes back unchanged. It forwards the turn after
that too, to learn whether the server accepts its own call and the result as withy sends them back,
but drops that answer and plays the last call in its place.

A forwarded request keeps withy's headers, system text, tools and history. The only changes to its
body are `temperature`, `seed` and the cap on output tokens. Other APIs' routes answer 404.
"""

import http.client
import json
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer

from harness.server import LOOPBACK
from llama_cpp.apis import Api, Call, Json

MAX_TOKENS = 96
ANSWER_SECONDS = 300
HOP_HEADERS = {"host", "content-length"}


@dataclass
class Exchange:
    """A request that went to the server, and its answer."""

    request: Json
    status: int
    body: bytes = b""

    def events(self) -> list[Json]:
        lines = self.body.splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]


@dataclass
class Relay:
    api: Api
    server_port: int
    examples: Sequence[Call]
    last: Call
    url: str = ""
    turns: int = 0
    forwarded: list[Exchange] = field(default_factory=list)

    @contextmanager
    def listening(self) -> Iterator[None]:
        relay = self

        class Handler(BaseHTTPRequestHandler):
            timeout = ANSWER_SECONDS

            def do_POST(self) -> None:
                relay.answer(self)

            def log_message(self, format: str, *args: object) -> None:
                pass

        with HTTPServer((LOOPBACK, 0), Handler) as listener:
            self.url = f"http://{LOOPBACK}:{listener.server_port}"
            threading.Thread(target=listener.serve_forever, daemon=True).start()
            try:
                yield
            finally:
                listener.shutdown()

    def answer(self, client: BaseHTTPRequestHandler) -> None:
        request = json.loads(client.rfile.read(int(client.headers["Content-Length"])))
        if client.path != self.api.route:
            send(client, 404, "text/plain", [b"Not Found"])
            return
        turn = self.turns
        self.turns += 1
        if turn < len(self.examples):
            self.play(client, self.examples[turn])
        elif turn == len(self.examples):
            with self.forward(client, request, MAX_TOKENS) as (response, chunks):
                send(client, response.status, response.headers["Content-Type"], chunks)
        else:
            with self.forward(client, request, 1) as (_, chunks):
                list(chunks)
            self.play(client, self.last)

    def play(self, client: BaseHTTPRequestHandler, call: Call) -> None:
        send(client, 200, "application/json", [json.dumps(self.api.reply(call)).encode()])

    @contextmanager
    def forward(
        self, client: BaseHTTPRequestHandler, request: Json, max_tokens: int
    ) -> Iterator[tuple[http.client.HTTPResponse, Iterator[bytes]]]:
        body = request | {"temperature": 0, "seed": 1, self.api.token_cap: max_tokens}
        headers = {k: v for k, v in client.headers.items() if k.lower() not in HOP_HEADERS}
        server = http.client.HTTPConnection(LOOPBACK, self.server_port, timeout=ANSWER_SECONDS)
        with closing(server):
            server.request("POST", client.path, json.dumps(body), headers)
            response = server.getresponse()
            exchange = Exchange(request, response.status)
            self.forwarded.append(exchange)
            yield response, recorded(response, exchange)


def recorded(response: http.client.HTTPResponse, exchange: Exchange) -> Iterator[bytes]:
    while chunk := response.read1():
        exchange.body += chunk
        yield chunk


def send(client: BaseHTTPRequestHandler, status: int, kind: str, chunks: Iterable[bytes]) -> None:
    client.send_response(status)
    client.send_header("Content-Type", kind)
    client.end_headers()
    for chunk in chunks:
        client.wfile.write(chunk)
