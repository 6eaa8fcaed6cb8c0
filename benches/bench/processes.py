"""The memory of the processes that the benchmark has started, daemons included."""

import ctypes
import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from bench.figure import require

PR_SET_CHILD_SUBREAPER = 36
LEAVE_SECONDS = 120


def adopt_orphans() -> None:
    """A coordinator outlives the command that started it, and must still be counted."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def wait_for_all() -> None:
    """Returns when nothing is left that could slow the next measurement."""
    deadline = time.monotonic() + LEAVE_SECONDS
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG) == (0, 0):
                require(time.monotonic() < deadline, "a process outlived its run")
                time.sleep(0.05)


def descendants() -> list[int]:
    children = defaultdict(list)
    for pid in (int(it.name) for it in Path("/proc").iterdir() if it.name.isdigit()):
        if stat := read(pid, "stat"):
            children[int(stat.rpartition(")")[2].split()[1])].append(pid)
    found = [os.getpid()]
    for pid in found:
        found.extend(children[pid])
    return found[1:]


def total_mib() -> float:
    """The sum of proportional set sizes, so that a page which processes share counts once."""
    return sum(mib(pid, "smaps_rollup", "Pss:") for pid in descendants())


def largest_mib(command: str, field: str) -> float:
    """The greatest `field` of its status, among processes whose command line has `command`."""
    named = (pid for pid in descendants() if command in read(pid, "cmdline").replace("\0", " "))
    return max(mib(pid, "status", field) for pid in named)


def mib(pid: int, file: str, field: str) -> float:
    lines = read(pid, file).splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def read(pid: int, file: str) -> str:
    """Gives nothing for a process that has just ended."""
    try:
        return Path(f"/proc/{pid}/{file}").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""
