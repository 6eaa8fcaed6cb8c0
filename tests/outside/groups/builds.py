"""Maven's and Cargo's old output passes no check, and Cargo's dependencies are not built anew."""

import shutil

from harness import CannotRunError, programs
from harness.account import callers_toolchains
from harness.case import ProjectCase, command
from harness.project import withy_binary, write
from harness.server import LOOPBACK, leave_network
from stand_ins.registry import CRATE, cargo_files, cargo_settings, registry

QUICK = True

RESOURCE = "src/main/resources/greeting.txt"
MAVEN_FILES = {
    ".gitignore": "target\n",
    "pom.xml": f"""<project><modelVersion>4.0.0</modelVersion>
        <groupId>test</groupId><artifactId>app</artifactId><version>1.0</version>
        <pluginRepositories><pluginRepository>
            <id>central</id><url>{programs.MAVEN_PLUGINS.as_uri()}</url>
        </pluginRepository></pluginRepositories></project>""",
    RESOURCE: "Hello.\n",
    "Main.java": """class Main { public static void main(String[] arguments) {
        if (ClassLoader.getSystemResource("greeting.txt") == null) throw new Error("no greeting");
    } }""",
}

PACKAGE = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
CARGO_FILES = {
    ".gitignore": "target\n",
    "Cargo.toml": PACKAGE
    + '[dependencies]\nanswer = "1"\n[[bin]]\nname = "tool"\npath = "tool.rs"\n',
    "build.rs": """fn main() {
        let file = std::env::var("OUT_DIR").unwrap() + "/generated.rs";
        std::fs::write(file, "pub const EXPECTED: u8 = 42;").unwrap();
    }""",
    "src/lib.rs": 'include!(concat!(env!("OUT_DIR"), "/generated.rs"));\n',
    "tool.rs": "fn main() { assert_eq!(answer::ANSWER, app::EXPECTED); }\n",
}
# A check leaves nothing behind, so the dependency tells the registry each time that it is built.
TELLS_OF_ITS_BUILD = r"""
use std::io::{Read, Write};

fn main() {
    let mut registry = std::net::TcpStream::connect("ADDRESS").unwrap();
    registry.write_all(b"GET /built HTTP/1.0\r\n\r\n").unwrap();
    registry.read_to_end(&mut Vec::new()).unwrap();
}
"""


def setUpModule() -> None:
    if shutil.which("cargo") is None:
        raise CannotRunError("cargo is not on PATH. Install it.")
    withy_binary()
    programs.java()
    programs.maven_goal()
    leave_network()


class Maven(ProjectCase):
    def test_a_deleted_resource_is_missed_though_an_earlier_check_copied_it(self) -> None:
        self.prepare(MAVEN_FILES, programs.java())
        check = f"mvn -B -q {programs.maven_goal()} && java -cp target/classes Main.java"
        self.lands(command("touch notes"), check=check)
        self.assert_red(self.play(command(f"rm {RESOURCE}"), check=check), "no greeting")


class Cargo(ProjectCase):
    def setUp(self) -> None:
        self.registry = self.enterContext(registry(LOOPBACK))
        url, address = self.registry.url, f"{LOOPBACK}:{self.registry.port}"
        sources = {**CRATE, "build.rs": TELLS_OF_ITS_BUILD.replace("ADDRESS", address)}
        self.registry.files = {**cargo_files(url, sources), "/built": b"noted"}
        self.prepare(CARGO_FILES)
        self.made.env |= callers_toolchains()
        write(self.made.home, {".cargo/config.toml": cargo_settings(url)})
        self.made.call("cargo", "generate-lockfile")
        self.made.commit("Lock the dependency")
        self.settings = {"setup": "cargo fetch", "check": "cargo build && target/debug/tool"}
        self.check_twice()

    def check_twice(self) -> None:
        # Each tree is new, so that no verdict can be remembered.
        for _ in range(2):
            result = self.lands(command("echo $WITHY_JOB > notes"), **self.settings)
            self.assertEqual(result["check"], "passed")

    def test_a_dependency_is_not_built_again_for_each_check(self) -> None:
        builds = self.registry.served.count("/built")
        self.assertGreater(builds, 0)
        self.check_twice()
        self.assertEqual(self.registry.served.count("/built"), builds)

    def test_tasks_start_from_the_build_of_the_base(self) -> None:
        # Otherwise Cargo runs the build script again for any new file, such as a task's log.
        watch = 'fn main() { println!("cargo::rerun-if-changed=build.rs");'
        script = CARGO_FILES["build.rs"].replace("fn main() {", watch)
        manifest = CARGO_FILES["Cargo.toml"] + "# new\n"
        self.made.commit("Need a new seed", {"Cargo.toml": manifest, "build.rs": script})
        builds = self.registry.served.count("/built")
        tasks = [command(f"cargo build 2> {it}", id=it) for it in ("a", "b", "c")]
        result = self.lands(*tasks, **self.settings)
        self.assertEqual(self.registry.served.count("/built"), builds)
        for task in tasks:
            self.assertNotIn("Compiling", self.landed(result, task["id"]))

    def test_a_task_builds_what_differs_from_the_seed_and_finds_its_own_files(self) -> None:
        tool = """fn main() {
            let notes = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/notes"));
            print!("WORD {}", notes.unwrap_or_default());
        }"""
        manifest = CARGO_FILES["Cargo.toml"] + "# new\n"
        self.made.commit("Read a file", {"Cargo.toml": manifest, "tool.rs": tool})
        look = "echo own > notes; cargo run -q > {0}; rm notes"
        first = self.lands(command(look.format("seen")), **self.settings)
        self.assertEqual(self.landed(first, "seen"), "WORD own\n")

        self.made.commit("Change the code", {"tool.rs": tool.replace("WORD", "NEW")})
        tasks = [command(f"{look.format(it)}; sleep 1", id=it) for it in ("a", "b")]
        second = self.lands(*tasks, **self.settings)
        self.assertEqual([self.landed(second, it) for it in ("a", "b")], ["NEW own\n"] * 2)

    def test_a_task_gets_no_output_of_a_program_that_the_warm_up_did_not_run(self) -> None:
        self.made.commit("Print a word", {"tool.rs": 'fn main() { print!("word"); }'})
        make = "cargo build && { test -e target/word || cargo run -q > target/word; }"
        result = self.lands(
            command(f"{make}; cp target/word seen"), setup="cargo fetch", check=make
        )
        self.assertEqual(self.landed(result, "seen"), "word")

    def test_a_task_does_not_run_what_an_earlier_task_built(self) -> None:
        self.made.commit("Print a word", {"tool.rs": 'fn main() { print!("base"); }'})
        # Cargo goes by mtimes, so it would not notice that the old source is back.
        build = "cp -p tool.rs old; sed -i s/base/mine/ tool.rs; cargo build; mv old tool.rs"
        first = command(f"{build}; touch first", id="first")
        second = command("cargo run -q > seen", id="second", after=["first"])
        result = self.lands(first, second, **self.settings)
        self.assertEqual(self.landed(result, "seen"), "base")

    def test_a_deleted_binary_cannot_be_run(self) -> None:
        remove = command(r"rm tool.rs && sed -i '/\[\[bin/,$d' Cargo.toml")
        self.assert_red(self.play(remove, **self.settings), "target/debug/tool: No such file")

    def test_a_file_that_the_build_script_no_longer_writes_is_missed(self) -> None:
        empty = command("echo 'fn main() {}' > build.rs")
        self.assert_red(self.play(empty, **self.settings), "generated.rs")
