"""Whole runs of agents that each write one file: three, sixteen with a slow check, a thousand."""

from collections.abc import Iterator
from statistics import median

from bench.figure import Figure, require
from bench.mock import mock
from bench.stage import Measured, small_stage
from bench.withy import Withy, names, write_one_file

BERNSTEIN = "Bernstein 3.23, recorded"
BERNSTEIN_SECONDS = 20
BERNSTEIN_MIB = 540

CHECK_SECONDS = 2
SLOW_CHECK = f"sleep {CHECK_SECONDS}"
SCRIPT = f"""
set -e
for task; do git branch "$task"; git worktree add -q --no-checkout "../$task" "$task"; done
for task; do
    (cd "../$task"; git reset -q --hard; echo "$task" > "$task.txt"; git add .; git commit -qm x) &
done
wait
for task; do git merge -q --no-edit "$task"; {SLOW_CHECK}; done
"""


def three(withy: Withy) -> Iterator[Figure]:
    seconds = median(run(withy, 3).seconds for _ in range(7))
    mib = max(run(withy, 3, sample_every=0.005).mib for _ in range(3))
    yield Figure("three tasks, time", "s", seconds, BERNSTEIN, BERNSTEIN_SECONDS, 1 / 40)
    yield Figure("three tasks, memory", "MiB", mib, BERNSTEIN, BERNSTEIN_MIB, 1 / 5)


def train(withy: Withy) -> Iterator[Figure]:
    tasks = names(16)
    with small_stage() as stage:
        script = stage.measure(["bash", "-c", SCRIPT, "bash", *tasks]).seconds
        require(len(list(stage.repo.glob("*.txt"))) == len(tasks), "the script lost some work")
    ours = median(run(withy, 16, SLOW_CHECK, parallel=16).seconds for _ in range(3))
    require(ours >= CHECK_SECONDS, "the check did not run")
    yield Figure("16 tasks and a 2 s check", "s", ours, "a shell script", script, 1 / 5)


def growth(withy: Withy) -> Iterator[Figure]:
    few, many = (run(withy, count, sample_every=0.2) for count in (100, 1000))
    # Ten times the tasks may take 1.5 times as much for each.
    yield Figure("1,000 tasks, time", "s", many.seconds, "100 tasks", few.seconds, 10 * 1.5)
    yield Figure("1,000 tasks, memory", "MiB", many.mib, "100 tasks", few.mib, 10 * 1.5)


def run(
    withy: Withy,
    count: int,
    check: str = "true",
    parallel: int = 4,
    sample_every: float | None = None,
) -> Measured:
    with small_stage() as stage, mock(write_one_file) as model:
        settings = f'check = "{check}"\nparallel = {parallel}'
        return withy.run(stage, model, names(count), settings, sample_every)
