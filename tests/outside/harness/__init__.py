"""Finds and runs the groups, and gives them programs, servers and projects. It knows no group."""

from pathlib import Path

HERE = Path(__file__).resolve().parent.parent
ROOT = HERE.parent.parent


class CannotRunError(Exception):
    """Something that a test needs is missing. The message says what, and the test fails."""
