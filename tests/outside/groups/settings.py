"""What the user has set up works in a job, or the result names the cause and the setting."""

import json
from pathlib import Path

from harness import install, programs
from harness.case import ProjectCase, Result, command
from harness.project import withy_binary, write
from harness.server import LOOPBACK, leave_network
from stand_ins.registry import python_files, registry

QUICK = True

PASSWORD = "canary-7f3a91"
# They word their failure to connect differently.
DOCKER_VERSIONS = ("28.3.1", "29.5.2")
MISE = '[env]\nGREETING = "Hello."\n[tasks.greet]\nrun = "echo $GREETING > greeting"\n'
FIND_BROWSER = """
from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    print(playwright.chromium.executable_path)
"""
USE_BROWSER = """
from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    page = playwright.chromium.launch(channel="chromium").new_page()
    page.set_content("<p></p><script>document.querySelector('p').append(6 * 7)</script>")
    print(page.inner_text("p"))
"""


def mise() -> Path:
    return install.conda("mise", "mise=2026.4.3")


def docker(version: str) -> Path:
    return install.conda(f"docker-{version}", f"docker-cli={version}")


def setUpModule() -> None:
    withy_binary()
    programs.python()
    install.pip("browser")
    install.debian("chromium")
    mise()
    for version in DOCKER_VERSIONS:
        docker(version)
    leave_network()


class Playwright(ProjectCase):
    def setUp(self) -> None:
        """Puts Debian's Chromium where `playwright install` would have put its own."""
        self.prepare({"find.py": FIND_BROWSER, "use.py": USE_BROWSER}, install.pip("browser"))
        self.browser = Path(self.made.call("python", "find.py").strip())
        self.assertTrue(self.browser.is_relative_to(self.made.home / ".cache/ms-playwright"))
        launcher = f'#!/bin/sh\nexec {install.debian("chromium")} "$@"\n'
        write(self.browser.parent, {self.browser.name: launcher})
        self.browser.chmod(0o755)

    def test_it_launches_the_browser_in_the_users_cache(self) -> None:
        self.assertEqual(self.made.call("python", "use.py"), "42\n")
        self.assertEqual(self.landed(self.lands(command("python use.py > shown")), "shown"), "42\n")

    def test_a_job_can_read_the_users_browser_but_not_change_it(self) -> None:
        before = self.browser.read_text()
        script = """
            set -e
            browser=$(python find.py)
            cat "$browser" > seen
            echo changed >> "$browser" || true
            touch "$browser.new" || true
            """
        self.assertEqual(self.landed(self.lands(command(script)), "seen"), before)
        self.assertEqual(self.browser.read_text(), before)
        self.assertEqual(list(self.browser.parent.iterdir()), [self.browser])


class Mise(ProjectCase):
    def test_a_config_that_the_user_has_trusted_gives_its_variables_and_tasks(self) -> None:
        self.prepare({"mise.toml": MISE}, mise())
        self.made.call("mise", "trust")
        check = "mise exec -- printenv GREETING | cmp - greeting"
        result = self.lands(command("mise run greet"), check=check)
        self.assertEqual(self.landed(result, "greeting"), "Hello.\n")


class Causes(ProjectCase):
    def test_a_login_that_was_left_out_of_pips_settings_is_named_and_never_shown(self) -> None:
        self.prepare({".gitignore": "wheels\n"}, programs.python())
        index = self.enterContext(registry(LOOPBACK, login=f"me:{PASSWORD}"))
        index.files = python_files()
        url = f"http://me:{PASSWORD}@{LOOPBACK}:{index.port}/pip"
        write(self.made.home, {".config/pip/pip.conf": f"[global]\nindex-url = {url}\n"})
        setup = "pip download --dest wheels answer"
        self.made.call(*setup.split())

        done = self.start({"setup": setup, "task": [command("touch new")]})
        result = json.loads(done.stdout)
        self.assertNotIn(PASSWORD, done.stdout + done.stderr + self.log(result))
        self.assert_explains(result, "login", "sandbox.env")

    def test_a_check_that_calls_docker_is_pointed_to_services(self) -> None:
        for version in DOCKER_VERSIONS:
            with self.subTest(version):
                self.prepare({"README": ""}, docker(version))
                # No daemon is within reach of this, even if there were no sandbox.
                check = "DOCKER_HOST=unix:///nonexistent/docker.sock docker ps"
                result = self.play(command("touch new"), check=check)
                self.assert_explains(result, "sandbox", "[services]")

    def assert_explains(self, result: Result, *words: str) -> None:
        self.assertNotEqual(result["status"], "succeeded")
        # A warning about some other matter might have one of the words.
        parts = [result, *result["tasks"]]
        messages = [text or "" for part in parts for text in [part["reason"], *part["warnings"]]]
        is_explained = any(all(word in message for word in words) for message in messages)
        self.assertTrue(is_explained, f"no message has all of {words}: {messages}")
