"""On a real Gitea, a labelled issue becomes a pull request that is mended until it is merged."""

import os
import subprocess
import time
from typing import Any
from urllib import request
from urllib.error import HTTPError

from harness.case import ProjectCase
from harness.gitea import Gitea, Hosted, gitea, programs, until
from harness.project import write
from harness.server import LOOPBACK, free_port, leave_network
from harness.team import Team, model, team
from harness.ticket import from_label_to_merge

QUICK = True
SECRET = "for-the-webhooks"
CHECKED = {".withy/config.toml": 'check = "test -e .withy"\n'}


class Forge(ProjectCase):
    gitea: Gitea

    @classmethod
    def setUpClass(cls) -> None:
        programs()
        leave_network()
        cls.gitea = cls.enterClassContext(gitea())

    def setUp(self) -> None:
        self.prepare(CHECKED)
        self.made.env["PATH"] += f"{os.pathsep}{programs()}"
        self.config = (
            f'[forges.ours]\nkind = "gitea"\nurl = "{self.gitea.url}"\ntoken_env = "FORGE"\n'
        )
        self.webhooks = free_port()

    def at_a_desk(self, name: str, user: str = "owner") -> Hosted:
        hosted = self.gitea.host(self.made, name)
        self.gitea.sign_in(self.made, user)
        self.made.env |= self.enterContext(model()) | {"FORGE": self.gitea.token(user)}
        write(
            self.made.home,
            {".config/withy/config.toml": f'model = "anthropic/scripted"\n{self.config}'},
        )
        return hosted

    def listing(self, hosted: Hosted) -> str:
        return f'{self.config}webhook_secret_env = "SECRET"\nrepositories = ["{hosted.path}"]\n'

    def serve_forge(self, server: Team, every: str) -> None:
        flags = f"--config=config --listen={LOOPBACK}:{self.webhooks} --every={every}"
        env = {"FORGE": self.gitea.token("withy"), "SECRET": SECRET}
        server.serve("forge", flags, env | server.as_role("forge"))

    def follow(self, pull: Any, *flags: str) -> subprocess.CompletedProcess[str]:
        return self.made.attempt(self.made.withy, "follow", pull["html_url"], "--once", *flags)

    def test_a_label_leads_to_a_merge_though_the_service_is_killed_at_each_step(self) -> None:
        hosted = self.gitea.host(self.made, "labelled")
        with team(self.made, self.listing(hosted)) as server:
            self.serve_forge(server, "1s")
            from_label_to_merge(self, hosted, lambda: self.serve_forge(server, "1s"))
            runs = self.made.json("runs", env=server.as_role("admin"))
            self.assertEqual([it["asker"] for it in runs], [None, None, "owner", "owner"])
            server.stop()
            self.assertEqual(server.holders(self.gitea.token("withy")), [])

    def test_a_signed_webhook_starts_a_run_that_has_the_submodules_and_the_large_files(
        self,
    ) -> None:
        self.made.git("lfs", "install", "--local")
        self.made.commit(
            "Add a picture",
            {
                ".gitattributes": "*.png filter=lfs -text\n*.5 filter=lfs -text\n",
                "logo.png": "pixels\n",
            },
        )
        library = self.gitea.host(self.made, "library")
        self.made.git("remote", "remove", "origin")
        self.made.git("rm", "-q", "logo.png")
        self.made.commit("Take it out")
        self.made.git("push", f"{self.gitea.url}/{library.path}.git", "main")
        self.made.git("submodule", "add", f"{self.gitea.url}/{library.path}.git", "library")
        check = 'check = "grep pixels logo.png && test -e library/.gitattributes"\n'
        self.made.commit("Use them", {".withy/config.toml": check, "logo.png": "pixels\n"})
        hosted = self.gitea.host(self.made, "hooked")
        url = f"http://{LOOPBACK}:{self.webhooks}/webhook"
        hook = {"url": url, "content_type": "json", "secret": SECRET}
        hosted.api(
            "POST", "hooks", type="gitea", config=hook, events=["issue_comment"], active=True
        )
        issue = hosted.api("POST", "issues", title="Add a feature", body="make-feature")["number"]

        with team(self.made, self.listing(hosted)) as server:
            self.serve_forge(server, "1h")
            until("a clone", lambda: list(server.folder.rglob("clones/**/logo.png")))
            with self.assertRaisesRegex(HTTPError, "401"):
                request.build_opener(request.ProxyHandler({})).open(url, b"{}")
            hosted.api("POST", f"issues/{issue}/comments", body="@withy, take this.")
            hosted.wait_for_comment(issue, "It passed the check")

        [pull] = hosted.api("GET", "pulls")
        self.made.git("fetch", "origin")
        self.made.git("switch", pull["head"]["ref"])
        self.assertIn("git-lfs", self.made.git("show", "HEAD:feature.5"))
        self.assertEqual((self.made.repo / "feature.5").read_text(), "5\n")

    def test_a_fork_gets_the_push_and_peoples_edits_stay(self) -> None:
        hosted = self.at_a_desk("forked", "stranger")
        hosted.api("POST", "forks", by="stranger")
        self.made.git("remote", "rename", "origin", "upstream")
        self.made.git("remote", "add", "origin", f"{self.gitea.url}/stranger/forked.git")
        issue = hosted.api(
            "POST", "issues", title="Add a feature", body="make-feature <!-- make-zombie -->"
        )
        number = self.made.json("run", issue["html_url"], "--pr", "--yes")["pull_request"]["number"]
        pull = hosted.api("GET", f"pulls/{number}")
        self.assertEqual(pull["head"]["repo"]["full_name"], "stranger/forked")
        hosted.api("PATCH", f"pulls/{number}", title="Mine", body=f"My words.\n\n{pull['body']}")

        self.made.json("run", "Now make-more", "--continue=last", "--pr", "--yes")

        [pull] = hosted.api("GET", "pulls")
        self.assertEqual(pull["title"], "Mine")
        self.assertRegex(pull["body"], r"(?s)^My words\..*Closes #1.*make-more")
        self.assertLessEqual({"feature.5", "more.5"}, hosted.files(pull["head"]["ref"]))

    def test_a_persons_pull_request_is_followed_for_its_rounds_and_the_bases_fault_is_only_said(
        self,
    ) -> None:
        hosted = self.at_a_desk("followed")
        self.made.git("push", "origin", "main:mine")
        head = hosted.push("mine", {"mine": "x"})
        until("the branch", lambda: len(hosted.api("GET", "branches")) == 2)
        pull = hosted.api("POST", "pulls", head="mine", base="main", title="Mine", body="By hand.")
        for commit in (head, pull["base"]["sha"]):
            hosted.api(
                "POST",
                f"statuses/{commit}",
                state="failure",
                context="audit",
                description="make-zombie",
            )
        for word in ("first", "mended"):
            hosted.api("POST", "issues/1/comments", body=f"@withy make-{word}")

        done = self.follow(pull, "--rounds=1")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual({it for it in hosted.files("mine") if it.endswith(".5")}, {"mended.5"})
        hosted.api("POST", "issues/1/comments", body="@withy make-more")
        self.assertEqual([self.follow(pull, "--rounds=1").returncode for _ in range(2)], [1, 1])

        said = [it for it in hosted.comments(1, "owner") if not it.startswith("@")]
        self.assertEqual(len(said), 3, said)
        for comment, part in zip(
            said, ("fails on `main` too", "2 comments", "stopped working"), strict=True
        ):
            self.assertIn(part, comment)
        self.assertEqual(hosted.api("GET", "pulls/1")["body"], "By hand.")

    def test_feedback_follows_a_resolved_conflict_and_a_round_leaves_a_draft_a_draft(self) -> None:
        hosted = self.at_a_desk("drafted")
        tasks = '[[task]]\nid = "a"\nrun = "echo a > feature.0"\n'
        write(self.made.home, {"plan.toml": f'{tasks}[[task]]\nid = "b"\nrun = "false"\n'})
        done = self.made.attempt(self.made.withy, "run", self.made.home / "plan.toml", "--pr")
        self.assertIn("Opened", done.stdout, done.stderr)
        [pull] = hosted.api("GET", "pulls")
        hosted.push("main", {"feature.0": "another\n"})

        self.assertEqual(self.follow(pull).returncode, 0)
        [now] = hosted.api("GET", "pulls")
        self.assertEqual((now["draft"], now["title"]), (True, pull["title"]))
        self.assertIn("did not land in an earlier run", now["body"])

        self.made.json("run", "Now make-more", "--continue=last", "--pr", "--yes")
        self.assertIn("more.5", hosted.files(pull["head"]["ref"]))
        self.assertNotIn(
            "<<<<<<<", self.made.git("log", "-p", "-m", f"origin/{pull['head']['ref']}")
        )

    def test_a_team_that_may_only_read_gives_no_orders(self) -> None:
        self.at_a_desk("moved", "withy")
        self.gitea.api("POST", "orgs", username="acme")
        self.gitea.api("POST", "orgs/acme/repos", name="shop", default_branch="main")
        for user, permission in (("withy", "write"), ("stranger", "read")):
            units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), permission)
            fields: dict[str, Any] = {"units_map": units, "includes_all_repositories": True}
            made = self.gitea.api(
                "POST", "orgs/acme/teams", name=permission, permission=permission, **fields
            )
            self.gitea.api("PUT", f"teams/{made['id']}/members/{user}")
            self.gitea.api("PUT", f"teams/{made['id']}/members/owner")
        hosted = Hosted(self.gitea, self.made, "acme/shop")
        self.made.git("remote", "set-url", "origin", f"{self.gitea.url}/acme/shop.git")
        self.made.git("push", "origin", "main")
        self.made.json("run", "Please make-feature", "--pr", "--yes")
        hosted.api("POST", "issues/1/comments", by="stranger", body="@withy make-zombie")
        hosted.api("POST", "issues/1/comments", body="@withy make-more")

        [pull] = hosted.api("GET", "pulls")
        self.assertEqual(self.follow(pull).returncode, 0)
        files = hosted.files(pull["head"]["ref"])
        self.assertEqual({it for it in files if it.endswith(".5")}, {"feature.5", "more.5"})

    def test_a_strangers_code_runs_only_on_an_order_and_without_the_users_files(self) -> None:
        config = {".withy/config.toml": 'check = "! test -e .env"\n'}
        self.made.commit("Include", {".worktreeinclude": ".env\n", ".gitignore": ".env\n"} | config)
        hosted = self.at_a_desk("visited")
        hosted.api("POST", "forks", by="stranger")
        theirs = Hosted(self.gitea, self.made, "stranger/visited")
        theirs.api("POST", "contents/theirs", by="stranger", content="eAo=", new_branch="theirs")
        pull = hosted.api(
            "POST", "pulls", by="stranger", head="stranger:theirs", base="main", title="Theirs"
        )
        hosted.api("PATCH", "pulls/1", by="stranger", allow_maintainer_edit=True)
        hosted.api("POST", f"statuses/{pull['head']['sha']}", state="failure", context="make-more")
        write(self.made.repo, {".env": "KEY=only-for-this-test\n"})

        self.assertEqual(self.follow(pull, "--trust").returncode, 0)
        self.assertEqual(self.made.json("runs"), [])
        hosted.api("POST", "issues/1/comments", body="@withy make-mended")
        done = self.follow(pull)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        hosted.wait_for_comment(1, "It passed the check", "owner")

    def test_an_issue_gets_one_pull_request_and_no_run_once_it_is_edited_or_closed(self) -> None:
        hosted = self.gitea.host(self.made, "ordered")
        hosted.api("POST", "issues", by="stranger", title="Edited", body="make-feature")
        hosted.api("POST", "issues/1/comments", body="@withy, take this.")
        time.sleep(4)
        hosted.api("PATCH", "issues/1", by="stranger", body="make-zombie")
        hosted.api("POST", "issues/1/comments", body="Thanks for the report.")
        hosted.api("POST", "issues", title="Twice", body="@withy make-feature")
        hosted.api("POST", "issues", title="Closed", body="A slow-ticket: @withy make-more")

        with team(self.made, self.listing(hosted)) as server:
            self.serve_forge(server, "1s")
            hosted.wait_for_comment(3, "is working on")
            hosted.api("PATCH", "issues/3", state="closed")
            hosted.wait_for_comment(3, "was closed before")
            hosted.wait_for_comment(1, "may have changed")
            hosted.wait_for_comment(2, "is in #4")
            hosted.api("POST", "issues/2/comments", body="@withy make-more")
            hosted.wait_for_comment(2, "#4 is already open")
        self.assertEqual(len(hosted.api("GET", "pulls")), 1)
