"""One agent's start, turns and memory, beside Codex CLI and mini-swe-agent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from bench import processes
from bench.figure import Figure, require
from bench.mock import Mock, mock
from bench.peers import Peers
from bench.stage import Measured, Stage, small_stage
from bench.withy import FINISH, Withy, bash, landed
from stand_ins.scripted_model import Call

TURNS = 20
REPEATS = 7
THINKING_SECONDS = 0.05
NAME = "steps"
TASK = f"Do job-{NAME}."


@dataclass(frozen=True)
class Agent:
    launch: Callable[[Stage, Mock], Measured]
    shell: Callable[[str], Call]
    ending: str | Call
    process: str = ""
    """What picks out the process whose memory counts. By default it is the largest."""


@dataclass(frozen=True)
class Took:
    start_ms: float
    turn_ms: float
    mib: float
    own_mib: float


def measure(withy: Withy, peers: Peers) -> Iterator[Figure]:
    agents = [
        Agent(lambda stage, model: withy.run(stage, model, [NAME]), bash, FINISH, "serve worker"),
        Agent(
            lambda stage, model: peers.codex(stage, model, TASK),
            lambda command: Call("exec_command", {"cmd": command}),
            "Done.",
        ),
        Agent(
            lambda stage, model: peers.mini(stage, model, TASK),
            lambda command: Call("bash", {"command": command}),
            Call("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}),
        ),
    ]
    ours, codex, mini = compare(agents, 0)
    start, turn = "command to first model request", "one turn with a shell call"
    yield Figure(start, "ms", ours.start_ms, "Codex", codex.start_ms, 1 / 5)
    yield Figure(start, "ms", ours.start_ms, "mini-swe-agent", mini.start_ms, 1)
    yield Figure(turn, "ms", ours.turn_ms, "Codex, sandboxed", codex.turn_ms, 1 / 10)
    yield Figure(turn, "ms", ours.turn_ms, "mini-swe-agent", mini.turn_ms, 1)
    yield Figure("peak memory of a worker", "MiB", ours.mib, "Codex", codex.mib, 1 / 7)
    yield Figure("its memory that no file backs", "MiB", ours.own_mib, "Codex", codex.own_mib, 1)
    ours, codex, mini = compare(agents, THINKING_SECONDS)
    turn = f"a turn, if the model takes {THINKING_SECONDS * 1000:.0f} ms"
    yield Figure(turn, "ms", ours.turn_ms, "Codex, sandboxed", codex.turn_ms, 1 / 10)
    yield Figure(turn, "ms", ours.turn_ms, "mini-swe-agent", mini.turn_ms, 1)


def compare(agents: list[Agent], latency: float) -> list[Took]:
    # They take turns, so that a slow minute falls on all of them.
    rounds = [[work_once(agent, latency) for agent in agents] for _ in range(REPEATS)]
    return [middle(runs) for runs in zip(*rounds, strict=True)]


def work_once(agent: Agent, latency: float) -> Took:
    sizes: list[float] = []

    def script(_agent: str, turn: int) -> str | Call:
        if turn < TURNS:
            return agent.shell(f"echo {turn} >> {NAME}.txt")
        sizes[:] = (processes.largest_mib(agent.process, it) for it in ("VmHWM:", "RssAnon:"))
        return agent.ending

    with small_stage() as stage, mock(script, latency) as model:
        run, written = agent.launch(stage, model), stage.repo / f"{NAME}.txt"
        steps = written.read_text() if written.exists() else landed(stage, run, written.name)
    require(steps.split() == [str(turn) for turn in range(TURNS)], "some commands did not run")
    turns = model.turns[NAME]
    gaps = [then.asked - first.answered for first, then in pairwise(turns)]
    return Took((turns[0].asked - run.began) * 1000, median(gaps) * 1000, *sizes)


def middle(runs: tuple[Took, ...]) -> Took:
    return Took(
        median(it.start_ms for it in runs),
        median(it.turn_ms for it in runs),
        median(it.mib for it in runs),
        median(it.own_mib for it in runs),
    )
