"""The command line: builds withy, installs what the chosen cases need, and prints their figures."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial

from bench import processes, projects
from bench.cases import agent, builds, checks, crowd, tasks, tree
from bench.figure import HEADING, Figure, NotDoneError
from bench.peers import Peers
from bench.withy import Withy
from harness import CannotRunError
from harness.project import withy_binary
from harness.server import leave_network

Case = Callable[[Withy], Iterator[Figure]]

# Each first fetches what it needs, as there is no network while it is measured.
CASES: dict[str, Callable[[], Case]] = {
    "agent": lambda: partial(agent.measure, peers=Peers.install()),
    "cargo": lambda: partial(builds.measure, peers=Peers.install(), project=projects.cargo()),
    "uv": lambda: partial(builds.measure, peers=Peers.install(), project=projects.uv()),
    "tree": lambda: partial(tree.measure, linux=tree.fetch()),
    "three": lambda: tasks.three,
    "train": lambda: tasks.train,
    "checks": lambda: checks.measure,
    "growth": lambda: tasks.growth,
    "crowd": lambda: crowd.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description="Measures withy's release build, or the binary in WITHY, beside its peers.",
        epilog="It exits with 1 if a goal is missed, and with 2 if it could not measure.",
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    chosen = parser.parse_args().cases or list(CASES)
    for name in chosen:
        if name not in CASES:
            parser.error(f"there is no case `{name}`; choose from {', '.join(CASES)}")
    try:
        withy, cases = Withy(withy_binary("release")), [CASES[name]() for name in chosen]
        leave_network()
        processes.adopt_orphans()
        print(f"{len(os.sched_getaffinity(0))} cores\n{HEADING}", flush=True)
        is_met = True
        for figure in (figure for case in cases for figure in case(withy)):
            print(figure, flush=True)
            is_met &= figure.is_met
    except (CannotRunError, NotDoneError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return int(not is_met)
