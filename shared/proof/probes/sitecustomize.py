"""Has unittest, which has no report of its own, write a line for each test to $WITHY_UNITTEST."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

# Importing typing would slow every Python that the check starts.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

REPORT = os.environ.get("WITHY_UNITTEST")
MARKS = {
    "addSuccess": "+",
    "addError": "-",
    "addFailure": "-",
    "addUnexpectedSuccess": "-",
    "addSubTest": "-",
    "addSkip": "?",
    "addExpectedFailure": "?",
}
running: list[Any] = []


def name_of(test: Any) -> str:
    """The name that pytest would give it, which does not depend on where discovery began."""
    kind = type(test)
    name: str = test.id()
    if kind.__module__ == "unittest.loader":
        return name.split(".", 3)[-1]
    if kind.__module__ == "unittest.suite":
        # A fixture that failed, such as "setUpClass (module.Class)".
        return name.partition("(")[2].rstrip(")")
    if not name.startswith(f"{kind.__module__}.{kind.__qualname__}."):
        return "::".join(name.rsplit(".", 1))
    module = kind.__module__
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    top = os.environ.get("WITHY_WORKTREE", "") + os.sep
    if os.path.abspath(file).startswith(top):
        module = os.path.splitext(os.path.abspath(file)[len(top) :])[0].replace(os.sep, ".")
    return f"{module}.{kind.__qualname__}::{name.rpartition('.')[2]}"


def note(method: str, test: Any, details: tuple[Any, ...]) -> None:
    if method == "startTest":
        running.append(test)
        # What a test runs is no test of the suite's.
        os.environ.pop("WITHY_UNITTEST", None)
    elif method == "stopTest":
        del running[-1:]
    elif len(running) < 2 and (method != "addSubTest" or details[-1] is not None):
        name = name_of(running[0] if running else test).replace("\n", " ")
        os.write(FILE[0], f"{MARKS[method]}{name}\n".encode(errors="replace"))


def watch(result: type, method: str) -> None:
    usual = getattr(result, method)

    def watched(self: Any, test: Any, *details: Any, **more: Any) -> Any:
        # A fault here must not fail a test.
        try:  # noqa: SIM105
            note(method, test, details)
        except Exception:
            pass
        return usual(self, test, *details, **more)

    setattr(result, method, watched)


class Finder:
    """Waits for unittest to be imported, since some programs behave otherwise once it is."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        if name == "unittest.case" and REPORT:
            sys.meta_path.remove(self)
            FILE.append(os.open(REPORT, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600))
            for method in ("startTest", "stopTest", *MARKS):
                watch(sys.modules["unittest.result"].TestResult, method)


FILE: list[int] = []
sys.meta_path.insert(0, Finder())

# This file stands in front of the installation's own, if that has one.
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if hidden and hidden.loader:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
