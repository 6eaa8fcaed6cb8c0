"""The compose stack holds 30 tokens and 300 runs at once through kills, and 10,000 stored runs."""

import json
import re
import time
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib import parse, request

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
    "waits.toml": 'worker = "none"\n[[task]]\nid = "a"\nrun = "true"\n',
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
        """The dashboard starts the runs, which takes no process for each."""
        origin = f"http://{self.stack.dashboard}"

        def visitor(made: Project) -> Callable[..., Any]:
            made.json("run", "waits.toml", "--detach")
            browser = request.build_opener(request.ProxyHandler({}), request.HTTPCookieProcessor())
            browser.addheaders = [("origin", origin)]
            page = browser.open(made.json("ui", "--at", origin)["url"]).read().decode()
            form = {"text": "Wait.", "like": re.findall(r'<option value="(\w+)"', page)[0]}
            return lambda path, starts=False: browser.open(
                origin + path, parse.urlencode(form).encode() if starts else None
            ).read()

        visitors = [visitor(it) for it in self.people]
        with ThreadPoolExecutor(8) as threads:
            for _ in range(0, STORED, PEOPLE * RUNS_EACH):
                list(threads.map(lambda it: it("/runs", True), visitors * RUNS_EACH))
                self.stack.withy("kill", "--all")

        made = self.people[0]
        self.assertGreaterEqual(len(made.json("runs")), STORED)
        looks: dict[str, Callable[[], object]] = {
            "withy runs": lambda: made.call(made.withy, "runs"),
            "the dashboard's list": lambda: visitors[0]("/"),
            "a search": lambda: visitors[0]("/?q=person-7+wait"),
        }
        for name, look in looks.items():
            began = time.monotonic()
            look()
            seconds = time.monotonic() - began
            print(f"{name} took {seconds:.2f} s")
            self.assertLess(seconds, QUICK_SECONDS, name)
