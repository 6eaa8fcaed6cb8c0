"""A model for an agent told "You are <NAME>.", which writes the files NAME.0, NAME.1 and so on.

As a supervisor it plans one such agent: the last by the alphabet of each `make-NAME`.
"""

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


def plan(request: str) -> dict[str, Any]:
    is_merge = "These conflict" in request
    name = "feature" if is_merge else max(re.findall(r"make-([a-z]+)", request))
    task = {"id": name, "prompt": f"You are <{name}>." + " Go slowly." * ("slow-ticket" in request)}
    return {"name": "SubmitPlan", "input": {"tasks": [task]}}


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
        if '"name":"SubmitPlan"' in request:
            call = plan(request)
        if '"name":"SubmitReview"' in request:
            call = {"name": "SubmitReview", "input": {"ok": True, "reason": "It is all there."}}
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
