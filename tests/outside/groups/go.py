"""Go's remembered results pass no check, and its builds are shared."""

from harness.case import ProjectCase, command
from harness.programs import go
from harness.project import withy_binary
from harness.server import leave_network

QUICK = False

FILES = {
    "go.mod": "module app\n\ngo 1.21\n",
    "greet.sh": "echo hello\n",
    # Go does not know that the test depends on the script.
    "app_test.go": """package app

import ("os/exec"; "testing")

func TestGreeting(t *testing.T) {
    if exec.Command("sh", "greet.sh").Run() != nil { t.Fatal("no greeting") }
}
""",
}


def setUpModule() -> None:
    withy_binary()
    go()
    leave_network()


class Go(ProjectCase):
    def test_tasks_compile_nothing_that_the_base_has_compiled_of_the_library(self) -> None:
        self.prepare(FILES, go())
        tasks = [command(f"go build -v testing 2> {it}", id=it) for it in ("a", "b")]
        result = self.lands(*tasks, check="go test ./...")
        self.assertEqual([self.landed(result, it) for it in ("a", "b")], ["", ""])

    def test_a_deleted_script_is_missed_though_its_test_passed_on_the_base(self) -> None:
        self.prepare(FILES, go())
        self.assertEqual(self.play(command("true"), check="go test ./...")["check"], "passed")
        self.assert_red(self.play(command("rm greet.sh"), check="go test ./..."), "no greeting")
