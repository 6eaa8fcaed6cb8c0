"""Reads Markdown pages: their links, their anchors, and the withy commands in their examples."""

import re
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

FENCE = re.compile(r"^( *)(`{3,})(\w*)\n(.*?)^\1\2$", re.DOTALL | re.MULTILINE)
HERE_DOCUMENT = re.compile(r"(<<-? *['\"]?(\w+)[^\n]*\n).*?^\s*\2$", re.DOTALL | re.MULTILINE)
WORD = r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s|&;()<>'"\\])+"""
TOKEN = re.compile(rf"#[^\n]*|\d*[<>]+&? *{WORD}|(?P<end>[\n|&;()])|(?P<word>{WORD})", re.DOTALL)
BEFORE_A_PROGRAM = re.compile(r"\w+=.*|if|then|else|do|while|until|!|env|exec|sudo|time")


@dataclass(frozen=True)
class Command:
    arguments: tuple[str, ...]
    # Another program starts it, as in `docker compose exec coordinator withy demo`.
    is_wrapped: bool = False

    def __str__(self) -> str:
        return shlex.join(["withy", *self.arguments])


def blocks(page: Path, language: str) -> Iterator[tuple[int, str]]:
    """Yields the first line's number and the text of each code block in that language."""
    text = page.read_text()
    for found in FENCE.finditer(text):
        if found[3] == language:
            yield text.count("\n", 0, found.start()) + 1, textwrap.dedent(found[4])


def links(page: Path) -> list[str]:
    text = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    inline = re.findall(r"\]\(([^)\s]+)", text)
    return inline + re.findall(r"^\[[^\]]+\]: +(\S+)", text, re.MULTILINE)


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ +(.+)", FENCE.sub("", page.read_text()), re.MULTILINE)
    texts = (re.sub(r"\]\(.*?\)", "", heading).strip().lower() for heading in headings)
    slugs = Counter(re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in texts)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def commands(script: str) -> Iterator[Command]:
    """Finds the withy commands of a shell script. It expands nothing and runs nothing."""
    words: list[str] = []
    for token in TOKEN.finditer(HERE_DOCUMENT.sub(r"\1", script).replace("\\\n", " ") + "\n"):
        if token["word"]:
            words += shlex.split(token["word"])
        elif token["end"]:
            if command := withy_command(list(dropwhile(BEFORE_A_PROGRAM.fullmatch, words))):
                yield command
            words = []


def withy_command(words: list[str]) -> Command | None:
    if words[:1] == ["withy"]:
        return Command(tuple(words[1:]))
    if words[:1] == ["docker"] and "exec" in words and "withy" in words:
        return Command(tuple(words[words.index("withy") + 1 :]), is_wrapped=True)
    if "--" in words:
        rest = words[words.index("--") + 1 :]
        if words[:2] == ["cargo", "run"]:
            return Command(tuple(rest), is_wrapped=True)
        if rest[:1] == ["withy"]:
            return Command(tuple(rest[1:]), is_wrapped=True)
    return None
