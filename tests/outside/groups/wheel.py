"""An ordinary user installs the release's wheel with pip or uv, and runs the demo."""

import json
import os
import pwd
import shutil
import subprocess
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path
from typing import ClassVar

from harness import HERE, ROOT, CannotRunError, install
from harness.account import Account, OwnedProject, link_or_copy
from harness.project import withy_binary
from harness.server import leave_network

QUICK = True

SCRIPT = ROOT / "deploy/wheel"


class Wheel(unittest.TestCase):
    account: ClassVar[Account]
    linters: ClassVar[Path]
    wheel: ClassVar[Path]

    @classmethod
    def setUpClass(cls) -> None:
        nobody = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        for program in ("cargo", "readelf", "pip3", *(["setpriv"] if nobody else [])):
            if shutil.which(program) is None:
                raise CannotRunError(f"{program} is not on PATH. Install it.")
        cls.linters = install.pip("lint")
        cls.account = Account(cls.enterClassContext(ExitStack()), nobody)
        uv = install.conda("uv", "uv=0.12.21", "make=4.4.1") / "uv"
        link_or_copy(str(uv), str(cls.account.folder / "uv"))

        dist = cls.enterClassContext(tempfile.TemporaryDirectory(prefix="withy-"))
        archive = printed_path(ROOT / "deploy/archive", dist)
        cls.wheel = Path(shutil.copy(printed_path(SCRIPT, archive), cls.account.folder))
        cls.wheel.chmod(0o644)
        leave_network()

    def setUp(self) -> None:
        self.user = OwnedProject(self.account, self.account.make_home({"repo/empty": ""}))
        self.addCleanup(self.user.wait_until_idle)

    def test_pip_installs_it_with_its_licences_and_removes_it(self) -> None:
        venv = self.user.home / "venv"
        self.user.call("python3", "-m", "venv", "--without-pip", venv)
        pip = ("pip3", "--python", str(venv / "bin/python"))
        self.user.call(*pip, "install", "--no-index", self.wheel)

        self.assert_demo_succeeds(venv / "bin/withy")
        licences = venv.glob("lib/*/site-packages/withy-*.dist-info/licenses/*")
        texts = {file.name: file.read_text(errors="replace") for file in licences}
        self.assertEqual(set(texts), {"LICENSE-APACHE", "LICENSE-MIT", "LICENSE-THIRD-PARTY"})
        self.assertIn("libgit2", texts["LICENSE-THIRD-PARTY"])

        self.user.call(*pip, "uninstall", "--yes", "withy")
        self.assertFalse((venv / "bin/withy").exists())

    def test_uv_installs_it_as_a_tool(self) -> None:
        self.user.call(self.account.folder / "uv", "tool", "install", "--offline", self.wheel)

        self.assert_demo_succeeds(self.user.home / ".local/bin/withy")

    def test_the_script_passes_its_linters(self) -> None:
        rules = ["--config", str(HERE / "pyproject.toml"), "--no-cache"]
        cache = self.linters.parent / "mypy-cache"
        install.step(self.linters / "ruff", "check", *rules, SCRIPT)
        install.step(self.linters / "ruff", "format", "--check", *rules, SCRIPT)
        install.step(self.linters / "mypy", "--strict", "--cache-dir", cache, SCRIPT)

    def assert_demo_succeeds(self, withy: Path) -> None:
        result = json.loads(self.user.call(withy, "demo", "--json"))
        self.assertEqual((result["status"], result["check"]), ("succeeded", "passed"), result)


def printed_path(*command: str | Path) -> Path:
    env = {**os.environ, "WITHY": str(withy_binary())}
    return Path(subprocess.check_output(command, env=env, text=True, timeout=600).strip())
