"""Runs survive SIGKILL of their processes at 500 random moments."""

import ctypes
import os
import random
import signal
import subprocess
import threading
import time
import unittest
from collections import Counter
from contextlib import suppress
from http.server import ThreadingHTTPServer
from pathlib import Path

from harness.project import Project, project, withy_binary
from harness.server import LOOPBACK, wait_for
from stand_ins.model import STEPS, Model

QUICK = False

KILLS = int(os.environ.get("WITHY_CHAOS_KILLS", "500"))
SEED = 1
AGENTS = ["api", "web", "docs"]
LONGEST_WAIT_SECONDS = 0.7
# A job is given up when it has lost three workers, which is no fault.
LOSSES_A_RUN = 2
LEASE_HOLDERS = ["serve worker", "serve keeper"]
GIT = "core.hooksPath=/dev/null"
PR_SET_CHILD_SUBREAPER = 36

PLAN = 'model = "anthropic/chaos"\ncheck = "true"\n' + "".join(
    f'[[task]]\nid = "{agent}"\nprompt = "You are <{agent}>."\n' for agent in AGENTS
)


def descendants() -> dict[int, str]:
    """The live processes below this one, parents first, with their command lines."""
    found = {}
    parents = [os.getpid()]
    for parent in parents:
        with suppress(OSError):
            for thread in Path(f"/proc/{parent}/task").iterdir():
                with suppress(OSError):
                    parents += map(int, (thread / "children").read_text().split())
            # A zombie has no command line.
            if line := Path(f"/proc/{parent}/cmdline").read_text(errors="replace"):
                found[parent] = line.replace("\0", " ")
    del found[os.getpid()]
    return found


class Chaos(unittest.TestCase):
    def test_no_work_is_lost_nothing_lands_twice_and_no_process_is_left(self) -> None:
        withy = withy_binary()
        # Orphans then stay below this process, so that it only ever signals what it started.
        self.assertEqual(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), 0)
        model = self.enterContext(ThreadingHTTPServer((LOOPBACK, 0), Model))
        threading.Thread(target=model.serve_forever, daemon=True).start()
        self.addCleanup(model.shutdown)

        dice, runs = random.Random(SEED), 0
        kills: Counter[str] = Counter()
        while kills.total() < KILLS:
            with project(withy, {"plan.toml": PLAN}) as made:
                made.env["ANTHROPIC_BASE_URL"] = f"http://{LOOPBACK}:{model.server_port}"
                kills += self.survive(made, dice)
                runs += 1
        extra = Model.calls - runs * len(AGENTS) * (STEPS + 1)
        print(f"{kills.total()} kills {dict(kills)} in {runs} runs; {extra} extra model calls")
        # A kill costs each agent at most the call in flight, or one to redo an interrupted tool.
        self.assertLessEqual(extra, kills.total() * len(AGENTS))

    def survive(self, made: Project, dice: random.Random) -> Counter[str]:
        """Runs the plan to its end under fire, checks the result, and counts the kills."""
        kills: Counter[str] = Counter()
        client = start(made, "run", "plan.toml")
        while True:
            time.sleep(dice.random() * LONGEST_WAIT_SECONDS)
            victims = ["everything", "serve coordinator", "client", GIT]
            victims += LEASE_HOLDERS * (sum(map(kills.__getitem__, LEASE_HOLDERS)) < LOSSES_A_RUN)
            victim = dice.choice(victims)
            if client.poll() is None and kill(victim, client):
                kills[victim] += 1
            if victim in [*LEASE_HOLDERS, GIT] and client.poll() is None:
                continue
            _, errors = client.communicate(timeout=120)
            if client.returncode == 0:
                break
            # A kill can come before the run is stored.
            has_no_run = client.returncode == 2 and "no run" in errors
            self.assertTrue(has_no_run or client.returncode in (3, -signal.SIGKILL, 2), errors)
            client = start(made, "run", "plan.toml") if has_no_run else start(made, "resume")

        result = made.json("status")
        files = {f"{agent}.{step}" for agent in AGENTS for step in range(STEPS)}
        landed = made.git("ls-tree", "--name-only", result["branch"]).split()
        self.assertEqual(set(landed), {"plan.toml", *files})
        commits = made.git("rev-list", "--count", f"main..{result['branch']}")
        self.assertEqual(int(commits), len(AGENTS))
        wait_for(lambda: not descendants(), 15)
        self.assertEqual(descendants(), {})
        return kills


def start(made: Project, *arguments: str) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [made.withy, *arguments],
        cwd=made.repo,
        env=made.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def kill(victim: str, client: "subprocess.Popen[str]") -> bool:
    """Says whether there was such a process."""
    found = [pid for pid, line in descendants().items() if victim == "everything" or victim in line]
    for pid in [client.pid] if victim == "client" else found:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return victim == "client" or bool(found)
