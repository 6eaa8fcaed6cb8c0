"""A fresh home and a repository, in which one command at a time is measured."""

import os
import select
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import processes
from bench.figure import require

COMMAND_SECONDS = 1800
GIT_CONFIG = "[user]\nname = Test User\nemail = user@example.com\n[gc]\nauto = 0\n"


@dataclass(frozen=True)
class Measured:
    began: float
    seconds: float
    output: str
    mib: float
    """The most that all of its processes held at once, if that was sampled."""


class Stage:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.repo = home / "repo"
        # The git that is first on the caller's PATH serves withy and its peers alike.
        git = Path(shutil.which("git") or "git").parent
        self.env = {"HOME": str(home), "PATH": f"{git}:{os.defpath}", "GIT_CONFIG_NOSYSTEM": "1"}

    def commit_all(self) -> None:
        self.git("init", "--initial-branch=main")
        self.git("add", "--force", ".")
        self.git("commit", "--quiet", "--message", "Start")

    def git(self, *arguments: str) -> str:
        return self.measure(["git", *arguments]).output

    def measure(
        self,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        sample_every: float | None = None,
        exit_code: int = 0,
    ) -> Measured:
        """Runs a command, which must end so. Sampling its memory slows it down."""
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            began, mib = time.monotonic(), 0.0
            process = subprocess.Popen(
                command,
                cwd=self.repo,
                env={**self.env, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            )
            with os.fdopen(os.pidfd_open(process.pid)) as ended:
                while not select.select([ended], [], [], sample_every or COMMAND_SECONDS)[0]:
                    if time.monotonic() - began >= COMMAND_SECONDS:
                        process.kill()
                    mib = max(mib, processes.total_mib())
            seconds, code = time.monotonic() - began, process.wait()
            processes.wait_for_all()
            output.seek(0)
            errors.seek(0)
            said = output.read()
            require(
                code == exit_code, f"{command[0]} exited {code}:\n{(errors.read() + said)[-4000:]}"
            )
            return Measured(began, seconds, said, mib)


@contextmanager
def empty_stage() -> Iterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="withy-bench-") as folder:
        stage = Stage(Path(folder))
        (stage.home / ".gitconfig").write_text(GIT_CONFIG)
        stage.repo.mkdir()
        yield stage


@contextmanager
def small_stage() -> Iterator[Stage]:
    with empty_stage() as stage:
        (stage.repo / "README.md").write_text("A small repository.\n")
        stage.commit_all()
        yield stage
