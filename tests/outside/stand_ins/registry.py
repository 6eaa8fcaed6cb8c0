"""A package registry on loopback, and the files of one package, `answer`, for each client."""

import base64
import hashlib
import io
import json
import ssl
import tarfile
import threading
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CRATE = {"src/lib.rs": "pub const ANSWER: u8 = 42;\n"}


@dataclass
class Registry:
    """It serves `files` by their paths, and lists in `served` those that it has handed out."""

    url: str
    port: int
    files: dict[str, bytes] = field(default_factory=dict)
    served: list[str] = field(default_factory=list)


@contextmanager
def registry(
    host: str, port: int = 0, *, login: str | None = None, tls: ssl.SSLContext | None = None
) -> Iterator[Registry]:
    """With `login`, which is USER:PASSWORD, it serves nobody else."""
    authorization = f"Basic {base64.b64encode(login.encode()).decode()}" if login else None

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self) -> None:
            self.answer()

        def do_GET(self) -> None:
            if body := self.answer():
                made.served.append(self.path)
                self.wfile.write(body)

        def answer(self) -> bytes:
            body = made.files.get(self.path, b"")
            if authorization and self.headers["Authorization"] != authorization:
                body = b""
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="packages"')
            else:
                self.send_response(200 if body else 404)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer((host, port), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        scheme = "https" if tls else "http"
        made = Registry(f"{scheme}://{host}:{server.server_port}", server.server_port)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield made
        finally:
            server.shutdown()


def cargo_settings(url: str) -> str:
    return f"""
        source.crates-io.replace-with = "mirror"
        source.mirror.registry = "sparse+{url}/cargo/"
        """


def cargo_files(url: str, sources: Mapping[str, str] = CRATE) -> dict[str, bytes]:
    files = {"Cargo.toml": '[package]\nname = "answer"\nversion = "1.0.0"\n', **sources}
    crate = tarball({f"answer-1.0.0/{name}": text for name, text in files.items()})
    checksum = hashlib.sha256(crate).hexdigest()
    entry = {"name": "answer", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    return {
        "/cargo/config.json": json.dumps({"dl": f"{url}/crates"}).encode(),
        "/cargo/an/sw/answer": json.dumps(entry).encode(),
        "/crates/answer/1.0.0/download": crate,
    }


def python_files() -> dict[str, bytes]:
    about = "answer-1.0.dist-info"
    wheel = {
        "answer.py": "ANSWER = 42\n",
        f"{about}/METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        f"{about}/RECORD": "",
    }
    path = "/answer-1.0-py3-none-any.whl"
    page = f'<!DOCTYPE html><a href="{path}">answer</a>'
    return {"/pip/answer/": page.encode(), path: zipped(wheel)}


def npm_files(url: str) -> dict[str, bytes]:
    package = {"name": "answer", "version": "1.0.0"}
    files = {"package/package.json": json.dumps(package), "package/index.js": "module.exports = 42"}
    versions = {"1.0.0": {**package, "dist": {"tarball": f"{url}/answer.tgz"}}}
    listing = {"name": "answer", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    return {"/npm/answer": json.dumps(listing).encode(), "/answer.tgz": tarball(files)}


def maven_files(plugins: Path) -> dict[str, bytes]:
    """Maven does nothing without plugins, so the repository in that folder is served too."""
    pom = """<project><modelVersion>4.0.0</modelVersion>
        <groupId>test</groupId><artifactId>answer</artifactId><version>1.0</version></project>"""
    found = [path for path in plugins.rglob("*") if path.is_file()]
    return {f"/maven/{path.relative_to(plugins)}": path.read_bytes() for path in found} | {
        "/maven/test/answer/1.0/answer-1.0.pom": pom.encode(),
        "/maven/test/answer/1.0/answer-1.0.jar": zipped({"answer.txt": "42"}),
    }


def zipped(files: Mapping[str, str]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def tarball(files: Mapping[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()
