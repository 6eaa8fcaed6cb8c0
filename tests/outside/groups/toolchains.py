"""Everyday work with real toolchains succeeds inside the sandbox, with default settings."""

import functools
import json
import os
import pwd
import shutil
import unittest
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from harness import CannotRunError, install
from harness.account import Account, OwnedProject
from harness.programs import java
from harness.project import Project, withy_binary
from harness.server import LOOPBACK, leave_network
from stand_ins.registry import cargo_files, cargo_settings, npm_files, python_files, registry

QUICK = True

REGISTRY_PORT = 8081
DATABASE_PORT = 5432
REGISTRY = f"http://{LOOPBACK}:{REGISTRY_PORT}"
MIRROR_SETTINGS = {
    ".cargo/config.toml": cargo_settings(REGISTRY),
    ".config/pip/pip.conf": f"[global]\nindex-url = http://me:secret@{LOOPBACK}:{REGISTRY_PORT}/pip",
    ".npmrc": f"registry={REGISTRY}/npm/\n//{LOOPBACK}:{REGISTRY_PORT}/:_authToken=secret\n",
}
# Without this, a run that had no sandbox would pass every test here.
PROVE_CONFINED = 'if cat "${WITHY_TEST_CLOSED:?}" 2>&-; then echo not confined; exit 1; fi'

CARGO_PACKAGE = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\n'
CARGO_FILES = {
    ".gitignore": "target\n",
    "Cargo.toml": CARGO_PACKAGE,
    "src/lib.rs": "#[test] fn answers() { assert_eq!(answer::ANSWER, 42); }\n",
}
PYTHON_TEST = """
import multiprocessing, unittest, answer

class Test(unittest.TestCase):
    def test_answers(self):
        with multiprocessing.Pool(1) as pool:
            self.assertEqual(pool.map(abs, [-answer.ANSWER]), [42])
"""
SERVER_TEST = """
import http.server, os, threading, urllib.request

for host, port in [("127.0.0.1", 0), ("localhost", int(os.environ["WITHY_PORT"]))]:
    server = http.server.HTTPServer((host, port), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert b"plan.toml" in urllib.request.urlopen(f"http://{host}:{server.server_port}").read()
"""
NODE_TEST = """
const assert = require("assert"), net = require("net");
assert.equal(require("answer"), 42);
assert(process.memoryUsage().rss > 0 && require("os").cpus().length > 0);
const server = net.createServer((socket) => socket.end()).listen(0, () => {
  net.connect(server.address().port, "127.0.0.1").on("end", () => server.close()).resume();
});
"""
JAVA_TEST = """
import java.net.*;

class Main {
    public static void main(String[] arguments) throws Exception {
        ProcessHandle.current().info().commandLine().orElseThrow();
        new Socket("localhost", new ServerSocket(0).getLocalPort()).close();
    }
}
"""
OWN_DATABASE = """
initdb --no-sync --auth=trust --username=test $TMPDIR/data
pg_ctl -D $TMPDIR/data -l $TMPDIR/log --wait -o "-F -h 127.0.0.1 -p $WITHY_PORT -k ''" start
psql -h 127.0.0.1 -p $WITHY_PORT -U test postgres -c 'select 1'
"""
EVERYDAY_GIT = """
echo two >> notes.txt
git status --short | grep notes.txt
git diff | grep +two
git stash
git diff --quiet
git stash pop
git switch --create topic
git add notes.txt
git commit --message 'Add a line'
git branch | grep topic
git log -1 --format=%an | grep 'Test User'
git log --format=%s | grep Start
own=$(mktemp -d)
git -C "$own" init
git -C "$own" commit --allow-empty --message 'A test makes its own repository'
"""


class Cases:
    """Holds the tests where the loader does not see them, until an account is chosen."""

    class Toolchains(unittest.TestCase):
        as_nobody = False
        strength: str | None = None
        account: Account

        @classmethod
        def setUpClass(cls) -> None:
            prepare()
            stack = cls.enterClassContext(ExitStack())
            cls.account = Account(stack, pwd.getpwnam("nobody") if cls.as_nobody else None)
            cls.account.env["PATH"] += f":{postgres_programs()}:{java_programs()}"
            if cls.as_nobody:
                cls.account.install_rust()
            packages = stack.enter_context(registry(LOOPBACK, REGISTRY_PORT))
            packages.files = cargo_files(REGISTRY) | python_files() | npm_files(REGISTRY)

        def test_cargo_adds_a_dependency_and_tests_with_it(self) -> None:
            setup = "setup = 'cargo add answer && cargo fetch'"
            self.succeeds(self.project(CARGO_FILES, "cargo test", setup))

        def test_python_installs_into_a_virtual_environment(self) -> None:
            files = {".gitignore": ".venv\n__pycache__\n", "test_answer.py": PYTHON_TEST}
            # Unpacking a pip of its own would take longer than all the rest.
            make = "python3 -m venv --without-pip .venv"
            setup = f"setup = '{make} && pip3 --python .venv/bin/python install answer'"
            self.succeeds(self.project(files, ".venv/bin/python -m unittest", setup))

        def test_npm_installs_a_dependency_and_tests_with_it(self) -> None:
            files = {
                ".gitignore": "node_modules\n",
                "package.json": json.dumps({"scripts": {"test": "node test.js"}}),
                "test.js": NODE_TEST,
            }
            self.succeeds(self.project(files, "npm test", "setup = 'npm install answer'"))

        def test_java_knows_its_machine_and_reaches_its_own_server(self) -> None:
            self.succeeds(self.project({"Main.java": JAVA_TEST}, "java Main.java"))

        def test_make_builds_with_gcc_in_a_task_and_in_the_check(self) -> None:
            files = {
                ".gitignore": "app\n",
                "Makefile": "test: app\n\t./app\napp: app.c\n\tgcc -o app app.c\n",
                "app.c": '#include <stdio.h>\nint main(void) { return puts("ok") < 0; }\n',
            }
            self.succeeds(self.project(files, "make test", "check = 'make test'"))

        def test_a_server_on_localhost_answers(self) -> None:
            self.succeeds(self.project({"serve.py": SERVER_TEST}, "python3 serve.py"))

        def test_each_job_has_a_database_of_its_own(self) -> None:
            self.start_postgres()
            server = f"-h {LOOPBACK} -U test"
            url = f"postgres://test@{LOOPBACK}/test_$WITHY_PORT"
            query = 'psql "$DATABASE_URL" -c "create table notes (id int)"'
            settings = f"""
                check = '{query}'
                sandbox.ports = [{DATABASE_PORT}]
                services.up = 'createdb {server} test_$WITHY_PORT && echo DATABASE_URL={url}'
                services.down = 'dropdb {server} test_$WITHY_PORT'
                """
            self.succeeds(self.project({}, query, settings))

        def test_everyday_git_works(self) -> None:
            self.succeeds(self.project({"notes.txt": "one\n"}, EVERYDAY_GIT))

        def project(
            self,
            files: Mapping[str, str],
            script: str,
            settings: str = "",
            before: tuple[str, ...] = ("true",),
        ) -> Project:
            """Commits `files`, what the user's command `before` makes, and a plan for `script`."""
            script = f"set -e\n{PROVE_CONFINED}\n{script}\ntouch done"
            plan = f"{settings}\n[[task]]\nid = 'work'\nrun = {json.dumps(script)}\n"
            in_repo = {f"repo/{name}": text for name, text in {**files, "plan.toml": plan}.items()}
            made = OwnedProject(self.account, self.account.make_home(MIRROR_SETTINGS | in_repo))
            made.env["WITHY_TEST_CLOSED"] = str(made.home / ".npmrc")
            self.addClassCleanup(made.wait_until_idle)
            made.init()
            made.call(*before)
            made.commit("Start")
            return made

        def succeeds(self, made: Project) -> None:
            result = made.run_plan({"WITHY_SANDBOX": self.strength} if self.strength else {})
            self.assertEqual(result["tasks"][0]["status"], "merged", result)
            self.assertIn("done", result["tasks"][0]["files"])

        def start_postgres(self) -> None:
            # PostgreSQL refuses to run as root.
            is_root = os.geteuid() == 0
            stack = self.enterContext(ExitStack())
            account = Account(stack, pwd.getpwnam("nobody")) if is_root else self.account
            owner = OwnedProject(account, account.make_home({"repo/empty": ""}))
            programs = postgres_programs()
            owner.call(programs / "initdb", "--no-sync", "--auth=trust", "--username=test", "data")
            options = f"-F -h {LOOPBACK} -p {DATABASE_PORT} -k ''"
            control = (programs / "pg_ctl", "--pgdata=data", "--log=log", "--wait")
            stack.callback(owner.call, *control, "--mode=immediate", "stop")
            owner.call(*control, "--options", options, "start")

    class MoreToolchains(Toolchains):
        """These add nothing at a second strength that is worth their time."""

        def test_cargo_needs_no_network_for_what_the_user_has_fetched(self) -> None:
            files = {**CARGO_FILES, "Cargo.toml": CARGO_PACKAGE + 'answer = "1"\n'}
            self.succeeds(self.project(files, "cargo test", before=("cargo", "fetch")))

        def test_pip_installs_into_the_private_home(self) -> None:
            setup = "setup = 'PIP_BREAK_SYSTEM_PACKAGES=1 pip3 install --user answer'"
            self.succeeds(self.project({}, "python3 -c 'import answer'", setup))

        def test_python_runs_in_the_environment_that_the_user_has_activated(self) -> None:
            script = "python -c 'import ssl, sys; assert sys.prefix.endswith(\"/active\")'"
            make = ("python3", "-m", "venv", "--without-pip", "../active")
            made = self.project({}, script, before=make)
            made.env["PATH"] = f"{made.repo.parent}/active/bin:/usr/bin:/bin"
            self.succeeds(made)


class AsTheCaller(Cases.MoreToolchains):
    pass


class AsTheCallerWithoutNamespaces(Cases.Toolchains):
    strength = "landlock"


if os.geteuid() == 0:

    class AsAnOrdinaryUser(Cases.MoreToolchains):
        as_nobody = True

    class AsAnOrdinaryUserWithoutNamespaces(Cases.Toolchains):
        as_nobody = True
        strength = "landlock"

        def test_a_job_starts_a_database_itself(self) -> None:
            self.succeeds(self.project({}, OWN_DATABASE))


@functools.cache
def prepare() -> None:
    for program in ("cargo", "gcc", "make", "npm", "setpriv"):
        if shutil.which(program) is None:
            raise CannotRunError(f"{program} is not on PATH. Install it.")
    withy_binary()
    postgres_programs()
    java_programs()
    leave_network()


@functools.cache
def postgres_programs() -> Path:
    from_debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return from_debian[-1].parent if from_debian else install.conda("postgresql", "postgresql=17")


@functools.cache
def java_programs() -> Path:
    compiler = shutil.which("javac")
    return Path(compiler).resolve().parent if compiler else java()
