"""Markdown for a pull request, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def code(text: str) -> str:
    """A code span: the one place where links, mentions and HTML are all inert."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"


def cell(text: str) -> str:
    return code(text).replace("|", r"\|")


def table(rows: Iterable[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(cells)} |" for cells in rows]


def printable(text: str) -> str:
    """A line break would end a span, and an escape sequence would steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
