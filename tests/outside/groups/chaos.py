"""Runs end whole after 500 kills, 100 full disks and 100 power cuts, at random moments."""

import ctypes
import os
import random
import signal
import subprocess
import threading
import time
import unittest
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from http.server import ThreadingHTTPServer
from pathlib import Path

from harness.disk import disk, fill
from harness.project import Project, project, withy_binary
from harness.server import LOOPBACK, leave_mounts, wait_for
from stand_ins.model import STEPS, Model

QUICK = True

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

Client = subprocess.Popen[str]
# Does harm to a run, given the harm that it has had, and names what it did, if anything.
Fault = Callable[[Client, Counter[str]], str | None]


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
    @classmethod
    def setUpClass(cls) -> None:
        withy_binary()
        leave_mounts()

    def setUp(self) -> None:
        # Orphans then stay below this process, so that it only ever signals what it started.
        self.assertEqual(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), 0)
        self.model = self.enterContext(ThreadingHTTPServer((LOOPBACK, 0), Model))
        threading.Thread(target=self.model.serve_forever, daemon=True).start()
        self.addCleanup(self.model.shutdown)
        self.disk = self.enterContext(disk())
        self.dice = random.Random(SEED)

    def test_kills(self) -> None:
        def kill_some(client: Client, done: Counter[str]) -> str | None:
            victims = ["everything", "serve coordinator", "client", GIT]
            victims += LEASE_HOLDERS * (sum(map(done.__getitem__, LEASE_HOLDERS)) < LOSSES_A_RUN)
            victim = self.dice.choice(victims)
            return victim if kill(victim, client) else None

        self.endure(500, kill_some)

    def test_full_disks(self) -> None:
        def fill_disk(client: Client, _: Counter[str]) -> str:
            filler = fill(self.disk.path)
            # Half of the time, there is room again before the run has paused.
            with suppress(subprocess.TimeoutExpired):
                client.wait(self.dice.choice([self.dice.random(), 20]))
            filler.unlink()
            return "full disk"

        self.endure(100, fill_disk)

    def test_power_cuts(self) -> None:
        def cut_power(client: Client, _: Counter[str]) -> str:
            while kill("everything", client):
                time.sleep(0.01)
            # A process that has lost its command line may still have files open.
            client.wait()
            with suppress(ChildProcessError):
                while True:
                    os.wait()
            self.disk.cut_power()
            return "power cut"

        self.endure(100, cut_power)

    def endure(self, times: int, fault: Fault) -> None:
        done: Counter[str] = Counter()
        runs, calls = 0, Model.calls
        while done.total() * 100 < times * int(os.environ.get("WITHY_CHAOS_PERCENT", "100")):
            with project(withy_binary(), {"plan.toml": PLAN}, self.disk.path) as made:
                made.env["ANTHROPIC_BASE_URL"] = f"http://{LOOPBACK}:{self.model.server_port}"
                self.disk.sync()
                done += self.finish(made, fault)
                self.assert_whole(made)
                runs += 1
        extra = Model.calls - calls - runs * len(AGENTS) * (STEPS + 1)
        print(f"{done.total()} faults {dict(done)} in {runs} runs; {extra} extra model calls")
        # A fault costs each agent at most the call in flight, and one to redo its last turn.
        self.assertLessEqual(extra, 2 * done.total() * len(AGENTS))

    def finish(self, made: Project, fault: Fault) -> Counter[str]:
        """Runs the plan to its end under fire, and counts the faults."""
        done: Counter[str] = Counter()
        client = start(made, "run", "plan.toml")
        while True:
            with suppress(subprocess.TimeoutExpired):
                client.wait(self.dice.random() * LONGEST_WAIT_SECONDS * (1 + done.total() / 4))
            if client.poll() is None:
                done.update(filter(None, [fault(client, done)]))
                self.assertLess(done.total(), 100, "the run makes no progress")
                continue
            _, errors = client.communicate()
            if client.returncode == 0:
                return done
            self.assertIn(client.returncode, (2, 3, -signal.SIGKILL), errors)
            # A fault can come before the run is stored.
            has_no_run = client.returncode == 2 and "no run" in errors
            client = start(made, "run", "plan.toml") if has_no_run else start(made, "resume")

    def assert_whole(self, made: Project) -> None:
        branch = made.json("status")["branch"]
        found = made.git("grep", "", branch, "--", ":!plan.toml").splitlines()
        files = {f"{branch}:{agent}.{step}:{step}" for agent in AGENTS for step in range(STEPS)}
        self.assertEqual(set(found), files)
        self.assertEqual(int(made.git("rev-list", "--count", f"main..{branch}")), len(AGENTS))
        made.git("fsck")
        wait_for(lambda: not descendants(), 15)
        self.assertEqual(descendants(), {})


def start(made: Project, *arguments: str) -> Client:
    return subprocess.Popen(
        [made.withy, *arguments],
        cwd=made.repo,
        env=made.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def kill(victim: str, client: Client) -> bool:
    """Says whether there was such a process."""
    found = [pid for pid, line in descendants().items() if victim == "everything" or victim in line]
    for pid in [client.pid] if victim == "client" else found:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return victim == "client" or bool(found)
