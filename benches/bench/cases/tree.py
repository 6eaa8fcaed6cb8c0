"""An agent ready on the Linux tree, beside `git worktree add`."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.figure import Figure, require
from bench.mock import mock
from bench.stage import Stage, empty_stage
from bench.withy import FINISH, Withy, bash, landed
from harness import install

PACKAGE = "linux-source-6.1"
EDITED = "kernel/fork.c"
REPEATS = 3


def fetch() -> Path:
    """Gives a repository whose one commit is the tree in Debian's package, packed as in a clone."""

    def fill(folder: Path) -> None:
        folder.mkdir()
        install.step("env", "--chdir", folder, "apt-get", "download", PACKAGE)
        [package] = folder.glob("*.deb")
        install.step("dpkg-deb", "--extract", package, folder / "package")
        with empty_stage() as stage:
            archive = folder / f"package/usr/src/{PACKAGE}.tar.xz"
            install.step("tar", "-xf", archive, "-C", stage.repo, "--strip-components=1")
            # Debian's rules ignore all that is not its packaging, and so any file of an agent's.
            ignore = stage.repo / ".gitignore"
            ignore.write_text(ignore.read_text().replace("\n/*\n", "\n"))
            stage.commit_all()
            stage.git("repack", "-adq", "--window=0")
            shutil.move(stage.repo / ".git", folder / "linux.git")
        package.unlink()
        shutil.rmtree(folder / "package")

    return install.once("linux", PACKAGE, fill) / "linux.git"


def measure(withy: Withy, linux: Path) -> Iterator[Figure]:
    git, cold = [], []
    warm: list[float] = []
    with empty_stage() as stage:
        stage.git("clone", "--quiet", str(linux), ".")
        for number in range(REPEATS):
            # Nothing is removed until the end, as a disk is slow for a while after that.
            stage.env["WITHY_HOME"] = str(stage.home / f"state-{number}")
            os.sync()
            add = ["git", "worktree", "add", "--detach", f"../worktree-{number}"]
            git.append(stage.measure(add).seconds)
            cold.append(until_ready(withy, stage))
            warm.extend(until_ready(withy, stage) for _ in range(REPEATS))
    peer = "git worktree add", median(git)
    yield Figure("agent ready on the Linux tree, warm", "s", median(warm), *peer, 1 / 20)
    yield Figure("agent ready on the Linux tree, cold", "s", median(cold), *peer, 1)


def until_ready(withy: Withy, stage: Stage) -> float:
    """The time from the command to the first model request. Each run starts from a new commit."""
    with (stage.repo / EDITED).open("a") as source:
        source.write("\n")
    stage.git("commit", "--all", "--quiet", "--message", "Edit")
    os.sync()
    look = bash(f"git ls-files --deleted | cat - {EDITED} > agent.txt")
    with mock(lambda _agent, turn: FINISH if turn else look) as model:
        run = withy.run(stage, model, ["agent"])
    seen = landed(stage, run, "agent.txt")
    require(seen == (stage.repo / EDITED).read_text(), "the agent's tree was not the new commit")
    return model.turns["agent"][0].asked - run.began
