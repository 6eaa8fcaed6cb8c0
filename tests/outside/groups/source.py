"""An ordinary user installs withy from a git URL with cargo, and runs the demo."""

import json
import os
import pwd
import unittest
from contextlib import ExitStack

from harness import ROOT
from harness.account import Account, OwnedProject
from harness.install import step
from harness.project import BUILD_SECONDS

QUICK = False

# cargo downloads every crate afresh, and may need these to reach its registry.
NETWORK = ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR")


class Source(unittest.TestCase):
    def test_cargo_installs_the_last_commit_and_the_binary_needs_no_clone(self) -> None:
        nobody = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        account = Account(self.enterContext(ExitStack()), nobody)
        user = OwnedProject(account, account.make_home({"repo/empty": ""}))
        self.addCleanup(user.wait_until_idle)
        clone = user.home / "withy.git"
        step("git", "clone", "--quiet", "--bare", "--no-local", ROOT, clone)
        if nobody:
            account.install_rust()
            step("chown", "-R", f"{nobody.pw_uid}:{nobody.pw_gid}", clone)

        env = user.env | {name: os.environ[name] for name in NETWORK if name in os.environ}
        variables = [f"{name}={value}" for name, value in env.items()]
        as_user = [*account.become(), "env", "-i", f"--chdir={user.repo}", *variables]
        install = ["cargo", "install", "--locked", "--git", clone.as_uri(), "withy"]
        step(*as_user, *install, seconds=BUILD_SECONDS)
        user.call("rm", "-rf", clone, user.home / ".cargo/git", user.home / ".cargo/registry")

        result = json.loads(user.call(user.home / ".cargo/bin/withy", "demo", "--json"))
        self.assertEqual((result["status"], result["check"]), ("succeeded", "passed"), result)
