"""The scripts, benchmarks and workflows pass their linters, and the crates pass cargo-deny."""

import os
import subprocess
import unittest
from pathlib import Path

from harness import HERE, ROOT, install

QUICK = True
CI_SCRIPT = ROOT / ".ci/run"
BENCHES = ROOT / "benches"
JOB = ROOT / "examples/github-actions"
PROBES = ROOT / "shared/proof/probes"


class Lint(unittest.TestCase):
    def test_ruff_finds_nothing(self) -> None:
        self.assert_passes(install.pip("lint") / "ruff", "check", "--no-cache", HERE, BENCHES)

    def test_code_is_formatted(self) -> None:
        ruff = install.pip("lint") / "ruff"
        self.assert_passes(ruff, "format", "--check", "--no-cache", HERE, BENCHES)

    def test_types_check_strictly(self) -> None:
        programs = install.pip("lint")
        for folder in (HERE, BENCHES):
            cache = programs.parent / "mypy-cache"
            self.assert_passes(programs / "mypy", "--cache-dir", cache, folder=folder)

    def test_the_probes_that_run_inside_a_check_pass_their_linters(self) -> None:
        python, probe = install.pip("lint"), PROBES / "sitecustomize.py"
        # It runs in whatever Python the project has, and must start quickly.
        rules = ["--config", str(HERE / "pyproject.toml"), "--target-version", "py38", "--no-cache"]
        self.assert_passes(python / "ruff", "check", *rules, "--ignore", "PTH", probe)
        self.assert_passes(python / "ruff", "format", "--check", *rules, probe)
        self.assert_passes(python / "mypy", "--cache-dir", python.parent / "mypy-cache", probe)
        shellcheck = install.conda("shellcheck", "shellcheck=0.11.0") / "shellcheck"
        self.assert_passes(shellcheck, PROBES / "shim.sh")
        programs = install.conda("javascript", "biome=2.4.10", "typescript=5.9.3")
        self.assert_passes(
            programs / "biome", "lint", "--error-on-warnings", PROBES / "reporter.cjs"
        )

    def test_the_script_that_renews_the_table_of_models_passes_its_linters(self) -> None:
        python, script = install.pip("lint"), ROOT / "shared/run/renew_models.py"
        rules = ["--config", str(HERE / "pyproject.toml"), "--no-cache"]
        self.assert_passes(python / "ruff", "check", *rules, script)
        self.assert_passes(python / "ruff", "format", "--check", *rules, script)
        cache = python.parent / "mypy-cache"
        self.assert_passes(
            python / "mypy", "--cache-dir", cache, "--ignore-missing-imports", script
        )

    def test_the_script_that_generates_the_reference_passes_its_linters(self) -> None:
        python, script = install.pip("lint"), ROOT / "docs/generate"
        rules = ["--config", str(HERE / "pyproject.toml"), "--no-cache"]
        self.assert_passes(python / "ruff", "check", *rules, script)
        self.assert_passes(python / "ruff", "format", "--check", *rules, script)
        self.assert_passes(python / "mypy", "--cache-dir", python.parent / "mypy-cache", script)

    if CI_SCRIPT.exists():

        def test_shellcheck_finds_nothing_in_the_ci_script(self) -> None:
            programs = install.conda("shellcheck", "shellcheck=0.11.0")
            self.assert_passes(programs / "shellcheck", CI_SCRIPT)

    def test_the_workflows_and_their_scripts_pass_their_linters(self) -> None:
        programs = install.conda("actionlint", "actionlint=1.7", "shellcheck=0.11.0")
        shellcheck = programs / "shellcheck"
        workflows = [JOB / "withy.yml", *(ROOT / ".github/workflows").iterdir()]
        self.assert_passes(programs / "actionlint", "-shellcheck", shellcheck, *workflows)
        self.assert_passes(shellcheck, ROOT / "deploy/archive")

    def test_the_dashboards_scripts_pass_their_linter_and_their_type_checker(self) -> None:
        programs = install.conda("javascript", "biome=2.4.10", "typescript=5.9.3")
        scripts = list((ROOT / "services/dashboard/assets").glob("*.js"))
        path = f"PATH={programs}:{os.defpath}"
        self.assert_passes(programs / "biome", "lint", "--error-on-warnings", *scripts)
        flags = ["--noEmit", "--allowJs", "--checkJs", "--strict", "--target", "es2022"]
        flags += ["--moduleDetection", "force"]
        self.assert_passes("env", path, f"CONDA_PREFIX={programs.parent}", "tsc", *flags, *scripts)

    def test_every_crate_has_an_allowed_licence_and_source(self) -> None:
        deny = install.conda("cargo-deny", "cargo-deny=0.19.0") / "cargo-deny"
        workspace = ("--locked", "--manifest-path", str(ROOT / "Cargo.toml"))
        self.assert_passes(deny, *workspace, "check", "licenses", "bans", "sources")

    def assert_passes(self, *command: str | Path, folder: Path = HERE) -> None:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
        self.assertEqual(done.returncode, 0, f"\n{done.stdout}{done.stderr}")
