"""Four agents that each build and test a project, beside a script that runs Codex CLI."""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.figure import Figure, require
from bench.mock import SUPERVISOR, Script, mock
from bench.peers import Peers
from bench.projects import AGENTS, Project
from bench.stage import Stage
from bench.withy import FINISH, Withy, bash
from harness.project import write
from stand_ins.scripted_model import Call

BY_HAND = """
set -e
round=$1; shift
for agent in {agents}; do git worktree add -q -b $round-$agent ../$round-$agent main; done
for agent in {agents}; do
    (cd ../$round-$agent; {setup}; "$@" "Do job-$agent."; git add -A; git commit -qm $agent) &
    jobs="$jobs $!"
done
for job in $jobs; do wait $job; done
git switch -qc $round main
for agent in {agents}; do git merge -q --no-edit $round-$agent; done
{setup}; {check}
git switch -q main
"""
# How much longer than in a warm checkout an agent's first test may take.
SLACK_SECONDS = 2


def measure(withy: Withy, peers: Peers, project: Project) -> Iterator[Figure]:
    with project.stage() as stage:
        before = busy_seconds()
        cold = shell(stage, f"{project.setup}; {project.check}")
        cold_cpu = busy_seconds() - before
        warm = median(shell(stage, project.check) for _ in range(3))
    with project.stage() as stage:
        theirs = [by_hand(peers, project, stage, it) for it in ("first", "second")]
    with project.stage() as stage:
        ours = [with_withy(withy, project, stage, it) for it in ("first", "second")]

    name, script = project.name, "a script with Codex"
    yield Figure(f"{name}: four agents, a first run", "s", ours[0], script, theirs[0], 1 / 2)
    yield Figure(f"{name}: four agents, a second run", "s", ours[1], script, theirs[1], 1 / 4)
    cpu = cpu_until_built(withy, project)
    yield Figure(f"{name}: CPU until all four are built", "s", cpu, "a cold build", cold_cpu, 1.5)
    took, goal = until_first_test(withy, project, cold), (warm + SLACK_SECONDS) / warm
    yield Figure(f"{name}: from the plan to the first test", "s", took, "a warm test", warm, goal)


def steps(project: Project, agent: str, name: str) -> list[str]:
    """A test that fails leaves no file, and then the agent's work is found to be missing."""
    done = f"echo {name} > {agent}.txt"
    return [project.check, f"{project.change(agent)} && {project.check} && {done}"]


def by_hand(peers: Peers, project: Project, stage: Stage, name: str) -> float:
    begun: set[Path] = set()

    def script(agent: str, _turn: int) -> str | Call:
        # Codex answers after 30 s at most, and leaves the command running.
        for number, command in enumerate(steps(project, agent, name)):
            ended = stage.home / f"{name}-{agent}-{number}.ended"
            if ended not in begun:
                begun.add(ended)
                return codex_shell(f"{command}; touch {ended}")
            if not ended.exists():
                return codex_shell(f"until [ -e {ended} ]; do sleep 0.1; done")
        return "Done."

    text = BY_HAND.format(agents=" ".join(AGENTS), setup=project.setup, check=project.check)
    with mock(script) as model:
        codex, env = peers.codex_command(stage, model)
        seconds = stage.measure(["bash", "-c", text, "by-hand", name, *codex], env).seconds
    files = stage.git("diff", "--name-only", "main", name).split()
    require(len(files) == 3 * len(AGENTS), f"the script merged only {files}")
    return seconds


def codex_shell(command: str) -> Call:
    return Call("exec_command", {"cmd": command, "login": False, "yield_time_ms": 30_000})


def with_withy(withy: Withy, project: Project, stage: Stage, name: str) -> float:
    def script(agent: str, turn: int) -> Call:
        return [*map(long_bash, steps(project, agent, name)), FINISH][turn]

    with mock(script) as model:
        run = withy.attempt(stage, model, AGENTS, settings(project))
    files = stage.git("diff", "--name-only", "main", json.loads(run.output)["branch"]).split()
    require(len(files) == 3 * len(AGENTS), f"withy landed only {files}")
    return run.seconds


def cpu_until_built(withy: Withy, project: Project) -> float:
    """The machine's CPU time until the last agent has run the tests, with the base's check."""
    readings = []

    def script(agent: str, turn: int) -> str | Call:
        readings.append(busy_seconds())
        return test_once(project)(agent, turn)

    with project.stage() as stage, mock(script) as model:
        before = busy_seconds()
        withy.run(stage, model, AGENTS, settings(project))
    return readings[-1] - before


def until_first_test(withy: Withy, project: Project, planning: float) -> float:
    agent = AGENTS[0]

    def script(asker: str, turn: int) -> str | Call:
        if asker != SUPERVISOR:
            return test_once(project)(asker, turn)
        time.sleep(planning)
        return Call("SubmitPlan", {"tasks": [{"id": agent, "prompt": f"Do job-{agent}."}]})

    with project.stage() as stage, mock(script) as model:
        write(stage.home, {".config/withy/config.toml": settings(project)})
        run = withy.pursue(stage, model, "Run the tests")
        require(json.loads(run.output)["merged_count"] == 1, "the agent's test failed")
    return model.turns[agent][1].asked - model.turns[SUPERVISOR][0].answered


def test_once(project: Project) -> Script:
    return lambda agent, turn: FINISH if turn else long_bash(f"{project.check} && : > {agent}.txt")


def long_bash(command: str) -> Call:
    return bash(command, timeout=600_000)


def settings(project: Project) -> str:
    return f"setup = {json.dumps(project.setup)}\ncheck = {json.dumps(project.check)}\n"


def shell(stage: Stage, script: str) -> float:
    return stage.measure(["bash", "-ec", script]).seconds


def busy_seconds() -> float:
    user, nice, system, _idle, _waiting, hard, soft = Path("/proc/stat").read_text().split()[1:8]
    return sum(map(int, (user, nice, system, hard, soft))) / os.sysconf("SC_CLK_TCK")
