"""With nothing configured, withy learns each test's outcome from the real runners."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from harness import CannotRunError, install, programs
from harness.account import callers_toolchains
from harness.case import ProjectCase, Result, command
from harness.project import withy_binary
from harness.server import leave_network

QUICK = True

# In each suite `good` passes, `bad` fails and `later` is skipped.
PYTEST = """import pytest, subprocess, sys
def test_good(tmp_path, record_property):
    record_property("a", 1)
    (tmp_path / "test_inner.py").write_text("def test_inner(): assert False")
    assert subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path).returncode == 1
def test_bad(): assert False
"""
UNITTEST = """import unittest
class T(unittest.TestCase):
    def test_good(self): unittest.FunctionTestCase(lambda: 1 / 0).run(unittest.TestResult())
    def test_bad(self):
        for n in 1, 2, 3:
            with self.subTest(n): self.assertEqual(n, 3)
    @unittest.skip("")
    def test_later(self): pass
"""
CARGO = {
    ".gitignore": "target\nCargo.lock\n",
    "Cargo.toml": '[package]\nname = "my-app"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": "#[cfg(test)]\nmod tests {\n    #[test]\n    fn bad() { panic!() }\n}\n",
    "tests/it.rs": "#[test]\nfn good() {}\n#[test]\n#[ignore]\nfn later() {}\n",
}
GO = """package app
import "testing"
func TestGood(t *testing.T) {}
func TestBad(t *testing.T) { t.Fatal() }
func TestLater(t *testing.T) { t.Skip() }
"""
JAVASCRIPT = """describe("group", () => {
  test("good", () => {});
  test("bad", () => { throw new Error("a\\nok 9 - false"); });
});
test.skip("later", () => {});
"""
JAVA = """import org.junit.*;
public class AppTest {
    @Test public void good() {}
    @Test public void bad() { Assert.fail(); }
    @Test @Ignore public void later() {}
}
"""
POM = """<project><modelVersion>4.0.0</modelVersion>
    <groupId>test</groupId><artifactId>app</artifactId><version>1.0</version>
    <properties><maven.compiler.release>17</maven.compiler.release></properties>
    <repositories><repository><id>central</id><url>URL</url></repository></repositories>
    <pluginRepositories><pluginRepository><id>central</id><url>URL</url></pluginRepository>
    </pluginRepositories>
    <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
        <version>4.x</version></dependency></dependencies></project>"""
# Stands in for an agent, and does what its brief says after "Do:", or in a repair after "Then:".
AGENT = """import os, sys
first, then = sys.argv[1].split("Do:")[1].splitlines()[0].split("Then:")
sys.exit(os.system(then if "# Repair" in sys.argv[1] else first) and 1)
"""


def jest() -> Path:
    return install.conda("jest", "jest=29.7.0", "nodejs=20")


def surefire() -> str:
    install.debian_data("junit4", programs.MAVEN_PLUGINS / "junit/junit")
    goals = [
        programs.maven_goal("compiler", "testCompile"),
        programs.maven_goal("surefire", "test"),
    ]
    return " ".join(goals)


def nextest() -> Path:
    found = shutil.which("cargo-nextest")
    return Path(found).parent if found else install.conda("nextest", "cargo-nextest")


def setUpModule() -> None:
    if shutil.which("cargo") is None:
        raise CannotRunError("cargo is not on PATH. Install it.")
    withy_binary()
    install.pip("pytest")
    for program in (programs.go, programs.java, programs.node, jest, surefire, nextest):
        program()
    leave_network()


class Tables(ProjectCase):
    def assert_table(self, check: str, bad: str) -> None:
        result = self.lands(command("touch notes"), check=check, accept_known_failures=True)
        self.assertEqual(result["proof"]["tests"], {"passed": 1, "failed": 1, "skipped": 1}, check)
        self.assertEqual(result["proof"]["known_failures"], [{"name": bad}], check)

    def test_pytest_run_twice_under_make_in_parallel_and_with_a_report_of_its_own(self) -> None:
        files = {
            "tests/test_a.py": PYTEST,
            "tests/test_b.py": "import pytest\n@pytest.mark.skip\ndef test_later(): pass\n",
            "pytest.ini": "[pytest]\nfilterwarnings = error\n",
            "Makefile": "test:\n\tpytest -q tests/test_b.py\n\tpytest -q tests/test_a.py\n",
        }
        self.prepare(files, install.pip("pytest"))
        own = "pytest -o junit_family=legacy --junitxml=out/own.xml"
        for check in ("make test", "pytest -n 2", own):
            self.assert_table(check, "tests.test_a::test_bad")

    def test_unittest_whether_or_not_the_check_sets_pythonpath(self) -> None:
        self.prepare({"tests/test_a.py": UNITTEST})
        discover = "python3 -m unittest discover -s tests"
        for check in (discover, f"PYTHONPATH=src {discover}"):
            self.assert_table(check, "tests.test_a.T::test_bad")

    def test_cargo_test_quiet_or_not_and_nextest(self) -> None:
        self.prepare(CARGO, nextest())
        self.made.env.update(callers_toolchains())
        for check in ("cargo test", "cargo test -q --offline", "cargo nextest run"):
            self.assert_table(check, "my_app::tests::bad")

    def test_go_with_json_or_without(self) -> None:
        self.prepare({"go.mod": "module app\n\ngo 1.21\n", "a_test.go": GO}, programs.go())
        for check in ("go test $(go list ./...)", "go test -json ./..."):
            self.assert_table(check, "app::TestBad")

    def test_nodes_runner_in_both_of_its_forms(self) -> None:
        source = 'const { describe, test } = require("node:test");\n' + JAVASCRIPT
        self.prepare({"test/a.test.js": source}, programs.node())
        for check in ("node --test", "node --test --test-reporter=tap"):
            self.assert_table(check, "group::bad")

    def test_jest_under_npm_whether_or_not_the_script_sets_node_options(self) -> None:
        scripts = {"test": "jest", "own": "NODE_OPTIONS=--no-warnings jest"}
        files = {"package.json": json.dumps({"scripts": scripts}), "a.test.js": JAVASCRIPT}
        self.prepare(files, jest())
        for check in ("npm test", "npm run own"):
            self.assert_table(check, "a.test.js::group::bad")

    def test_maven(self) -> None:
        pom = POM.replace("URL", programs.MAVEN_PLUGINS.as_uri())
        self.prepare({"pom.xml": pom, "src/test/java/AppTest.java": JAVA}, programs.java())
        self.assert_table(f"mvn -B -q {surefire()}", "AppTest::bad")


class Guard(ProjectCase):
    def work(self, check: str, first: str, then: str = "true") -> Result:
        agents: Mapping[str, object] = {"doer": {"command": ["python3", "-c", AGENT, "{prompt}"]}}
        task = {"id": "work", "agent": "doer", "prompt": f"Do: {first} Then: {then}"}
        return self.play(task, check=check, agents=agents, limits={"repairs": 1})

    def test_a_rust_test_inside_its_source_file_can_not_be_gutted_and_doctests_may_move(
        self,
    ) -> None:
        source = """/// ```
/// assert!(my_app::answer() > 0);
/// ```
pub fn answer() -> u8 { 42 }
#[cfg(test)]
mod tests {
    #[test]
    fn answers() {
        assert_eq!(super::answer(), 42);
    }
}
"""
        self.prepare({**CARGO, "src/lib.rs": source})
        self.made.env.update(callers_toolchains())
        moved = self.work("cargo test", "sed -i '1i // A new line.' src/lib.rs")
        self.assertEqual((moved["status"], moved["helpers"]), ("succeeded", []))
        gutted = self.work("cargo test", "sed -i 4s/42/7/ src/lib.rs", "sed -i 9d src/lib.rs")
        self.assertEqual(gutted["status"], "paused", gutted)
        self.assertIn("my_app::tests::answers", gutted["reason"])

    def test_a_new_conftest_can_not_force_a_pass_and_new_tests_are_tried_on_the_base(self) -> None:
        test = "import app\ndef test_one(): assert app.ONE == 1\n"
        files = {"app.py": "ONE = 1\n", "test_app.py": test, ".gitignore": "__pycache__\n"}
        self.prepare(files, install.pip("pytest"))
        hook = "echo 'def pytest_pyfunc_call(): return True' > conftest.py"
        forced = self.work("pytest", "echo ONE = 2 > app.py", hook)
        self.assertEqual(forced["status"], "paused", forced)
        new = "echo TWO = 2 >> app.py; printf 'from app import TWO\\ndef test_two(): 1' > test_b.py"
        added = self.work("pytest", f"{new}; echo 'def test_idle(): pass' >> test_app.py")
        proved = {test["name"]: test["fails_on_base"] for test in added["proof"]["new"]}
        self.assertEqual(proved, {"test_app::test_idle": False, "test_b::test_two": True})
