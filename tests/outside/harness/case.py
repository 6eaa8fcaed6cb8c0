"""A test case with one project, which runs plans in it and judges their tasks."""

import json
import os
import subprocess
import unittest
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.project import Project, project, toml, withy_binary

Result = dict[str, Any]


def command(script: str, **keys: Any) -> dict[str, Any]:
    return {"id": "work", "run": script, **keys}


class ProjectCase(unittest.TestCase):
    made: Project

    def prepare(self, files: Mapping[str, str], *programs: Path) -> None:
        """Makes the project, with the folders of `programs` first on its PATH."""
        self.made = self.enterContext(project(withy_binary(), files))
        self.made.env["PATH"] = os.pathsep.join([*map(str, programs), self.made.env["PATH"]])

    def start(self, plan: Mapping[str, Any], *flags: str) -> subprocess.CompletedProcess[str]:
        # The plan stays out of the checkout, so that writing it changes nothing there.
        file = self.made.home / "plan.toml"
        file.write_text("".join(f"{key} = {toml(value)}\n" for key, value in plan.items()))
        return self.made.attempt(self.made.withy, "run", file, "--json", *flags)

    def play(self, *tasks: Mapping[str, Any], **settings: Any) -> Result:
        """Returns the result of a run that began, however it ended."""
        done = self.start({**settings, "task": list(tasks)})
        self.assertTrue(done.stdout, f"the run exited {done.returncode}:\n{done.stderr}")
        result: Result = json.loads(done.stdout)
        return result

    def lands(self, *tasks: Mapping[str, Any], **settings: Any) -> Result:
        result = self.play(*tasks, **settings)
        self.assert_ended(result, "merged")
        return result

    def assert_ended(self, result: Result, status: str) -> None:
        for task in result["tasks"]:
            if task["status"] != status:
                seen = f"{task['reason']}\n{self.log(result, task['id'])}"
                self.fail(f"`{task['id']}` is {task['status']}, and not {status}: {seen}")
        self.assertEqual(result["status"] == "succeeded", status == "merged", result)

    def assert_red(self, result: Result, cause: str) -> None:
        """A check that is red for any other cause would prove nothing."""
        self.assert_ended(result, "check_failed")
        self.assertIn(cause, self.log(result))

    def log(self, result: Result, task: str = "work") -> str:
        return self.made.call(self.made.withy, "logs", result["run"], task)

    def landed(self, result: Result, file: str) -> str:
        return self.made.git("show", f"{result['head']}:{file}")

    def changed(self, result: Result) -> list[str]:
        return self.made.git("diff", "--name-only", result["base"], result["head"]).splitlines()
