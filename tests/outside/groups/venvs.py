"""Python's virtual environments neither hide a job's own files nor change what lands."""

import json
import os

from harness import programs
from harness.case import ProjectCase, command
from harness.project import withy_binary, write
from harness.server import leave_network

QUICK = True

TEST = """
import unittest, app

class Test(unittest.TestCase):
    def test_answers(self):
        self.assertEqual(app.ANSWER, 42)
"""
PACKAGE = '[project]\nname = "app"\nversion = "1.0"\nrequires-python = ">=3.11"\n'
SRC_LAYOUT = {
    ".gitignore": "__pycache__\n*.egg-info\n",
    "pyproject.toml": PACKAGE,
    "src/app/__init__.py": "ANSWER = 42\n",
    "test_app.py": TEST,
}
CHECK = "python -m unittest"
BREAK = "echo 'ANSWER = 41' > src/app/__init__.py"
UV_FILES = {
    ".gitignore": "__pycache__\n.venv\n",
    "Makefile": f"test:\n\tuv run {CHECK}\n",
    # Unless the project mentions pytest, `init` installs it, and there is no index here.
    "pyproject.toml": PACKAGE + "[tool.pytest.ini_options]\n",
    "app.py": "ANSWER = 42\n",
    "test_app.py": TEST,
}


def setUpModule() -> None:
    withy_binary()
    programs.python()
    programs.uv()
    leave_network()


class EditableInstall(ProjectCase):
    """The user has activated an environment that imports `app` from the checkout."""

    def setUp(self) -> None:
        self.prepare(SRC_LAYOUT)
        active = self.made.home / "active"
        python = programs.make_environment(self.made, active)
        offline = ("--no-index", "--no-build-isolation")
        self.made.call(python, "-m", "pip", "install", *offline, "--editable", ".")
        path = os.pathsep.join([str(python.parent), self.made.env["PATH"]])
        self.made.env |= {"VIRTUAL_ENV": str(active), "PATH": path}
        self.made.call(*CHECK.split())

    def test_work_that_needs_the_jobs_own_package_merges(self) -> None:
        work = command("sed -i s/42/43/ src/app/__init__.py test_app.py")
        self.assertEqual(self.lands(work, check=CHECK)["check"], "passed")

    def test_work_that_breaks_the_package_is_red(self) -> None:
        self.assert_red(self.play(command(BREAK), check=CHECK), "41 != 42")

    def test_a_run_without_the_sandbox_is_refused(self) -> None:
        done = self.start({"check": CHECK, "task": [command(BREAK)]}, "--no-sandbox")
        self.assertEqual(done.returncode, 2, done.stderr)
        self.assertIn("editable", done.stderr)


class SeededEnvironment(ProjectCase):
    def test_each_task_imports_its_own_code_though_setup_does_not_install_again(self) -> None:
        self.prepare(SRC_LAYOUT, programs.python())
        site = ".venv/bin/python -c 'import site; print(site.getsitepackages()[0])'"
        make = f"python -m venv .venv; echo $PWD/src > $({site})/app.pth; date +%N > .venv/id"
        look = "echo 'ANSWER = \"{0}\"' > src/app/__init__.py; . .venv/bin/activate; "
        look += "python -c 'import app; print(app.ANSWER)' > {0}; cp .venv/id {0}.id; "
        look += 'pip --version | grep -F "$PWD"; git checkout src'
        tasks = [command(look.format(it), id=it) for it in ("a", "b")]
        result = self.lands(*tasks, setup=f"if [ ! -e .venv ]; then {make}; fi")
        self.assertEqual([self.landed(result, it) for it in ("a", "b")], ["a\n", "b\n"])
        self.assertEqual(self.landed(result, "a.id"), self.landed(result, "b.id"))


class StaleLockFile(ProjectCase):
    """The version was raised after `uv lock`, so a plain `uv run` writes uv.lock again."""

    def setUp(self) -> None:
        self.prepare(UV_FILES, programs.uv(), programs.python())
        self.made.call("uv", "lock")
        raised = UV_FILES["pyproject.toml"].replace('"1.0"', '"1.1"')
        self.made.commit("Raise the version", {"pyproject.toml": raised})
        self.made.call("make", "test")
        self.assertEqual(self.made.git("status", "--short"), " M uv.lock\n")
        self.made.git("restore", "uv.lock")

    def test_the_check_that_init_writes_leaves_it_alone(self) -> None:
        check = self.made.json("init")["check"]
        self.made.commit("Add withy's config")
        result = self.lands(command(f"echo 'MORE = 1' >> app.py\n{check}", writes=["app.py"]))
        self.assertEqual((result["check"], self.changed(result)), ("passed", ["app.py"]))

    def test_doctor_names_it_when_a_check_changes_it(self) -> None:
        write(self.made.repo, {".withy/config.toml": 'check = "make test"\n'})
        # With no model's key, `doctor` exits with 1 whatever it says of the check.
        report = json.loads(self.made.attempt(self.made.withy, "doctor", "--json").stdout)
        [finding] = [it for it in report["checks"] if it["name"] == "check"]
        self.assertIn("uv.lock", json.dumps(finding))


class NotIgnored(ProjectCase):
    def test_what_setup_made_is_there_for_the_next_job_and_never_lands(self) -> None:
        self.prepare({"README": ""}, programs.python())
        # From Python 3.13, an environment ignores itself.
        make = "python -m venv --without-pip .venv && rm -f .venv/.gitignore"
        setup = f"test -x .venv/bin/python || {{ {make}; }}; echo ran >> .venv/setups"
        first = command("cp .venv/setups first", id="first")
        second = command("cp .venv/setups second", id="second", after=["first"])
        result = self.lands(first, second, setup=setup, parallel=1)
        self.assertEqual(self.changed(result), ["first", "second"])
        self.assertEqual(self.landed(result, "second"), "ran\nran\n")
