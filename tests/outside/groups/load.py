"""The compose stack holds 30 tokens and 300 runs at once through kills, and 10,000 stored runs."""

import io
import json
import subprocess
import tarfile
import time
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from urllib import request

from harness.images import WITHY
from harness.project import Project, project, withy_binary
from harness.stack import Stack, docker, stack

QUICK = False

PEOPLE = 30
RUNS_EACH = 10
STORED = 10_000
PATIENCE_SECONDS = 30 * 60
QUICK_SECONDS = 1
FILES = {
    "plan.toml": 'check = "test -e plan.toml"\n[[task]]\nid = "a"\nrun = "echo x > a"\n',
}


class Load(unittest.TestCase):
    stack: Stack
    people: list[Project]

    @classmethod
    def setUpClass(cls) -> None:
        cls.stack = cls.enterClassContext(stack())
        cls.people = [cls.enterClassContext(project(withy_binary(), FILES)) for _ in range(PEOPLE)]
        for number, made in enumerate(cls.people):
            token = cls.stack.withy("token", "create", f"person-{number}").strip()
            made.env |= {"WITHY_SERVER": cls.stack.url, "WITHY_TOKEN": token}

    def test_every_run_ends_whole_and_no_token_starves(self) -> None:
        def start(made: Project) -> tuple[str, Project]:
            return made.json("run", "plan.toml", "--detach")["run"], made

        def count(*statuses: str) -> int:
            return sum(it["status"] in statuses for it in self.people[0].json("runs"))

        began = time.monotonic()
        with ThreadPoolExecutor(PEOPLE * RUNS_EACH) as threads:
            runs = dict(threads.map(start, [it for it in self.people for _ in range(RUNS_EACH)]))
        [coordinator], [worker, *_] = map(self.stack.containers, ("coordinator", "worker"))
        for victim in (worker, coordinator):
            self.assertGreater(count("running"), PEOPLE)
            docker("kill", victim)
            docker("start", victim)
            time.sleep(10)
            self.stack.wait_until_healthy()
        while count("running"):
            self.assertLess(time.monotonic() - began, PATIENCE_SECONDS)
            time.sleep(3)
        print(f"{len(runs)} runs ended in {time.monotonic() - began:.0f} s")

        for run, made in runs.items():
            result = made.json("attach", run)
            self.assertEqual((result["status"], result["check"]), ("succeeded", "passed"))
            self.assertEqual(made.git("diff", "--name-only", "main", result["branch"]), "a\n")
        chosen = [it for it in docker("logs", coordinator).splitlines() if "was chosen" in it]
        turns = [runs[json.loads(it)["run"]] for it in chosen]
        last_first_turn = max(map(turns.index, self.people))
        print(
            f"every token had a worker within the first {last_first_turn + 1} of {len(turns)} jobs"
        )
        self.assertLess(last_first_turn, len(turns) / 3)

    def test_the_list_of_runs_stays_quick(self) -> None:
        """The stored runs are copies of a real one, which come in by a backup."""
        made, [coordinator] = self.people[0], self.stack.containers("coordinator")
        run = made.run_plan({})["run"]
        backup = subprocess.check_output(["docker", "exec", coordinator, "withy", "backup", "-"])
        docker("stop", coordinator)
        beside = ["docker", "run", "--rm", "--interactive", f"--volumes-from={coordinator}"]
        empty = ["--entrypoint=find", WITHY, "/var/lib/withy", "-mindepth", "1", "-delete"]
        subprocess.run([*beside, *empty], stdin=subprocess.DEVNULL, check=True)
        subprocess.run([*beside, WITHY, "restore", "-"], input=with_copies(backup, run), check=True)
        docker("start", coordinator)
        self.stack.wait_until_healthy()

        origin = f"http://{self.stack.dashboard}"
        browser = request.build_opener(request.ProxyHandler({}), request.HTTPCookieProcessor())
        browser.open(made.json("ui", "--at", origin)["url"]).read()
        self.assertGreaterEqual(len(made.json("runs")), STORED)
        looks: dict[str, Callable[[], object]] = {
            "withy runs": lambda: made.call(made.withy, "runs"),
            "the dashboard's list": lambda: browser.open(origin).read(),
            "a search": lambda: browser.open(f"{origin}/?q=person-0+c00012").read(),
        }
        for name, look in looks.items():
            began = time.monotonic()
            look()
            seconds = time.monotonic() - began
            print(f"{name} took {seconds:.2f} s")
            self.assertLess(seconds, QUICK_SECONDS, name)


def with_copies(backup: bytes, run: str) -> bytes:
    """A run's id has a fixed length, so another can take its place in the run's records."""
    larger = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(backup)) as old,
        tarfile.open(fileobj=larger, mode="w:gz") as new,
    ):
        for entry in old:
            file = old.extractfile(entry)
            data = file.read() if file else b""
            new.addfile(entry, io.BytesIO(data))
            if entry.name.startswith("withy-records") and f"r/{run}/".encode() in data:
                for copy in (f"c{it:07}" for it in range(STORED)):
                    renamed = entry.replace(name=entry.name + copy)
                    new.addfile(renamed, io.BytesIO(data.replace(run.encode(), copy.encode())))
    return larger.getvalue()
