"""Runs a project's commands as the caller or, from root, as an ordinary user."""

import os
import pwd
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from harness.project import Project, withy_binary, write


class Account:
    """Someone with a home, whose toolchains are outside the system's folders."""

    def __init__(self, stack: ExitStack, other: pwd.struct_passwd | None) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="withy-")))
        self.folder.chmod(0o755)
        self.other = other
        self.withy = Path(link_or_copy(str(withy_binary()), str(self.folder / "withy")))
        self.env = callers_toolchains()
        if other:
            self.env = {"PATH": f"{self.folder}/rust/bin:/usr/local/bin:/usr/bin:/bin"}

    def install_rust(self) -> None:
        """Root's own toolchain is closed to anyone else."""
        sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
        for part in ("bin", "lib"):
            copy = self.folder / "rust" / part
            shutil.copytree(Path(sysroot, part), copy, copy_function=link_or_copy)

    def become(self) -> list[str]:
        if not self.other:
            return []
        user, group = self.other.pw_uid, self.other.pw_gid
        return ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"]

    def make_home(self, files: Mapping[str, str]) -> Path:
        home = Path(tempfile.mkdtemp(dir=self.folder))
        write(home, files)
        if self.other:
            for path in [home, *home.rglob("*")]:
                os.chown(path, self.other.pw_uid, self.other.pw_gid)
        return home


class OwnedProject(Project):
    def __init__(self, account: Account, home: Path) -> None:
        super().__init__(account.withy, home)
        self.account = account
        self.env.update(account.env)

    def attempt(
        self, *command: str | Path, env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        return super().attempt(*self.account.become(), *command, env=env)


def callers_toolchains() -> dict[str, str]:
    """The variables that lead to them from another home."""
    names = ("PATH", "PYENV_ROOT", "RUSTUP_TOOLCHAIN")
    env = {name: os.environ[name] for name in names if name in os.environ}
    return env | {"RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))}


def link_or_copy(source: str, target: str) -> str:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)
    return target
