"""A GitHub Enterprise Server whose requests and replies are held to githubkit's models.

It takes PORT, LOG_PORT and the path of the bare repository acme/shop. A test reads `/state`, and
changes it by a POST. That has a part of each reply by its path, and the models fill in the rest.
"""

import hashlib
import importlib
import json
import re
import subprocess
import sys
import threading
import types
import typing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

MODELS = importlib.import_module("githubkit_schemas.v2022_11_28.models")
JWT = importlib.import_module("jwt")
PAGE_SIZE = 2
# By method and path: the models of the reply and of the request.
ROUTES = {
    "GET user": ("PrivateUser", ""),
    "GET app": ("Integration", ""),
    "GET installation": ("Installation", ""),
    "POST app/installations/1/access_tokens": (
        "InstallationToken",
        "AppInstallationsInstallationIdAccessTokensPostBody",
    ),
    "GET ": ("FullRepository", ""),
    r"GET collaborators/\w+/permission": ("RepositoryCollaboratorPermission", ""),
    r"GET issues(/\d+)?": ("Issue", ""),
    r"GET issues/\d+/events": ("LabeledIssueEvent", ""),
    r"GET issues/\d+/comments": ("IssueComment", ""),
    r"POST issues/\d+/comments": (
        "IssueComment",
        "ReposOwnerRepoIssuesIssueNumberCommentsPostBody",
    ),
    "GET pulls": ("PullRequestSimple", ""),
    "POST pulls": ("PullRequest", "ReposOwnerRepoPullsPostBody"),
    "GET pulls/2": ("PullRequest", ""),
    "PATCH pulls/2": ("PullRequest", "ReposOwnerRepoPullsPullNumberPatchBody"),
    "GET pulls/2/reviews": ("PullRequestReview", ""),
    "GET pulls/2/comments": ("PullRequestReviewComment", ""),
    r"GET commits/\w+/status": ("CombinedCommitStatus", ""),
    r"GET commits/\w+/check-runs": ("ReposOwnerRepoCommitsRefCheckRunsGetResponse200", ""),
}
PLAIN = {str: "x", int: 1, float: 1.0, bool: False, list: [], types.NoneType: None}

state: dict[str, Any] = {
    "calls": [],
    "faults": [],
    "limited": 0,
    "links": 0,
    "resolved": [],
    "login": "withy",
}


def filled(kind: Any, part: Any) -> Any:
    """`part`, with all else that `kind` requires. It may have no field that `kind` lacks."""
    origin, options = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        fitting = [it for it in options if hasattr(it, "model_fields") == isinstance(part, dict)]
        lists = [it for it in options if typing.get_origin(it) is list and isinstance(part, list)]
        return (
            None
            if part is None and types.NoneType in options
            else filled([*lists, *fitting, *options][0], part)
        )
    if hasattr(kind, "model_fields"):
        fields = {it.alias or name: it for name, it in kind.model_fields.items()}
        wanted = {name: None for name, it in fields.items() if it.is_required()} | (part or {})
        return {name: filled(fields[name].annotation, it) for name, it in wanted.items()}
    if part is not None:
        return [filled(options[0], it) for it in part] if origin is list else part
    if origin is typing.Literal:
        return options[0]
    return datetime.now(UTC).isoformat() if kind is datetime else PLAIN.get(origin, {})


def held(model: str, part: Any) -> Any:
    whole = filled(getattr(MODELS, model), part)
    getattr(MODELS, model).model_validate(whole)
    return whole


def side(branch: str) -> dict[str, Any]:
    tip = subprocess.check_output(["git", "-C", sys.argv[3], "rev-parse", branch], text=True)
    return {"ref": branch, "sha": tip.strip(), "repo": {"full_name": "acme/shop"}}


def answer(method: str, path: str, body: Any) -> Any:
    author = {"user": {"login": state["login"]}}
    if path == "pulls" and method == "POST":
        url = f"http://127.0.0.1:{sys.argv[1]}/acme/shop/pull/2"
        state["pull"] = body | author | {"number": 2, "state": "open", "html_url": url}
    elif method == "PATCH":
        state["pull"] |= body
    elif method == "POST" and path.endswith("comments"):
        comments = state.setdefault(path, [])
        comments.append(body | author | {"id": 1000 + len(state["calls"])})
        return comments[-1]
    if path in ("pulls", "pulls/2") and (pull := state.get("pull")):
        pull = pull | {name: side(pull[name]) for name in ("head", "base")}
        return [pull] if (method, path) == ("GET", "pulls") else pull
    is_list = re.search("(pulls|issues|comments|reviews|events)$", path)
    return state.get(path, [] if is_list else {})


def threads() -> Any:
    resolved = {"nodes": [{"fullDatabaseId": str(it)} for it in state["resolved"]]}
    page = {
        "pageInfo": {"hasNextPage": False},
        "nodes": [{"isResolved": True, "comments": resolved}],
    }
    return {"data": {"repository": {"pullRequest": {"reviewThreads": page}}}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"] or 0)) or "null")
        if self.path == "/state":
            state.update(body or {})
            return self.send(200, state)
        try:
            status, reply, headers = self.reply(body)
        except Exception as error:
            state["faults"].append(f"{self.command} {self.path}: {error!r}")
            status, reply, headers = 422, {"message": "Validation Failed"}, {}
        call = {"path": self.path, "status": status, "token": self.headers["authorization"]}
        state["calls"].append(call | {"time": datetime.now(UTC).timestamp()})
        return self.send(status, reply, headers)

    do_POST = do_PATCH = do_GET  # noqa: N815

    def reply(self, body: Any) -> tuple[int, Any, dict[str, str]]:
        url = urlsplit(self.path)
        path = re.sub("^/api/v3/(repos/acme/shop/?)?", "", url.path)
        if path.startswith("/log/"):
            return (
                (403, "The link has expired.", {}) if path == "/log/1" else (200, state["log"], {})
            )
        if state["limited"]:
            state["limited"] -= 1
            return (
                403,
                {"message": "You have exceeded a secondary rate limit."},
                {"retry-after": "2"},
            )
        if path == "/api/graphql":
            return 200, threads(), {}
        if path.endswith("/logs"):
            state["links"] += 1
            return 302, "", {"location": f"http://127.0.0.1:{sys.argv[2]}/log/{state['links']}"}
        if path.startswith(("app", "installation")):
            signed = self.headers["authorization"].removeprefix("Bearer ")
            JWT.decode(signed, state["public_key"], algorithms=["RS256"], issuer="7")
        route = next(it for it in ROUTES if re.fullmatch(it, f"{self.command} {path}"))
        model, of_request = ROUTES[route]
        if of_request:
            filled(getattr(MODELS, of_request), body)
            getattr(MODELS, of_request).model_validate(body)
        found, headers = answer(self.command, path, body), {}
        if isinstance(found, list):
            page = int(parse_qs(url.query).get("page", ["1"])[0])
            if len(found) > page * PAGE_SIZE:
                headers["link"] = f'<{url.path}?page={page + 1}>; rel="next"'
            found = found[(page - 1) * PAGE_SIZE :][:PAGE_SIZE]
        headers["etag"] = f'"{hashlib.sha256(json.dumps([found, headers]).encode()).hexdigest()}"'
        if self.headers["if-none-match"] == headers["etag"]:
            return 304, "", headers
        whole = [held(model, it) for it in found] if isinstance(found, list) else held(model, found)
        return 201 if self.command == "POST" else 200, whole, headers

    def send(self, status: int, reply: Any, headers: dict[str, str] | None = None) -> None:
        body = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        for name, value in {**(headers or {}), "content-length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


if __name__ == "__main__":
    api, logs = (ThreadingHTTPServer(("127.0.0.1", int(it)), Handler) for it in sys.argv[1:3])
    threading.Thread(target=logs.serve_forever, daemon=True).start()
    api.serve_forever()
