"""A model for an agent told "You are <NAME>.", which writes the files NAME.0, NAME.1 and so on."""

import json
import re
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

STEPS = 6
PORT = 8080


def is_done(step: int, request: str) -> bool:
    """The notice of a rollback quotes the commands whose files are gone."""
    return request.rfind(f"step-{step}-ok") > request.rfind(f"step-$(({step}))-ok")


class Model(BaseHTTPRequestHandler):
    """Like a real model, it repeats a step until it has seen it succeed."""

    calls = 0

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"])).decode()
        Model.calls += 1
        agent = "".join(re.findall(r"You are <(\w+)>", request)[:1])
        pause = "sleep 1; " if "Go slowly." in request else ""
        step = next((n for n in range(STEPS) if not is_done(n, request)), None)
        command = f"{pause}echo {step} > {agent}.{step} && echo step-$(({step}))-ok"
        call: dict[str, Any] = {"name": "Bash", "input": {"command": command}}
        if step is None:
            call = {"name": "Finish", "input": {"ok": True, "summary": "Done."}}
        reply = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "tool_use", "id": f"call_{Model.calls}", **call}],
            "stop_reason": "tool_use",
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }
        body = json.dumps(reply).encode()
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


if __name__ == "__main__":
    ThreadingHTTPServer(("", PORT), Model).serve_forever()
