"""The pinned programs that more than one group uses."""

import shutil
import sys
from pathlib import Path

from harness import install
from harness.account import link_or_copy
from harness.project import Project

MAVEN_PLUGINS = Path("/usr/share/maven-repo")


def node() -> Path:
    return install.conda("node", "nodejs=24.16.0")


def java() -> Path:
    return install.conda("java", "openjdk=17", "maven=3.8.7", "gradle=9.3.1", "openssl=3")


def uv() -> Path:
    return install.conda("uv", "uv=0.12.21", "make=4.4.1")


def go() -> Path:
    return install.conda("go", "go-nocgo=1.24")


def maven_goal(plugin: str = "resources", goal: str = "resources") -> str:
    """A goal of one of Maven's plugins, at the version that Debian's repository has."""
    name = f"maven-{plugin}-plugin"
    folder = MAVEN_PLUGINS / "org/apache/maven/plugins" / name
    install.debian_data("libsurefire-java" if plugin == "surefire" else f"lib{name}-java", folder)
    [jar] = folder.glob("*/*.jar")
    return f"org.apache.maven.plugins:{name}:{jar.parent.name}:{goal}"


def python() -> Path:
    return install.pip("projects")


def make_environment(made: Project, folder: Path) -> Path:
    """Makes a virtual environment with the packages of `python()`, and returns its interpreter."""
    made.call(sys.executable, "-m", "venv", "--without-pip", folder)
    [source] = python().parent.glob("lib/python*.*/site-packages")
    target = folder / source.relative_to(python().parent)
    shutil.copytree(source, target, copy_function=link_or_copy, dirs_exist_ok=True)
    return folder / "bin/python"
