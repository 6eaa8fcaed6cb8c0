"""How long a run waits for a slow check, from its last agent's first end to its result."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass

from bench.figure import Figure, require
from bench.mock import Script, mock
from bench.stage import small_stage
from bench.withy import FINISH, Withy, bash, names, write_one_file
from stand_ins.scripted_model import Call

SECONDS = 10
SLEEP = f"sleep {SECONDS}"
# Each of these takes a core for as long as it would alone.
SPIN = f"(ulimit -t {SECONDS}; trap '' XCPU; while :; do :; done) & "
BUSY = "exec 2>/dev/null; " + SPIN * len(os.sched_getaffinity(0)) + "wait"
# Agents end one after another, but all within one check.
STAGGER = 0.25


@dataclass(frozen=True)
class Result:
    wait: float
    checks: int


def measure(withy: Withy) -> Iterator[Figure]:
    for count in (3, 12):
        whole = f"n=$(ls t*.txt | wc -l || true); test $n = 0 -o $n = {count}"
        result = run(withy, count, staggered, f"{SLEEP}; {whole}", lands=count)
        yield wait(f"{count} tasks that pass only together", result, 1.2)
        finds_bug = "! grep -qs t1 t1.txt || { echo FAILED t0.txt:1; false; }"
        result = run(withy, count, handing_on, f"{SLEEP}; {whole} && {{ {finds_bug}; }}", count)
        yield wait("the same, with a bug that a test finds", result, 2.5)
    result = run(withy, 8, slipping, f"{SLEEP}; ! grep -ls slip *.txt", lands=8)
    yield wait("8 slips that the output names", result, 2.5)
    yield Figure("their checks", "", result.checks, "tasks", 8, 10 / 8)
    result = run(withy, 12, hopeless, f"{SLEEP}; ! ls t*.txt", lands=0)
    yield Figure("checks of 12 hopeless agents", "", result.checks, "tasks", 12, 4)
    result = run(withy, 16, write_one_file, f"{SLEEP}; test ! -e t9.txt", 15, repairs=0)
    yield wait("one bad task of 16", result, 4)
    # With no cores to spare, that is a bisection: the whole, and two checks for each halving.
    result = run(withy, 16, write_one_file, f"{BUSY}; test ! -e t9.txt", 15, repairs=0)
    yield wait("the same, with a check on every core", result, 1 + 2 * 4 + 1)


def wait(work: str, result: Result, goal: float) -> Figure:
    return Figure(work, "s", result.wait, "one check", SECONDS, goal)


def staggered(agent: str, turn: int) -> Call:
    first = bash(f"sleep {int(agent[1:]) % 4 * STAGGER}; echo {agent} > {agent}.txt")
    return FINISH if turn else first


def handing_on(agent: str, turn: int) -> Call:
    if (agent, turn) == ("t0", 2):
        return Call("Finish", {"ok": False, "summary": "The test is right, and `t1` is wrong."})
    return bash("echo right > t1.txt") if (agent, turn) == ("t1", 2) else staggered(agent, turn)


def slipping(agent: str, turn: int) -> Call:
    return FINISH if turn % 2 else bash(f"echo {'fine' if turn else 'slip'} > {agent}.txt")


def hopeless(agent: str, turn: int) -> Call:
    return FINISH if turn % 2 else bash(f"echo {turn} > {agent}.txt")


def run(
    withy: Withy, count: int, script: Script, check: str, lands: int, repairs: int = 2
) -> Result:
    with small_stage() as stage, mock(script) as model:
        settings = f"check = {json.dumps(check)}\nlimits.repairs = {repairs}"
        measured = withy.attempt(stage, model, names(count), settings, int(lands < count))
        last_end = max(turns[1].answered for agent, turns in model.turns.items() if agent)
        checks = sum(span["name"] == "check" for span in model.spans())
    landed = json.loads(measured.output)["merged_count"]
    require(landed == lands, f"{landed} of {count} tasks landed, and not {lands}")
    return Result(measured.began + measured.seconds - last_end, checks)
