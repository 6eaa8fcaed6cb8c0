"""The real Claude Code, Codex and mini-swe-agent, and an ACP agent, work for withy."""

import json
import os
import tempfile
import unittest
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from harness import install
from harness.project import Project, project, withy_binary
from harness.server import leave_network
from stand_ins import scripted_model as scripted
from stand_ins.scripted_model import Call, Model, Refusal, Step

QUICK = True

KEY = "dummy-key-0123456789"
LAST_REVIEW = "Agents have worked on the goal"
TOKEN = "dummy-subscription-0123456789"
TOKENS_PER_CALL = scripted.INPUT_TOKENS + scripted.OUTPUT_TOKENS

MANUAL = (Path(__file__).parents[3] / "docs/reference/outside-agents.md").read_text()
AGENTS = (
    MANUAL[MANUAL.index("[agents.mini]") : MANUAL.index("[[task]]")]
    + '[agents.speaker]\nacp = ["python", "acp_agent.py"]\n'
)
GUARDED = """
check = "! test -e bad.txt"
permissions.deny = ["Bash(touch forbidden*)", "Edit(/locked.txt)"]
"""


def task(agent: str, more: str = "") -> str:
    return f'[[task]]\nid = "{agent}"\nagent = "{agent}"\nprompt = "Do job-{agent}."\n{more}\n'


def bash(command: str) -> Call:
    return Call("Bash", {"command": command})


def shell(command: str) -> Call:
    return Call("bash", {"command": command})


def execute(command: str) -> Call:
    return Call("exec_command", {"cmd": command})


def patch(*files: str) -> Call:
    added = "".join(f"*** Add File: {file}\n+text\n" for file in files)
    return Call("apply_patch", f"*** Begin Patch\n{added}*** End Patch\n")


def claude_ends(summary: str, **more: Any) -> Call:
    return Call("StructuredOutput", {"ok": True, "summary": summary, **more})


def codex_ends(summary: str, **more: Any) -> str:
    return json.dumps({"ok": True, "summary": summary, **more})


class Agents(unittest.TestCase):
    withy: ClassVar[Path]
    path: ClassVar[str]
    maxDiff = None
    made: Project
    model: Model

    @classmethod
    def setUpClass(cls) -> None:
        cls.withy, programs = withy_binary(), install.pip("agents")
        links = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        for inside in ["claude_agent_sdk/_bundled/claude", "codex_cli_bin/bin/codex"]:
            [program] = programs.parent.glob(f"lib/*/site-packages/{inside}")
            (links / program.name).symlink_to(program)
        cls.path = os.pathsep.join([str(links), str(programs), os.defpath])
        leave_network()

    def prepare(self, plan: str, scripts: Mapping[str, Sequence[Step]]) -> None:
        files = {
            "plan.toml": plan + AGENTS,
            "AGENTS.md": "Indent with seven spaces.",
            "acp_agent.py": Path(scripted.__file__).with_name("acp_agent.py").read_text(),
        }
        self.model = self.enterContext(scripted.scripted_model(scripts))
        self.made = self.enterContext(project(self.withy, files))
        self.made.env |= {
            "PATH": self.path,
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.model.url}/v1",
            "OPENAI_API_KEY": KEY,
        }

    def landed(self, run: Any) -> list[str]:
        return self.made.git("diff", "--name-only", "main", run["branch"]).split()

    def decisions(self) -> list[tuple[str, str]]:
        return [
            (call["tool"], call["decision"]) for call in self.made.json("audit", "last")["entries"]
        ]

    def assert_metered(self, run: Any) -> None:
        calls = sum(len(requests) for requests in self.model.requests.values())
        usage = run["usage"]
        self.assertEqual(usage["input_tokens"] + usage["output_tokens"], calls * TOKENS_PER_CALL)

    def assert_repaired_in_one_conversation(self, run: Any, agent: str) -> None:
        self.assertEqual(run["tasks"][0]["summary"], "Mended.")
        self.assertEqual(self.landed(run), ["good.txt"])
        self.assertIn("touch bad.txt", self.model.requests[f"job-{agent}"][-1].body)
        self.assert_metered(run)

    def test_claude_code_keeps_to_the_rules_and_repairs_in_its_own_conversation(self) -> None:
        steps: list[Step] = [
            bash("touch forbidden.txt"),
            Call("Write", {"file_path": "locked.txt", "content": "text"}),
            Call("Write", {"file_path": "good.txt", "content": "text"}),
            bash("mkdir sub; cd sub"),
            bash("touch bad.txt; env"),
            claude_ends("Done."),
            bash("rm bad.txt"),
            claude_ends("Mended."),
        ]
        self.prepare(GUARDED + task("claude", 'role = "backend"'), {"job-claude": steps})
        self.assert_repaired_in_one_conversation(self.made.run_plan({}), "claude")
        self.assertEqual(
            self.decisions()[:4],
            [("Bash", "denied"), ("Write", "denied"), ("Write", "allowed"), ("Bash", "allowed")],
        )
        first, *_, last = self.model.requests["job-claude"]
        self.assertIn("Indent with seven spaces.", first.body)
        self.assertEqual(first.headers["x-api-key"], KEY)
        self.assertIn("TRACEPARENT=", last.body)
        self.assertNotIn(KEY, last.body)

    def test_codex_keeps_to_the_rules_and_repairs_in_its_own_conversation(self) -> None:
        steps: list[Step] = [
            execute("touch forbidden.txt"),
            patch("other.txt", "locked.txt"),
            patch("good.txt"),
            execute("touch bad.txt"),
            codex_ends("Done."),
            execute("rm bad.txt"),
            codex_ends("Mended."),
        ]
        self.prepare(GUARDED + task("codex"), {"job-codex": steps})
        self.assert_repaired_in_one_conversation(self.made.run_plan({}), "codex")
        denied = [tool for tool, decision in self.decisions() if decision == "denied"]
        self.assertEqual(denied, ["Bash", "Write"])
        first = self.model.requests["job-codex"][0]
        self.assertEqual(first.body.count("Indent with seven spaces."), 1)

    def test_an_acp_agent_keeps_to_the_rules_and_repairs_in_its_own_conversation(self) -> None:
        steps: list[Step] = [
            shell("touch forbidden.txt"),
            shell("touch bad.txt good.txt"),
            "Done.",
            shell("rm bad.txt"),
            "Mended.",
        ]
        self.prepare(GUARDED + task("speaker"), {"job-speaker": steps})
        self.assert_repaired_in_one_conversation(self.made.run_plan({}), "speaker")
        self.assertEqual(self.decisions()[:2], [("Bash", "denied"), ("Bash", "allowed")])

    def test_one_run_mixes_every_kind_with_the_built_in_agent(self) -> None:
        scripts: dict[str, list[Step]] = {
            "job-claude": [bash("touch claude"), claude_ends("Done.")],
            "job-codex": [execute("touch codex"), codex_ends("Done.")],
            "job-mini": [shell("touch mini"), shell("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")],
            "job-speaker": [shell("touch speaker"), "Done."],
            "job-withy": [bash("touch withy"), Call("Finish", {"ok": True, "summary": "Done."})],
        }
        agents = [name.removeprefix("job-") for name in scripts]
        own = {"mini": 'model = "openai/scripted"'}
        self.prepare("".join(task(agent, own.get(agent, "")) for agent in agents), scripts)
        run = self.made.run_plan({})
        self.assertEqual(self.landed(run), agents)
        self.assert_metered(run)
        # An agent that finishes after another is given that one's work, and another turn.
        calls = sum(map(len, self.model.requests.values()))
        self.assertEqual(
            self.made.call(self.withy, "trace", "last", "--json").count('"chat '), calls
        )

    def test_codex_plans_works_and_reviews(self) -> None:
        unset = dict.fromkeys(["agent", "after", "acceptance", "replaces"])
        planned = {"id": "a", "prompt": "Do job-a.", "writes": ["a.txt"], **unset}
        scripts: dict[str, list[Step]] = {
            LAST_REVIEW: [codex_ends("It is whole.", title="Add a file", description="Adds it.")],
            "may land as it is": [codex_ends("It is as asked.")],
            "You lead a team": [
                execute("cat AGENTS.md"),
                execute("touch mine.txt"),
                codex_ends("One task.", tasks=[{**planned, "after": ["nobody"]}]),
                codex_ends("One task.", tasks=[planned]),
            ],
            "job-a": [patch("a.txt"), codex_ends("Done.")],
        }
        self.prepare("", scripts)
        config = Path(self.made.env["HOME"], ".config/withy/config.toml")
        config.parent.mkdir(parents=True)
        config.write_text("review = true")
        run = self.made.json("run", "Add a file.", "--agent", "codex", "--yes")
        self.assertEqual(self.landed(run), ["a.txt"])
        self.assertEqual(self.decisions()[:2], [("Bash", "allowed"), ("Bash", "allowed")])
        self.assertEqual([len(it) for it in self.model.requests.values()], [1, 1, 4, 2])
        self.assertEqual(run["proof"]["review"]["title"], "Add a file")
        self.assert_metered(run)

    def test_claude_code_plans_on_a_subscription_and_pauses_at_its_limit(self) -> None:
        limit = {
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": "4102444800",
            "anthropic-ratelimit-unified-representative-claim": "five_hour",
            "x-should-retry": "false",
        }
        scripts: dict[str, list[Step]] = {
            LAST_REVIEW: [claude_ends("It is whole.")],
            "You lead a team": [claude_ends("One.", tasks=[{"id": "a", "prompt": "Do job-a."}])],
            "job-a": [
                bash("touch a.txt; env"),
                Refusal(429, {"type": "rate_limit_error", "message": "Error"}, limit),
                claude_ends("Done."),
            ],
        }
        self.prepare("", scripts)
        del self.made.env["ANTHROPIC_API_KEY"], self.made.env["OPENAI_API_KEY"]
        self.made.env["CLAUDE_CODE_OAUTH_TOKEN"] = TOKEN
        with self.assertRaisesRegex(AssertionError, "(?s)exited 3.*resets at 2100-01-01 00:00 UTC"):
            self.made.json("run", "Add a file.", "--agent", "claude", "--yes")
        self.assertEqual(self.landed(self.made.json("resume", "last")), ["a.txt"])
        last = self.model.requests["job-a"][-1]
        self.assertEqual(last.headers["authorization"], f"Bearer {TOKEN}")
        self.assertIn("touch a.txt", last.body)
        self.assertNotIn(TOKEN, last.body)

    def test_each_reports_its_own_spend_once_when_it_uses_its_own_sign_in(self) -> None:
        scripts: dict[str, list[Step]] = {
            "job-claude": [bash("touch c1"), claude_ends("."), bash("touch c2"), claude_ends(".")],
            "job-codex": [
                execute("touch x1"),
                codex_ends("."),
                execute("touch x2"),
                codex_ends("."),
            ],
        }
        self.prepare("", scripts)
        home, url = Path(self.made.env["HOME"]), self.model.url
        sign_in = {"accessToken": TOKEN, "expiresAt": 4102444800000, "scopes": ["user:inference"]}
        for file, content in {
            ".claude/.credentials.json": {"claudeAiOauth": sign_in},
            ".codex/auth.json": {"OPENAI_API_KEY": TOKEN},
        }.items():
            (home / file).parent.mkdir()
            (home / file).write_text(json.dumps(content))
        # The makers' hosts are out of reach, so each is pointed at the scripted model.
        provider = (
            f'{{name="m",base_url="{url}/v1",wire_api="responses",requires_openai_auth=true}}'
        )
        arguments = ["-c", 'model_provider="m"', "-c", f"model_providers.m={provider}"]
        (home / "login.toml").write_text(
            f'sandbox = {{ ports = [{url.rsplit(":")[-1]}], env = ["ANTHROPIC_BASE_URL"] }}\n'
            f"agents.codex.args = {json.dumps(arguments)}\n"
            + task("claude", 'check = "test -e c2"')
            + task("codex", 'check = "test -e x2"')
        )
        run = self.made.json("run", str(home / "login.toml"), "--login")
        self.assertEqual(self.landed(run), ["c1", "c2", "x1", "x2"])
        self.assert_metered(run)
        self.assertIn("self-reported", self.made.call(self.withy, "report", "last"))
        for requests in self.model.requests.values():
            self.assertEqual(requests[-1].headers["authorization"], f"Bearer {TOKEN}")
