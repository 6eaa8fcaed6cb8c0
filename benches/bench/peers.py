"""Codex CLI and mini-swe-agent, from their makers' packages, each given one task."""

import json
from dataclasses import dataclass
from pathlib import Path

from bench.mock import Mock
from bench.stage import Measured, Stage
from harness import install

CODEX_CONFIG = """
model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.mock]
name = "mock"
base_url = {url}
env_key = "KEY"
wire_api = "responses"
"""
MINI_ENV = {
    "MSWEA_CONFIGURED": "true",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_API_KEY": "dummy",
}


@dataclass(frozen=True)
class Peers:
    programs: Path
    bubblewrap: Path

    @classmethod
    def install(cls) -> "Peers":
        return cls(install.pip("agents"), install.conda("bubblewrap", "bubblewrap"))

    def codex(self, stage: Stage, model: Mock, task: str) -> Measured:
        command, env = self.codex_command(stage, model)
        return stage.measure([*command, task], env)

    def codex_command(self, stage: Stage, model: Mock) -> tuple[list[str], dict[str, str]]:
        """What runs Codex on the task that is added to it, and the variables that it needs."""
        [program] = self.programs.parent.glob("lib/*/site-packages/codex_cli_bin/bin/codex")
        (stage.home / ".codex").mkdir(exist_ok=True)
        config = CODEX_CONFIG.format(url=json.dumps(f"{model.url}/v1"))
        (stage.home / ".codex/config.toml").write_text(config)
        env = {"KEY": "dummy", "PATH": f"{stage.env['PATH']}:{self.bubblewrap}"}
        return [str(program), "exec", "--json", "-s", "workspace-write"], env

    def mini(self, stage: Stage, model: Mock, task: str) -> Measured:
        flags = ["-m", "openai/mock", "-y", "--exit-immediately", "-o", f"{stage.home}/log.json"]
        env = {**MINI_ENV, "OPENAI_API_BASE": f"{model.url}/v1"}
        return stage.measure([self.programs / "mini", *flags, "-t", task], env)
