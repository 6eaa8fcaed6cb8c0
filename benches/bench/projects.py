"""Small projects with real dependencies, in which each of four agents has a module of its own."""

import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.stage import Stage, empty_stage
from bench.withy import names
from harness import install, programs
from harness.account import callers_toolchains
from harness.project import write
from harness.server import LOOPBACK
from stand_ins.registry import registry

AGENTS = names(4)


@dataclass(frozen=True)
class Project:
    name: str
    setup: str
    check: str
    change: Callable[[str], str]
    """The command with which an agent changes its module and adds a test of that."""
    stage: Callable[[], AbstractContextManager[Stage]]
    """A fresh clone in which nothing has been built."""


CARGO_TOML = """
[package]
name = "app"
version = "0.1.0"
edition = "2024"

[workspace]

[dependencies]
clap = { version = "=4.6.10", features = ["derive"] }
regex = "=1.13.2"
serde = { version = "=1.0.230", features = ["derive"] }
serde_json = "=1.0.157"
"""
RUST_MODULE = """
#[derive(clap::Parser, serde::Serialize)]
pub struct Options {
    pub name: String,
}

pub fn describe(name: &str) -> String {
    let name = regex::Regex::new("[0-9]+").unwrap().replace(name, "old").into();
    serde_json::to_string(&Options { name }).unwrap()
}

#[test]
fn keeps_letters() {
    assert!(describe("abc").contains("abc"));
}
"""
CARGO_FILES = {
    ".gitignore": "target\n",
    "Cargo.toml": CARGO_TOML,
    "src/lib.rs": "".join(f"pub mod {it};\n" for it in AGENTS),
    **{f"src/{it}.rs": RUST_MODULE for it in AGENTS},
}


def cargo() -> Project:
    """Its user has fetched the crates, as anyone has who works on it."""

    def fill(folder: Path) -> None:
        write(folder, CARGO_FILES)
        manifest = f"--manifest-path={folder}/Cargo.toml"
        install.step("env", f"CARGO_HOME={folder}/home", "cargo", "fetch", manifest)

    fetched = install.once("bench-cargo", CARGO_TOML, fill)

    @contextmanager
    def stage() -> Iterator[Stage]:
        lock = {"Cargo.lock": (fetched / "Cargo.lock").read_text()}
        with staged(CARGO_FILES | lock) as made:
            shutil.copytree(fetched / "home", made.home / ".cargo")
            made.commit_all()
            yield made

    def change(agent: str) -> str:
        test = f'#[test] fn is_new() {{ assert!(app::{agent}::describe("1").contains("new")); }}'
        return edit(f"src/{agent}.rs", f"tests/{agent}.rs", test)

    return Project("Cargo", "cargo fetch --offline", "cargo test --offline", change, stage)


PACKAGES = ["pandas==3.1.2", "pydantic==2.14.4", "pytest==9.2.0"]
BACKEND = "hatchling==1.33.0"
PYPROJECT = f"""
[project]
name = "app"
version = "1.0"
requires-python = "=={sys.version_info.major}.{sys.version_info.minor}.*"
dependencies = {PACKAGES}

[build-system]
requires = ["{BACKEND}"]
build-backend = "hatchling.build"

[tool.uv]
environments = ["sys_platform == 'linux'"]
"""
PYTHON_MODULE = """
import pandas
import pydantic


class Options(pydantic.BaseModel):
    name: str


def describe(name):
    name = pandas.Series([name]).str.replace("[0-9]+", "old", regex=True)[0]
    return Options(name=name).model_dump_json()
"""
UV_FILES = {
    ".gitignore": ".venv\n__pycache__\n",
    "pyproject.toml": PYPROJECT,
    "src/app/__init__.py": "",
    **{f"src/app/{it}.py": PYTHON_MODULE for it in AGENTS},
    "tests/test_app.py": "from app import t0\ndef test_keeps(): assert 'ab' in t0.describe('ab')\n",
}


def uv() -> Project:
    """Its wheels come from an index on loopback, and nobody has them cached."""
    tools = [programs.uv(), Path(sys.base_prefix, "bin")]
    wanted = [*PACKAGES, BACKEND, "editables"]

    def fill(folder: Path) -> None:
        install.step(sys.executable, "-m", "pip", "download", "--dest", folder, *wanted)

    wheels = list(install.once("bench-uv", " ".join(wanted), fill).glob("*.whl"))

    @contextmanager
    def stage() -> Iterator[Stage]:
        with staged(UV_FILES) as made, registry(LOOPBACK) as index:
            for wheel in wheels:
                page = f"/simple/{wheel.name.partition('-')[0].lower().replace('_', '-')}/"
                index.files[page] = f'<a href="/{wheel.name}">{wheel.name}</a>'.encode()
                index.files[f"/{wheel.name}"] = wheel.read_bytes()
            made.env["PATH"] = ":".join([*map(str, tools), made.env["PATH"]])
            made.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple"
            made.measure(["uv", "lock", "--no-cache"])
            made.commit_all()
            yield made

    def change(agent: str) -> str:
        test = f'from app import {agent}\ndef test_is_new(): assert "new" in {agent}.describe("1")'
        return edit(f"src/app/{agent}.py", f"tests/test_{agent}.py", test)

    return Project("uv", "uv sync --locked", ".venv/bin/pytest -q", change, stage)


def edit(module: str, test_file: str, test: str) -> str:
    return f"sed -i s/old/new/ {module} && mkdir -p tests && echo '{test}' > {test_file}"


@contextmanager
def staged(files: Mapping[str, str]) -> Iterator[Stage]:
    with empty_stage() as stage:
        write(stage.repo, files)
        stage.env |= callers_toolchains()
        yield stage
