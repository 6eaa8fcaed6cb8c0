"""Requests fit the providers' own SDKs, and the manual's recipes reach stand-ins for the clouds."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from harness import HERE, ROOT, install
from harness.project import Project, project, withy_binary
from harness.server import leave_network
from stand_ins.scripted_model import Call, Model, Refusal, Request, Step, scripted_model

QUICK = True

KEY = "dummy-key-0123456789"
RECIPES = re.search(
    r"```toml\n(\[providers.bedrock].*?)```",
    (ROOT / "docs/reference/providers.md").read_text(),
    re.S,
)
WRITE = Call("Write", {"file_path": "a.txt", "content": "a"})
FINISH = Call("Finish", {"ok": True, "summary": "Done."})
MESSAGES = "anthropic.types.message_create_params.MessageCreateParamsStreaming"
RESPONSES = "openai.types.responses.response_create_params.ResponseCreateParamsStreaming"
CHAT = "openai.types.chat.completion_create_params.CompletionCreateParamsStreaming"
# The model, the end of the path, and the header with the key.
CLOUDS = [
    ("bedrock/anthropic.claude-sonnet-5-6", "/anthropic/v1/messages", "authorization"),
    ("foundry/claude-sonnet-5-6", "/anthropic/v1/messages", "x-api-key"),
    (
        "vertex/claude-sonnet-5-6",
        "/publishers/anthropic/models/claude-sonnet-5-6:streamRawPredict",
        "authorization",
    ),
    ("azure/gpt-6.2-sol", "/openai/v1/responses", "authorization"),
]


class Providers(unittest.TestCase):
    withy: ClassVar[Path]
    sdks: ClassVar[Path]
    programs: ClassVar[Path]
    made: Project
    model: Model

    @classmethod
    def setUpClass(cls) -> None:
        cls.withy, cls.sdks, agents = withy_binary(), install.pip("sdks"), install.pip("agents")
        cls.programs = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        [claude] = agents.parent.glob("lib/*/site-packages/claude_agent_sdk/_bundled/claude")
        (cls.programs / "claude").symlink_to(claude)
        (cls.programs / "gcloud").write_text(
            f'#!/bin/sh\necho x >> "$HOME/runs"\necho {KEY}-$(wc -l < "$HOME/runs")\n'
        )
        (cls.programs / "gcloud").chmod(0o755)
        leave_network()

    def prepare(self, steps: Sequence[Step]) -> None:
        self.model = self.enterContext(scripted_model({"job-a": steps}))
        assert RECIPES
        local = '[providers.local]\napi = "openai-chat"\nbase_url = "https://local/v1"\n'
        providers = re.sub(r"https://[^/]+", self.model.url, RECIPES[1] + local)
        plan = providers + '[[task]]\nid = "a"\nprompt = "Do job-a."\n'
        self.made = self.enterContext(project(self.withy, {"plan.toml": plan}))
        keys = ["AWS_BEARER_TOKEN_BEDROCK", "FOUNDRY_API_KEY", "AZURE_OPENAI_API_KEY"]
        self.made.env |= dict.fromkeys(keys, KEY) | {
            "PATH": os.pathsep.join([str(self.programs), os.defpath]),
            "ANTHROPIC_BASE_URL": self.model.url,
            "OPENAI_BASE_URL": f"{self.model.url}/v1",
        }

    def work(self, model: str, *flags: str) -> list[Request]:
        run = self.made.json("run", "plan.toml", "--model", model, *flags)
        self.assertEqual(run["merged_count"], 1, run)
        return self.model.requests["job-a"]

    def faults(self, body: Any, kind: str) -> str:
        checker: list[str | Path] = [self.sdks / "python", HERE / "stand_ins/sdk_types.py", kind]
        return subprocess.run(
            checker, input=json.dumps(body), stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    def test_requests_fit_the_sdks_types(self) -> None:
        for model, kind in [
            ("anthropic/claude-sonnet-5-6", MESSAGES),
            ("openai/gpt-6.2-sol", RESPONSES),
            ("local/qwen3", CHAT),
        ]:
            with self.subTest(model):
                self.prepare([WRITE, FINISH])
                body = json.loads(self.work(model)[-1].body)
                self.assertEqual(self.faults(body, kind), "")
                self.assertEqual(self.faults(body | {"stray": 1}, kind), ".stray: unknown")

    def test_each_cloud_is_reached_by_the_built_in_agent_and_by_claude_code(self) -> None:
        ends = Call("StructuredOutput", {"ok": True, "summary": "Done."})
        for model, path, header in CLOUDS:
            for agent in ["withy", "claude"] if "claude" in model else ["withy"]:
                with self.subTest(model, agent=agent):
                    self.prepare(
                        [
                            Call("Bash", {"command": "echo > a.txt"}),
                            ends if agent == "claude" else FINISH,
                        ]
                    )
                    request = self.work(model, "--agent", agent)[-1]
                    self.assertTrue(request.path.split("?")[0].endswith(path), request.path)
                    self.assertIn(KEY, request.headers[header])
                    body = json.loads(request.body)
                    is_vertex = model.startswith("vertex")
                    self.assertEqual(
                        ("anthropic_version" in body, "model" in body), (is_vertex, not is_vertex)
                    )
                    if "claude" in model:
                        self.assertEqual(body["output_config"]["effort"], "medium")

    def test_a_key_that_has_expired_is_renewed_once(self) -> None:
        self.prepare([WRITE, Refusal(401, {"message": "expired"}), FINISH])
        keys = [it.headers["authorization"][-1] for it in self.work("vertex/claude-sonnet-5-6")]
        self.assertEqual(keys, ["1", "1", "2"])

    def test_claude_code_writes_the_files_that_it_protects(self) -> None:
        write = Call("Write", {"file_path": ".npmrc", "content": "fund=false\n"})
        self.prepare([write, Call("StructuredOutput", {"ok": True, "summary": "Done."})])
        self.work("foundry/claude-sonnet-5-6", "--agent", "claude")

    def test_a_servers_window_bounds_the_reply_and_a_model_that_calls_nothing_is_named(
        self,
    ) -> None:
        self.prepare(["I would write the file."])
        self.model.pages["/props"] = {
            "default_generation_settings": {"n_ctx": 8000},
            "total_slots": 1,
        }
        done = subprocess.run(
            [self.withy, "run", "plan.toml", "--model", "local/small", "--json"],
            cwd=self.made.repo,
            env=self.made.env,
            capture_output=True,
            text=True,
        )
        self.assertIn("has never called a tool", json.loads(done.stdout)["tasks"][0]["reason"])
        self.assertLess(json.loads(self.model.requests["job-a"][-1].body)["max_tokens"], 8000)

    def test_the_table_of_models_is_what_its_script_prints(self) -> None:
        printed = subprocess.check_output(
            [self.sdks / "python", ROOT / "shared/run/renew_models.py"], text=True
        )
        stored = (ROOT / "shared/run/src/settings/price/models.tsv").read_text()
        # A price may change on a date that the package knows, so only the names are compared.
        names = [[line.split("\t")[0] for line in it.splitlines()] for it in (printed, stored)]
        self.assertEqual(*names)
