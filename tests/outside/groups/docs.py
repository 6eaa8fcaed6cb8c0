"""The manual's generated lists are current, its links resolve, and withy accepts its examples."""

import json
import os
import re
import subprocess
import sys
import tomllib
import unittest
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

from harness import ROOT, manual
from harness.case import ProjectCase
from harness.manual import Command
from harness.project import withy_binary, write
from harness.server import leave_network, wait_for

QUICK = True

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
DEMO = ROOT / "examples/demo"
PLACEHOLDERS = {"TASK": "backend", "N": "2", "USD": "5", "URL": "http://127.0.0.1:1"}

# The first pattern that matches the start of a command's arguments says what it needs in order to
# be run. A command that matches none is only parsed.
SCENES = {
    # A server, a forge, a real model, an outside agent, the shell, or the reader's own files.
    r".*(--(server|pr|agent|login|schedule)\b|--model (?!script/)|://|\$| -$)": None,
    r"(approve|deny) ID": "request",
    r"answer ID": "question",
    r".*\b(ID|FILE)\b": None,
    r"(cancel|kill|pause|steer|rules add)\b": "live",
    r"(demo|doctor|loop|plan|replay|run)\b": "start",
    r"(agents|apply|attach|audit|completions|diff|dismiss|fetch|gc|inbox|logs)\b": "finished",
    r"(memory|report|resume|rules|runs|schema|stats|status|trace)\b": "finished",
    r"retry\b": "failed",
    r"init\b": "unconfigured",
}


def setUpModule() -> None:
    withy_binary()
    leave_network()


def examples(language: str) -> Iterator[tuple[str, str]]:
    for page in PAGES:
        for line, text in manual.blocks(page, language):
            yield f"{page.relative_to(ROOT)}:{line}", text


def commands() -> dict[Command, str]:
    """Each distinct command of the manual, with a place where it stands."""
    return {it: place for place, script in examples("sh") for it in manual.commands(script)}


def scene_of(command: Command) -> str | None:
    line = " ".join(command.arguments)
    scenes = (scene for pattern, scene in SCENES.items() if re.match(pattern, line))
    return None if command.is_wrapped else next(scenes, None)


def broken_links(page: Path) -> Iterator[str]:
    for link in manual.links(page):
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists():
            yield f"{link}: no such file"
        elif anchor and target.suffix == ".md" and anchor not in manual.anchors(target):
            yield f"{link}: no such heading"


def parse_error(command: Command) -> str:
    """Has withy check the arguments in full, and stop before it acts on them.

    `--help` would skip the checks for missing and conflicting arguments. clap reads the top level's
    environment only after those, so an undecodable WITHY_SERVER stops just the valid commands.
    `--server` keeps the subcommand from reading that variable first.
    """
    words = [PLACEHOLDERS.get(word, word) for word in command.arguments]
    if not any(word.startswith("--server") for word in words):
        words.insert(words.index("--") if "--" in words else len(words), "--server=")
    with TemporaryDirectory() as home:
        done = subprocess.run(
            [withy_binary(), *words],
            cwd=home,
            env={"HOME": home, "WITHY_SERVER": os.fsdecode(b"\xff")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )
    is_help = done.returncode == 0 and not {"-h", "--help", "-V", "--version"}.isdisjoint(words)
    return "" if is_help or "invalid UTF-8" in done.stderr else done.stderr or "withy ran it"


class ManualCase(ProjectCase):
    def assert_no_faults(self, faults: list[str]) -> None:
        if faults:
            self.fail("\n" + "\n".join(faults))


class Pages(ManualCase):
    def test_the_generated_lists_are_current(self) -> None:
        done = subprocess.run(
            [sys.executable, ROOT / "docs/generate", "--check"],
            env={**os.environ, "WITHY": str(withy_binary())},
            capture_output=True,
            text=True,
            timeout=60,
        )
        self.assertEqual(done.returncode, 0, f"run docs/generate\n{done.stdout}{done.stderr}")

    def test_every_relative_link_resolves(self) -> None:
        self.assert_no_faults(
            [f"{page.relative_to(ROOT)}: {it}" for page in PAGES for it in broken_links(page)]
        )

    def test_every_command_parses(self) -> None:
        errors = ((place, it, parse_error(it)) for it, place in commands().items())
        self.assert_no_faults([f"{place}: {it}\n{error}" for place, it, error in errors if error])


class Commands(ManualCase):
    """Runs commands in the demo's app, whose script gives the same replies for any goal."""

    def setUp(self) -> None:
        files = {
            str(it.relative_to(DEMO)): it.read_text() for it in DEMO.rglob("*") if it.is_file()
        }
        replies = re.sub(r"(?m)^delay *=.*$", "", files[".withy/replies.toml"])
        makefile = "test:\n\tsh tests/run.sh\nlint:\n\tgrep -rq --include=*.sh notes.csv .\n"
        added = {"replies.toml": replies, "Makefile": makefile, "ticket.md": "Export the notes.\n"}
        self.prepare({**files, **added})
        self.made.env["PATH"] = os.defpath
        model = f"script/{self.made.repo}/replies.toml"
        write(self.made.home, {".config/withy/config.toml": f'model = "{model}"\n'})
        self.made.call(self.made.withy, "plan", "export the notes", "--trust", "-o", "plan.toml")
        self.made.commit("Add a plan")
        self.base = self.made.git("rev-parse", "HEAD").strip()
        self.made.git("update-ref", "refs/remotes/origin/main", self.base)
        self.addCleanup(self.made.attempt, self.made.withy, "kill", "--all")

    def test_commands_work_on_a_finished_run(self) -> None:
        run = self.made.json("run", "plan.toml")["run"]
        self.assert_all_run("finished", lambda: run)

    def test_commands_start_runs(self) -> None:
        run = self.made.json("run", "export the notes", "--yes")["run"]
        self.assert_all_run("start", lambda: run)

    def test_commands_answer_a_request(self) -> None:
        call = 'calls = [{ tool = "Bash", command = "git push" }]'
        self.assert_all_run("request", lambda: self.waiting_run(call))

    def test_commands_answer_a_question(self) -> None:
        call = 'calls = [{ tool = "AskUser", question = "Which separator?" }]'
        self.assert_all_run("question", lambda: self.waiting_run(call))

    def test_commands_control_a_live_run(self) -> None:
        self.assert_all_run("live", lambda: self.scripted_run(['delay = "50s"'], "--detach"))

    def test_commands_retry_a_failed_task(self) -> None:
        reply = 'calls = [{{ tool = "Finish", ok = {}, summary = "Tried." }}]'
        replies = [reply.format("false"), reply.format("true")]
        self.assert_all_run("failed", lambda: self.scripted_run(replies))

    def test_commands_set_up_a_project(self) -> None:
        self.made.git("rm", ".withy/config.toml")
        self.made.commit("Remove the config")
        self.base = self.made.git("rev-parse", "HEAD").strip()
        self.assert_all_run("unconfigured", lambda: "")

    def scripted_run(self, replies: list[str], *flags: str) -> str:
        """Runs one task, `backend`, and returns the run's id."""
        plan = 'model = "script/replies.toml"\n[[task]]\nid = "backend"\nprompt = "Work."\n'
        script = "".join(f"[[backend]]\n{reply}\n" for reply in replies)
        write(self.made.home, {"plan.toml": plan, "replies.toml": script})
        done = self.made.attempt(self.made.withy, "run", "../plan.toml", "--json", *flags)
        self.assertTrue(done.stdout, done.stderr)
        return str(json.loads(done.stdout)["run"])

    def waiting_run(self, reply: str) -> str:
        run = self.scripted_run([reply], "--detach", "--wait-for-approvals")
        self.assertTrue(wait_for(lambda: bool(self.request_of(run)), 30), "no request was made")
        return run

    def request_of(self, run: str) -> str:
        requests = (it for it in self.made.json("inbox") if it["kind"] == "request")
        return next((it["id"] for it in requests if it["run"] == run), "")

    def assert_all_run(self, scene: str, prepare_run: Callable[[], str]) -> None:
        chosen = {it: place for it, place in commands().items() if scene_of(it) == scene}
        self.assertTrue(chosen, f"the manual has no command for the scene `{scene}`")
        faults = []
        for command, place in chosen.items():
            self.made.git("reset", "--hard", self.base)
            self.made.git("clean", "-fd")
            run = prepare_run()
            values = {**PLACEHOLDERS, "RUN": run, "ID": self.request_of(run)}
            words = [values.get(word, word) for word in command.arguments]
            if words[0] == "plan":
                (self.made.repo / "plan.toml").unlink()  # `plan` never overwrites a file.
            if "--continue" in words:
                # The demo's script can't add its feature twice, so the run is only validated.
                words = [run if it == "last" else it for it in [*words, "--dry-run"]]
            done = self.made.attempt(self.made.withy, *words)
            # Without a terminal, a goal's plan waits to be accepted.
            waits = words[0] in {"run", "loop"} and "--yes" not in words and done.returncode == 3
            if done.returncode != 0 and not waits:
                said = (done.stderr + done.stdout)[-1500:]
                faults.append(f"{place}: {command} exited with {done.returncode}\n{said}")
        self.assert_no_faults(faults)


class Examples(ManualCase):
    def setUp(self) -> None:
        self.prepare({"calls.json": '[{"tool": "WebFetch", "input": {}, "output": "A page."}]'})
        self.made.env["PATH"] = f"{self.made.home}/bin:{os.defpath}"

    def test_withy_accepts_every_toml_example(self) -> None:
        errors = ((place, self.refusal(text)) for place, text in examples("toml"))
        self.assert_no_faults([f"{place}: {error}" for place, error in errors if error])

    def test_a_wrong_example_is_refused(self) -> None:
        for text in [
            "chek = 'make'",
            "[limits]\nrepairs = 21",
            "[[task]]\nid = 'a'",
            "[[loop]]\nname = 'a'\ngoal = 'Do it.'\ncron = 'nightly'",
            "[[news]]\ntext = 'Done.'\ncals = []",
        ]:
            self.assertTrue(self.refusal(text), text)

    def refusal(self, text: str) -> str:
        """Validates a plan, a config or a model's script with a dry run."""
        try:
            keys = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            return str(error)
        config = self.made.home / ".config/withy/config.toml"
        for old in (config, self.made.repo / ".withy/config.toml"):
            old.unlink(missing_ok=True)
        files = {"plan.toml": "[[task]]\nid = 'work'\nrun = 'true'\n", "replies.toml": ""}
        if tasks := scripted_tasks(keys):
            plan = "".join(f"[[task]]\nid = '{it}'\nprompt = 'Work.'\n" for it in tasks)
            files = {"plan.toml": f"model = 'script/replies.toml'\n{plan}", "replies.toml": text}
        elif "task" in keys:
            files["plan.toml"] = text
        elif any("repository" in entry for entry in keys.get("loop", [])):
            files[str(config)] = text
        else:
            files[".withy/config.toml"] = text
        write(self.made.repo, {**files, ".withy/calls.json": self.made.git("show", ":calls.json")})
        # A dry run looks for keys and outside agents, and uses neither.
        agents = keys.get("agents", {}).values()
        programs = [words[0] for it in agents if (words := it.get("command") or it.get("acp"))]
        for program in {"claude", "codex", *filter(lambda it: "/" not in it, programs)} - {"env"}:
            write(self.made.home / "bin", {program: "#!/bin/sh\nexit 1\n"})
            (self.made.home / "bin" / program).chmod(0o755)
        variables = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", *re.findall(r"[A-Z]+_[A-Z_]+", text)]
        done = self.made.attempt(
            *(self.made.withy, "run", "plan.toml", "--dry-run", "--trust"),
            env={it: "dummy-key" for it in variables if it.endswith(("KEY", "TOKEN"))},
        )
        return done.stderr if done.returncode else ""


def scripted_tasks(keys: dict[str, Any]) -> list[str]:
    """The tasks that a model's script has replies for. Other files have none."""
    return [
        name
        for name, value in keys.items()
        if isinstance(value, list)
        and any(isinstance(reply, dict) and {"text", "calls"} & set(reply) for reply in value)
    ]


class Checkers(unittest.TestCase):
    """A checker that finds nothing would pass every page."""

    def test_wrong_arguments_are_found(self) -> None:
        for line in [
            "withy rnu",
            "withy run goal --bogus",
            "withy run goal --best-of 9",
            "withy run goal --pr --detach",
            "withy logs last",
            "withy token create",
        ]:
            [command] = manual.commands(line)
            self.assertIn("error:", parse_error(command), line)

    def test_commands_are_found_wherever_they_stand(self) -> None:
        script = """
            A=1 withy run "a # b" \\
                --yes > out 2>&1 && withy diff | less    # withy's own: withy no
            kubectl -n withy exec pod -- withy token list
            cat <<EOF
            withy no
            EOF
        """
        found = [str(it) for it in manual.commands(script)]
        self.assertEqual(found, ["withy run 'a # b' --yes", "withy diff", "withy token list"])

    def test_broken_links_are_found(self) -> None:
        page = Path(self.enterContext(TemporaryDirectory()), "page.md")
        page.write_text("# `[a.b]` c\n[1](#ab-c) [2](page.md#gone) [`3`](gone.md) `[4](code)`\n")
        broken = ["page.md#gone: no such heading", "gone.md: no such file"]
        self.assertEqual(list(broken_links(page)), broken)
