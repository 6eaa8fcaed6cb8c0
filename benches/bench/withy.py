"""Runs a plan of agents with the sandbox, snapshots, the journal and the export of spans all on."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.figure import require
from bench.mock import Mock
from bench.stage import Measured, Stage
from stand_ins.scripted_model import Call

MODEL = "anthropic/mock"
FINISH = Call("Finish", {"ok": True, "summary": "Done."})


def bash(command: str, **more: int) -> Call:
    return Call("Bash", {"command": command, **more})


def write_one_file(agent: str, turn: int) -> Call:
    return FINISH if turn else bash(f"echo {agent} > {agent}.txt")


def names(count: int) -> list[str]:
    return [f"t{number}" for number in range(count)]


def landed(stage: Stage, run: Measured, file: str) -> str:
    return stage.git("show", f"{json.loads(run.output)['branch']}:{file}")


@dataclass(frozen=True)
class Withy:
    program: Path

    def run(
        self,
        stage: Stage,
        model: Mock,
        tasks: Sequence[str],
        settings: str = "",
        sample_every: float | None = None,
    ) -> Measured:
        """Each task's agent must add the one file NAME.txt, and all of them must land."""
        measured = self.attempt(stage, model, tasks, settings, sample_every=sample_every)
        result = json.loads(measured.output)
        gaps = [warning for warning in result["warnings"] if "sandbox" in warning]
        require(not gaps, f"the full sandbox was not in force: {gaps}")
        files = stage.git("diff", "--name-only", "main", result["branch"])
        require(set(files.split()) == {f"{it}.txt" for it in tasks}, "some work did not land")
        snapshots = sum(span["name"] == "snapshot" for span in model.spans())
        calls = sum(map(len, model.turns.values()))
        require(snapshots >= calls, f"only {snapshots} snapshots were traced, for {calls} turns")
        return measured

    def attempt(
        self,
        stage: Stage,
        model: Mock,
        tasks: Sequence[str],
        settings: str,
        exit_code: int = 0,
        sample_every: float | None = None,
    ) -> Measured:
        plan = stage.home / "plan.toml"
        entries = "".join(f'[[task]]\nid = "{it}"\nprompt = "Do job-{it}."\n' for it in tasks)
        plan.write_text(f'model = "{MODEL}"\n{settings}\n{entries}')
        command: list[str | Path] = [self.program, "run", plan, "--json"]
        return stage.measure(command, variables(model), sample_every, exit_code)

    def pursue(self, stage: Stage, model: Mock, goal: str) -> Measured:
        """Has the supervisor plan, and accepts its plan."""
        flags = ["--model", MODEL, "--yes", "--json"]
        return stage.measure([self.program, "run", goal, *flags], variables(model))


def variables(model: Mock) -> dict[str, str]:
    return {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "dummy-key-0123456789",
        "OTEL_EXPORTER_OTLP_ENDPOINT": model.url,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
    }
