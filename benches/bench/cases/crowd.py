"""256 agents at once, against a model that takes its time."""

from collections import Counter
from collections.abc import Iterator

from bench.figure import Figure, require
from bench.mock import Mock, mock
from bench.stage import Measured, small_stage
from bench.withy import FINISH, Withy, bash, names
from stand_ins.scripted_model import Call

AGENTS = 256
TURNS = 20
LATENCY = 2


def measure(withy: Withy) -> Iterator[Figure]:
    work = f"{AGENTS} agents of {TURNS} turns"
    seconds = run(withy, sample_every=None).seconds
    yield Figure(f"{work}, time", "s", seconds, "the model's time", TURNS * LATENCY, 1.5)
    yield Figure(f"{work}, memory", "MiB", run(withy, sample_every=0.5).mib, "the limit", 4096, 1)


def run(withy: Withy, sample_every: float | None) -> Measured:
    def script(agent: str, turn: int) -> Call:
        return bash(f"echo {turn} >> {agent}.txt") if turn < TURNS - 1 else FINISH

    with small_stage() as stage, mock(script, LATENCY) as model:
        settings = f'check = "true"\nparallel = {AGENTS}'
        measured = withy.run(stage, model, names(AGENTS), settings, sample_every)
        stored = sum(it.read_text().count('"spanId"') for it in stage.home.rglob("spans.jsonl"))
    require_every_span(model, stored)
    return measured


def require_every_span(model: Mock, stored: int) -> None:
    """The collector has each model call and tool call, every parent, and all that the run kept."""
    spans = model.spans()
    kinds = Counter(span["name"].split()[0] for span in spans)
    ids = {span["spanId"] for span in spans}
    orphans = sum(span["parentSpanId"] not in ids for span in spans if span.get("parentSpanId"))
    found = kinds["chat"], kinds["execute_tool"], len(ids), orphans
    wanted = AGENTS * TURNS, AGENTS * TURNS, stored, 0
    require(found == wanted, f"model calls, tool calls, spans and orphans: {found}, not {wanted}")
