"""A repository on a real Gitea, and what people do there."""

import base64
import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib import request

from harness import HERE
from harness.install import conda
from harness.project import Project
from harness.server import LOOPBACK, free_port, serving, wait_for
from stand_ins.gitea import PASSWORD

WAIT_SECONDS = 120


def programs() -> Path:
    """Gitea, and Git LFS."""
    return conda("gitea", "gitea=1.25.5", "git-lfs=3.7.1")


def until(what: str, find: Callable[[], Any]) -> Any:
    if not wait_for(lambda: bool(find()), WAIT_SECONDS):
        raise AssertionError(f"{what} did not come")
    return find()


class Gitea:
    def __init__(self, url: str) -> None:
        self.url = url
        self.tokens: dict[str, str] = {}

    def token(self, user: str) -> str:
        if user not in self.tokens:
            login = "Basic " + base64.b64encode(f"{user}:{PASSWORD}".encode()).decode()
            body = {"name": f"test-{time.time_ns()}", "scopes": ["all"]}
            self.tokens[user] = self.send("POST", f"users/{user}/tokens", login, body)["sha1"]
        return self.tokens[user]

    def api(self, method: str, path: str, by: str = "owner", **body: Any) -> Any:
        return self.send(method, path, f"token {self.token(by)}", body)

    def send(self, method: str, path: str, login: str, body: Mapping[str, Any]) -> Any:
        headers = {"authorization": login, "content-type": "application/json"}
        data = json.dumps(body).encode() if method != "GET" else None
        call = request.Request(f"{self.url}/api/v1/{path}", data, headers, method=method)
        with request.build_opener(request.ProxyHandler({})).open(call) as answer:
            return json.loads(answer.read() or "null")

    def sign_in(self, made: Project, user: str) -> None:
        """Gives the project's git the credentials of `user`."""
        login = self.url.replace("//", f"//{user}:{self.token(user)}@")
        (made.home / ".git-credentials").write_text(f"{login}\n")
        made.git("config", "--global", "credential.helper", "store")

    def host(self, made: Project, name: str) -> "Hosted":
        """Makes owner/NAME the project's origin. The user `withy` may write to it."""
        self.api("POST", "user/repos", name=name, default_branch="main")
        hosted = Hosted(self, made, f"owner/{name}")
        hosted.api("PUT", "collaborators/withy", permission="write")
        self.sign_in(made, "owner")
        made.git("remote", "add", "origin", f"{self.url}/{hosted.path}.git")
        made.git("push", "--set-upstream", "origin", "main")
        until("the push", lambda: not self.api("GET", f"repos/{hosted.path}")["empty"])
        return hosted


class Hosted:
    def __init__(self, gitea: Gitea, made: Project, path: str) -> None:
        self.gitea, self.made, self.path = gitea, made, path

    def api(self, method: str, path: str, by: str = "owner", **body: Any) -> Any:
        return self.gitea.api(method, f"repos/{self.path}/{path}", by, **body)

    def comments(self, number: int, by: str = "withy") -> list[str]:
        comments = self.api("GET", f"issues/{number}/comments")
        return [it["body"] for it in comments if it["user"]["login"] == by]

    def wait_for_comment(self, number: int, part: str, by: str = "withy") -> None:
        try:
            until(f"`{part}`", lambda: part in "".join(self.comments(number, by)))
        except AssertionError as error:
            raise AssertionError(f"{error}, but only {self.comments(number, by)}") from None

    def files(self, branch: str) -> set[str]:
        self.made.git("fetch", "origin")
        return set(self.made.git("ls-tree", "--name-only", f"origin/{branch}").split())

    def push(self, branch: str, files: Mapping[str, str]) -> str:
        """Commits to a branch as a colleague would, and returns the commit."""
        self.made.git("fetch", "origin")
        self.made.git("switch", "--detach", f"origin/{branch}")
        self.made.commit("By hand", files)
        self.made.git("push", "origin", f"HEAD:{branch}")
        commit = self.made.git("rev-parse", "HEAD").strip()
        self.made.git("switch", "main")
        return commit


@contextmanager
def gitea() -> Iterator[Gitea]:
    port = free_port()
    address = f"{LOOPBACK}:{port}"
    script = HERE / "stand_ins/gitea.py"
    command: list[str | Path] = [sys.executable, script, programs() / "gitea", address]
    with serving([*command, f"http://{address}"], {}, port, "/api/healthz"):
        yield Gitea(f"http://{address}")
