"""Plays Jaeger v2's container: Jaeger 1.31, which lacks OTLP, behind a relay to its Zipkin port."""

import json
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

OTLP_PORT = 4318
HEALTH_PORT = 13133
ZIPKIN = "127.0.0.1:9411"
STATUS_ERROR = 2


def attributes(holder: Any) -> dict[str, str]:
    values = {it["key"]: next(iter(it["value"].values())) for it in holder.get("attributes", [])}
    return {key: it if isinstance(it, str) else json.dumps(it) for key, it in values.items()}


def zipkin_span(span: Any, service: str) -> dict[str, Any]:
    start, end = (int(span[f"{edge}TimeUnixNano"]) // 1000 for edge in ("start", "end"))
    has_failed = (span.get("status") or {}).get("code") == STATUS_ERROR
    return {
        "traceId": span["traceId"],
        "id": span["spanId"],
        **({"parentId": span["parentSpanId"]} if span.get("parentSpanId") else {}),
        "name": span["name"],
        "timestamp": start,
        "duration": max(end - start, 1),
        "localEndpoint": {"serviceName": service},
        "tags": attributes(span) | ({"error": "true"} if has_failed else {}),
    }


class Relay(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        export = json.loads(self.rfile.read(int(self.headers["content-length"])))
        spans = [
            zipkin_span(span, attributes(resource["resource"])["service.name"])
            for resource in export["resourceSpans"]
            for scope in resource["scopeSpans"]
            for span in scope["spans"]
        ]
        headers = {"content-type": "application/json"}
        url = f"http://{ZIPKIN}/api/v2/spans"
        urllib.request.urlopen(urllib.request.Request(url, json.dumps(spans).encode(), headers))
        self.do_HEAD()

    def do_HEAD(self) -> None:
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()


if __name__ == "__main__":
    for port in (OTLP_PORT, HEALTH_PORT):
        server = ThreadingHTTPServer(("", port), Relay)
        threading.Thread(target=server.serve_forever, daemon=True).start()
    subprocess.run(["jaeger-all-in-one", "--collector.zipkin.host-port", ZIPKIN], check=True)
