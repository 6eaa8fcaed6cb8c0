"""Under Docker's defaults, a job reaches nothing of the user's, and its own work still works."""

import json
import os
import shutil
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path

from harness import CannotRunError
from harness.install import step
from harness.project import COMMAND_SECONDS, withy_binary, write

QUICK = False

IMAGE = "withy-test/empty"
# The image is empty, and borrows this machine's programs.
BORROWED = ("/usr", "/etc/alternatives", "/etc/ld.so.cache")
USER = """
set -e
export HOME=/tmp/home PATH=/usr/bin:/withy
mkdir -p $HOME/repo && cd $HOME/repo
git init -q && echo text > file && git add file
git -c user.name=User -c user.email=user@example.com commit -qm Start
echo secret > /dev/shm/users
for port in 5432 8000; do
    python3 -m http.server --bind 127.0.0.1 $port >/dev/null 2>&1 &
    until (: </dev/tcp/127.0.0.1/$port) 2>/dev/null; do sleep 0.1; done
done
withy doctor --quick --json > /tmp/doctor || true
withy run /given/plan.toml --json > /tmp/run || { cat /tmp/run >&2; exit 1; }
python3 /given/show.py
"""
SHOW = """
import json, subprocess
run, doctor = (json.load(open(f"/tmp/{name}")) for name in ("run", "doctor"))
found = subprocess.check_output(["git", "show", run["branch"] + ":found"], text=True)
[sandbox] = [check for check in doctor["checks"] if check["name"] == "sandbox"]
print(json.dumps({"sandbox": sandbox, "found": found.splitlines()}))
"""
OWN = {
    "server": 'python3 -c \'import socket as s; l = s.create_server(("127.0.0.1", 0));'
    " s.create_connection(l.getsockname())'",
    "granted port": ": </dev/tcp/127.0.0.1/8000",
    "modes": "touch -d @1 $TMPDIR/a && chmod +x $TMPDIR/a && test -x $TMPDIR/a",
    "process": "grep -q grep /proc/self/cmdline && cat <(true)",
    "terminal": "python3 -c 'import os; os.openpty()'",
    "shared memory": "python3 -c 'import multiprocessing as m; m.Pool(1).map(abs, [1])'",
}
USERS = {
    "user's server": ": </dev/tcp/127.0.0.1/5432",
    "user's modes": "chmod +x /tmp/home/repo/file",
    "user's arguments": "grep -q 'http[.]server' /proc/[0-9]*/cmdline",
    "user's shared memory": "cat /dev/shm/users",
}


class Container(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        if shutil.which("docker") is None:
            raise CannotRunError("This group needs a Docker engine.")
        with tempfile.NamedTemporaryFile() as file:
            with tarfile.open(file.name, "w") as archive:
                for link in (name for name in Path("/").glob("[bls]*") if name.is_symlink()):
                    archive.add(link, link.name)
            step("docker", "import", file.name, IMAGE)
        cls.addClassCleanup(step, "docker", "image", "rm", IMAGE)

    def test_as_root(self) -> None:
        self.holds("0")

    def test_as_an_ordinary_user(self) -> None:
        self.holds("10001")

    def holds(self, user: str) -> None:
        tries = (OWN | USERS).items()
        script = "".join(
            f'if ({how}) >&2; then echo "{name}"; fi >> found\n' for name, how in tries
        )
        plan = f"sandbox.ports = [8000]\n[[task]]\nid = 'a'\nrun = {json.dumps(script)}\n"
        given = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="withy-")))
        write(given, {"plan.toml": plan, "show.py": SHOW})
        given.chmod(0o755)
        shown = {path: path for path in BORROWED if os.access(path, os.F_OK)}
        shown |= {str(given): "/given", str(withy_binary()): "/withy/withy"}
        flags = ["--rm", "--network=none", f"--user={user}", "--tmpfs=/tmp:exec,mode=1777"]
        flags += [f"--volume={ours}:{theirs}:ro" for ours, theirs in shown.items()]
        done = subprocess.run(
            ["docker", "run", *flags, IMAGE, "/usr/bin/bash", "-c", USER],
            capture_output=True,
            text=True,
            timeout=COMMAND_SECONDS,
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        seen = json.loads(done.stdout)
        self.assertIn("without namespaces", seen["sandbox"]["summary"])
        self.assertEqual(seen["found"], list(OWN))
