"""The command line: picks groups, runs each in a process of its own, and counts."""

import argparse
import importlib
import multiprocessing
import os
import pkgutil
import signal
import time
import unittest
from ctypes import c_int
from dataclasses import dataclass
from typing import Any

from harness import HERE, CannotRunError


@dataclass(frozen=True)
class Group:
    name: str
    purpose: str
    quick: bool
    tests: list[unittest.TestCase]


def main() -> int:
    groups = find_groups()
    parser = argparse.ArgumentParser(description="Tests withy against real outside programs.")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="the default is all of them")
    parser.add_argument("--quick", action="store_true", help="only groups that CI can afford")
    parser.add_argument("--list", action="store_true", help="show the groups and run nothing")
    arguments = parser.parse_args()
    for name in arguments.groups:
        if name not in groups:
            parser.error(f"there is no group `{name}`; choose from {', '.join(groups)}")
    chosen = [groups[name] for name in dict.fromkeys(arguments.groups or groups)]
    chosen = [group for group in chosen if group.quick or not arguments.quick]
    if arguments.list:
        for group in chosen:
            print(f"{group.name:12}{'quick' if group.quick else '':7}{group.purpose}")
        return 0

    if arguments.quick:
        os.environ.setdefault("WITHY_CHAOS_PERCENT", "5")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    passed = 0
    interrupted = False
    try:
        for group in chosen:
            passed += run_group(group)
    except KeyboardInterrupt:
        interrupted = True
    # Only passes are counted, so a test that was skipped or never reached has failed.
    failed = sum(len(group.tests) for group in chosen) - passed
    print(f"\n{passed} passed, {failed} failed")
    return 130 if interrupted else int(failed > 0 or passed == 0)


def find_groups() -> dict[str, Group]:
    groups = {}
    for found in pkgutil.iter_modules([str(HERE / "groups")]):
        module = importlib.import_module(f"groups.{found.name}")
        suites = unittest.defaultTestLoader.loadTestsFromModule(module)
        groups[found.name] = Group(
            name=found.name,
            purpose=(module.__doc__ or "").partition("\n")[0],
            quick=module.QUICK,
            tests=flatten(suites),
        )
    return groups


def flatten(suite: unittest.TestSuite | unittest.TestCase) -> list[unittest.TestCase]:
    if isinstance(suite, unittest.TestCase):
        return [suite]
    return [test for part in suite for test in flatten(part)]


def run_group(group: Group) -> int:
    """Returns how many tests passed. With a process of its own, a group may leave the network."""
    print(f"\n== {group.name}: {group.purpose}", flush=True)
    context = multiprocessing.get_context("fork")
    passed = context.RawValue(c_int, 0)
    child = context.Process(target=run_tests, args=(group, passed))
    child.start()
    try:
        child.join()
    finally:
        child.terminate()
        child.join()
    return passed.value


def run_tests(group: Group, passed: c_int) -> None:
    # Ctrl-C reaches the parent too, which passes it on. Heard twice, it would cut cleanup short.
    signal.signal(signal.SIGINT, lambda _signal, _frame: None)
    report = Report(passed)
    try:
        unittest.TestSuite(group.tests).run(report)
    except KeyboardInterrupt:
        # unittest skips cleanups when it is interrupted, and they are what ends the servers.
        for test in group.tests:
            test.doCleanups()
        for case in {type(test) for test in group.tests}:
            case.doClassCleanups()
    for test, reason in [*report.errors, *report.failures, *report.skipped]:
        print(f"\nFAILED {test.id()}\n{reason}")


class Report(unittest.TestResult):
    def __init__(self, passed: c_int) -> None:
        super().__init__()
        self.passed = passed

    def startTest(self, test: unittest.TestCase) -> None:  # noqa: N802
        super().startTest(test)
        self.started = time.monotonic()
        self.verdict = "FAILED"

    def addSuccess(self, test: unittest.TestCase) -> None:  # noqa: N802
        self.passed.value += 1
        self.verdict = "ok"

    def addError(self, test: unittest.TestCase, err: Any) -> None:  # noqa: N802
        if isinstance(err[1], CannotRunError):
            self.errors.append((test, str(err[1])))
        else:
            super().addError(test, err)

    def stopTest(self, test: unittest.TestCase) -> None:  # noqa: N802
        super().stopTest(test)
        seconds = time.monotonic() - self.started
        print(f"{self.verdict:7}{test.id().rpartition('.')[2]} ({seconds:.0f} s)", flush=True)
