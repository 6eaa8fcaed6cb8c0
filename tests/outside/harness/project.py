"""A user's repository, and the withy binary run in it with nothing of the caller's environment."""

import functools
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from harness import ROOT, CannotRunError
from harness.install import step
from harness.server import end, wait_for

COMMAND_SECONDS = 600
BUILD_SECONDS = 3600


def toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


@functools.cache
def withy_binary(profile: Literal["debug", "release"] = "debug") -> Path:
    """Call this before leaving the network, since a build may download crates."""
    if named := os.environ.get("WITHY"):
        found = shutil.which(named)
        if found is None:
            raise CannotRunError(f"WITHY is `{named}`, which is not a program.")
        return Path(found).absolute()
    if shutil.which("cargo") is None:
        raise CannotRunError("cargo is not on PATH. Install Rust, or set WITHY to the binary.")
    print("building withy", flush=True)
    flags = ["--locked", "--bin", "withy", *(["--release"] if profile == "release" else [])]
    step("cargo", "build", *flags, "--manifest-path", ROOT / "Cargo.toml", seconds=BUILD_SECONDS)
    target = Path(os.environ.get("CARGO_TARGET_DIR") or ROOT / "target").absolute()
    return target / profile / "withy"


class Project:
    def __init__(self, withy: Path, folder: Path) -> None:
        self.withy = withy
        self.home = folder
        self.repo = folder / "repo"
        self.state = folder / "state"
        self.env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(folder),
            "WITHY_HOME": str(self.state),
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    def run_plan(self, env: Mapping[str, str]) -> dict[str, Any]:
        """Runs plan.toml, which must succeed, and returns the result."""
        result: dict[str, Any] = self.json("run", "plan.toml", env=env)
        return result

    def json(self, *arguments: str, env: Mapping[str, str] | None = None) -> Any:
        return json.loads(self.call(self.withy, *arguments, "--json", env=env))

    @contextmanager
    def running(self, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
        """Keeps a withy command going. Its standard output is a pipe."""
        with subprocess.Popen(
            [self.withy, *arguments],
            cwd=self.repo,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                yield process
            finally:
                end(process)

    def wait_until_idle(self) -> None:
        """The coordinator leaves by itself, and writes to its home until then."""
        wait_for(lambda: not (self.state / "coordinator.sock").exists(), 15)

    def init(self) -> None:
        self.git("init", "--initial-branch=main")
        self.git("config", "user.name", "Test User")
        self.git("config", "user.email", "user@example.com")

    def commit(self, message: str, files: Mapping[str, str] | None = None) -> None:
        """Writes `files`, and commits them with every other change."""
        write(self.repo, files or {})
        self.git("add", ".")
        self.git("commit", "--message", message)

    def git(self, *arguments: str) -> str:
        return self.call("git", *arguments)

    def call(self, *command: str | Path, env: Mapping[str, str] | None = None) -> str:
        done = self.attempt(*command, env=env)
        if done.returncode != 0:
            shown = " ".join(map(str, command))
            raise AssertionError(f"`{shown}` exited {done.returncode}:\n{done.stderr}{done.stdout}")
        return done.stdout

    def attempt(
        self, *command: str | Path, env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=self.repo,
            env={**self.env, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=COMMAND_SECONDS,
        )


def write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@contextmanager
def project(withy: Path, files: Mapping[str, str], parent: Path | None = None) -> Iterator[Project]:
    """Makes a repository whose one commit has `files`."""
    with tempfile.TemporaryDirectory(prefix="withy-", dir=parent) as folder:
        made = Project(withy, Path(folder))
        made.repo.mkdir()
        made.init()
        made.commit("Start", files)
        try:
            yield made
        finally:
            made.wait_until_idle()
