"""Issues, pull requests, reviews and logs work with a mock that is held to githubkit's models."""

import json
from typing import Any
from urllib import request

from harness import HERE, install
from harness.case import ProjectCase
from harness.gitea import until
from harness.project import write
from harness.server import LOOPBACK, free_port, leave_network, serving
from harness.team import model

QUICK = True
TOKEN = "ghp_dummy"


def said(key: int, login: str, body: str, **more: Any) -> dict[str, Any]:
    kind = "Bot" if login.endswith("[bot]") else "User"
    return {"id": key, "user": {"login": login, "type": kind}, "body": body, **more}


class GitHub(ProjectCase):
    @classmethod
    def setUpClass(cls) -> None:
        install.pip("github")
        leave_network()

    def setUp(self) -> None:
        self.prepare({".withy/config.toml": 'check = "test -e .withy"\n'})
        port, self.bare = free_port(), self.made.home / "shop.git"
        self.url = f"http://{LOOPBACK}:{port}"
        self.made.git("clone", "--bare", ".", str(self.bare))
        self.made.git("remote", "add", "origin", f"{self.url}/acme/shop.git")
        self.made.git("config", f"url.{self.bare}.insteadOf", f"{self.url}/acme/shop.git")
        mock = [
            install.pip("github") / "python",
            HERE / "stand_ins/github.py",
            port,
            free_port(),
            self.bare,
        ]
        self.enterContext(serving([*map(str, mock)], {}, port, "/state"))
        self.addCleanup(lambda: self.assertEqual(self.state()["faults"], []))
        self.made.env |= self.enterContext(model()) | {"FORGE": TOKEN}
        self.configure('token_env = "FORGE"')
        issue = said(
            1,
            "ada",
            "make-feature",
            number=1,
            title="Add a feature",
            html_url=f"{self.url}/acme/shop/issues/1",
        )
        permissions = {"ada": "write", "eve": "read"}
        self.state(
            {
                f"collaborators/{it}/permission": {"permission": may}
                for it, may in permissions.items()
            }
        )
        self.state({"user": {"login": "withy"}, "issues/1": issue})

    def configure(self, credential: str) -> None:
        forge = f'[forges.ours]\nkind = "github"\nurl = "{self.url}"\n{credential}\n'
        write(
            self.made.home, {".config/withy/config.toml": f'model = "anthropic/scripted"\n{forge}'}
        )

    def state(self, change: dict[str, Any] | None = None) -> Any:
        opener = request.build_opener(request.ProxyHandler({}))
        with opener.open(f"{self.url}/state", json.dumps(change).encode()) as answer:
            return json.load(answer)

    def open_pull(self) -> str:
        run = self.made.json("run", f"{self.url}/acme/shop/issues/1", "--pr", "--yes")
        return str(run["pull_request"]["url"])

    def written(self) -> set[str]:
        """The names of the agents whose files the pull request has."""
        files = self.made.git(
            "-C", str(self.bare), "ls-tree", "--name-only", self.state()["pull"]["head"]
        )
        return {it.removesuffix(".5") for it in files.split() if it.endswith(".5")}

    def test_every_page_is_read_and_a_limit_is_waited_out(self) -> None:
        others = [said(2, "eve", "make-zombie"), said(3, "lint[bot]", "make-zombie")]
        self.state({"issues/1/comments": [*others, said(4, "ada", "No, make-later")], "limited": 1})
        self.open_pull()
        self.assertEqual(self.written(), {"later"})
        refused, again, *_ = self.state()["calls"]
        self.assertEqual((refused["status"], refused["path"]), (403, again["path"]))
        self.assertGreaterEqual(again["time"] - refused["time"], 2)
        self.assertIn("Closes #1", self.state()["pull"]["body"])

    def test_a_review_is_answered_once_and_an_idle_look_is_conditional(self) -> None:
        pull = self.open_pull()
        place = {"path": "feature.0", "line": 1, "pull_request_review_id": 5}
        lines = [said(6, "ada", "make-mended", **place), said(7, "ada", "make-zombie", **place)]
        review = said(5, "ada", "", state="CHANGES_REQUESTED", submitted_at="2026-01-01T00:00:00Z")
        self.state({"pulls/2/reviews": [review], "pulls/2/comments": lines, "resolved": [7]})
        self.made.call(self.made.withy, "follow", pull, "--once")
        self.assertEqual(self.written(), {"feature", "mended"})

        self.state({"calls": []})
        with self.made.running("follow", pull, "--every=1s") as following:
            until(
                "three looks",
                lambda: (
                    [it["path"] for it in self.state()["calls"]].count(
                        "/api/v3/repos/acme/shop/pulls/2"
                    )
                    > 3
                ),
            )
            calls = [it for it in self.state()["calls"] if "graphql" not in it["path"]]
            fresh = [it["path"] for it in calls if it["status"] != 304]
            self.assertEqual(sorted(fresh), sorted(set(fresh)))
            self.state({"pull": self.state()["pull"] | {"state": "closed", "merged": True}})
            self.assertEqual(following.wait(60), 0)
        self.assertEqual(len(self.state()["issues/2/comments"]), 1)

    def test_a_log_is_fetched_without_the_token(self) -> None:
        pull = self.open_pull()
        head = self.made.git(
            "-C", str(self.bare), "rev-parse", self.state()["pull"]["head"]
        ).strip()
        job = {"id": 9, "name": "lint", "conclusion": "failure", "app": {"slug": "github-actions"}}
        log = "2026-01-01T00:00:00.1Z make-tidy\n##[error]Exit 1\nmake-zombie\n"
        self.state({f"commits/{head}/check-runs": {"check_runs": [job]}, "log": log})
        self.made.call(self.made.withy, "follow", pull, "--once")
        self.assertEqual(self.written(), {"feature", "tidy"})
        links = [
            (it["status"], it["token"])
            for it in self.state()["calls"]
            if it["path"].startswith("/log")
        ]
        self.assertEqual(links, [(403, None), (200, None)])

    def test_an_app_signs_for_a_token_of_one_repository(self) -> None:
        key = self.made.home / "app.pem"
        self.made.call("openssl", "genrsa", "-traditional", "-out", key, "2048")
        public = self.made.call("openssl", "rsa", "-pubout", "-in", key)
        granted = {"app/installations/1/access_tokens": {"token": "ghs_short"}}
        self.state(
            {"public_key": public, "app": {"slug": "withy"}, "login": "withy[bot]", **granted}
        )
        self.configure(f'app_id = 7\napp_key_file = "{key}"')
        self.open_pull()
        calls = [it for it in self.state()["calls"] if "/pulls" in it["path"]]
        self.assertEqual({it["token"] for it in calls}, {"Bearer ghs_short"})
