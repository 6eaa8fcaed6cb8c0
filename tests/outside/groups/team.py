"""A team signs in with Gitea, reviews in Chromium, and is watched by a real Prometheus."""

import json
from typing import Any
from urllib.parse import quote

from harness.chromium import ChromiumCase
from harness.gitea import Gitea, gitea, programs, until
from harness.install import conda
from harness.project import write
from harness.server import LOOPBACK, free_port, get, is_up, serving
from harness.team import Team, team
from stand_ins.gitea import PASSWORD

QUICK = True
PRICES = "prices.'anthropic/scripted' = { input = 1000, output = 1000 }\n"


def prometheus() -> str:
    return str(conda("prometheus", "prometheus=2.34.0") / "prometheus")


class Teamwork(ChromiumCase):
    gitea: Gitea

    @classmethod
    def setUpClass(cls) -> None:
        programs()
        prometheus()
        super().setUpClass()
        cls.gitea = cls.enterClassContext(gitea())

    def setUp(self) -> None:
        self.prepare({".withy/config.toml": 'check = "test -e .withy"\n'})
        self.port = free_port()
        self.dashboard = f"http://{LOOPBACK}:{self.port}"

    def serve_dashboard(self, server: Team) -> None:
        """Gitea is its provider, and lets only `owner` in."""
        callback = [f"{self.dashboard}/oidc/callback"]
        app = self.gitea.api(
            "POST",
            "user/applications/oauth2",
            name=str(self.port),
            redirect_uris=callback,
            confidential_client=True,
        )
        provider = {
            "WITHY_OIDC_ISSUER": self.gitea.url,
            "WITHY_OIDC_CLIENT_ID": app["client_id"],
            "WITHY_OIDC_CLIENT_SECRET": app["client_secret"],
            "WITHY_OIDC_ALLOW": "owner@example.com",
        }
        flags = f"--listen={LOOPBACK}:{self.port}"
        server.serve("dashboard", flags, provider | server.as_role("dashboard"))
        until("the dashboard", lambda: is_up(self.port, "/app.css"))

    def sign_in_at_gitea(self, user: str) -> None:
        self.page.locator("#user_name").fill(user)
        self.page.locator("#password").fill(PASSWORD)
        self.page.keyboard.press("Enter")
        self.page.locator("#authorize-app").click()

    def test_a_line_comment_leads_to_a_revised_diff_and_a_pull_request(self) -> None:
        hosted = self.gitea.host(self.made, "reviewed")
        forge = f'[forges.ours]\nkind = "gitea"\nurl = "{self.gitea.url}"\ntoken_env = "FORGE"\n'
        with team(self.made, f'{PRICES}{forge}repositories = ["{hosted.path}"]\n') as server:
            flags = f"--config=config --listen={LOOPBACK}:{free_port()} --every=1s"
            server.serve(
                "forge", flags, {"FORGE": self.gitea.token("withy")} | server.as_role("forge")
            )
            self.serve_dashboard(server)
            self.visit(self.dashboard)
            self.look("provider")
            self.page.get_by_role("link", name="Sign in with").click()
            self.sign_in_at_gitea("owner")
            self.page.get_by_label("Start from a goal").fill("Please make-feature")
            self.page.keyboard.press("Enter")
            self.press("Accept the plan")
            self.expect(".heading .pill").to_have_text("succeeded")

            self.page.get_by_role("link", name="Changes").click()
            self.page.locator("[data-file='feature.2']").get_by_label("Comment on line 1").click()
            self.page.keyboard.type("Here, make-mended.")
            self.page.reload()
            self.expect(".comment textarea").to_have_value("Here, make-mended.")
            self.expect("#pending").to_contain_text("feature.2:1")
            self.look("comment")
            self.press("Send as feedback")
            self.expect("#diff").to_contain_text("mended.5")
            self.expect("#diff").not_to_contain_text("feature.2")
            self.page.get_by_role("link", name="Show the whole change").click()
            self.expect("#diff").to_contain_text("feature.2")
            self.press("Open a pull request")
            self.expect("#toast").to_contain_text("Opened")
            self.look("revised")

            self.page.locator(".facts div", has_text="Feedback on").get_by_role("link").click()
            self.expect("#later").to_contain_text("has gone on")

            admin = server.as_role("admin")
            last = self.made.json("runs", env=admin)[0]
            self.assertEqual(last["owner"], "owner@example.com")
            self.assertIn(
                "At feature.2:1:\n> 2\nHere",
                self.made.json("status", last["run"], env=admin)["goal"],
            )
            self.visit(self.made.json("ui", "--at", self.dashboard, env=admin)["url"])
            self.page.get_by_role("link", name="Fleet").click()
            self.expect("#spend").to_contain_text("owner@example.com")
            self.look("fleet")

        [pull] = hosted.api("GET", "pulls")
        self.assertLessEqual({"feature.5", "mended.5"}, hosted.files(pull["head"]["ref"]))

    def test_the_cli_gets_a_token_by_signing_in_and_others_are_kept_out(self) -> None:
        with team(self.made, "") as server:
            self.serve_dashboard(server)
            self.visit(f"{self.dashboard}/oidc/start")
            self.sign_in_at_gitea("stranger")
            self.expect(".problem").to_contain_text("may not use this server")

            self.made.env["WITHY_SERVER"] = f"http://{server.address}"
            with self.made.running("login", self.dashboard) as login:
                assert login.stdout
                self.visit(login.stdout.readline().decode())
                self.sign_in_at_gitea("owner")
                self.assertEqual(login.wait(60), 0)
            self.assertIn("as `owner@example.com`", self.made.call(self.made.withy, "doctor"))

    def test_prometheus_reads_dollars_the_queue_and_outcomes(self) -> None:
        port = free_port()

        def read(query: str) -> Any:
            found = json.loads(get(port, f"/api/v1/query?query={quote(query)}")[1])["data"]
            return [float(it["value"][1]) for it in found["result"]]

        with team(self.made, PRICES) as server:
            job = {"job_name": "withy", "static_configs": [{"targets": [server.metrics]}]}
            config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
            waits = '[[task]]\nid = "a"\nworker = "none"\nrun = "true"\n'
            write(self.made.home, {"prometheus.yml": json.dumps(config), "waits.toml": waits})
            self.made.env |= server.as_role("admin")
            run = self.made.json("run", "Please make-feature", "--yes")
            self.made.json("run", str(self.made.home / "waits.toml"), "--detach")
            flags = f"--config.file={self.made.home}/prometheus.yml"
            flags += f" --web.listen-address={LOOPBACK}:{port}"
            with serving([prometheus(), *flags.split()], {}, port, "/-/ready"):
                until("the queue", lambda: read("withy_queue_jobs") == [1])
                self.assertEqual(read('withy_runs_total{outcome="succeeded"}'), [1])
                [spent] = read('withy_spent_dollars_total{token="admin",repository="repo"}')
                self.assertAlmostEqual(spent, run["usage"]["usd"])
                self.assertGreater(spent, 0)
