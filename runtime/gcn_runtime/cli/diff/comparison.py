"""The whole comparison of two files, with its verdict, as text and as Markdown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

from gcn_runtime.cli.diff.answers import OutputChange
from gcn_runtime.errors import InputError
from gcn_runtime.files import markdown

Table = Sequence[Sequence[str]]
"""The headings, and then the rows."""


@dataclass(frozen=True)
class Release:
    path: str
    bytes: int
    median_ms: float
    engine: str


@dataclass(frozen=True)
class Comparison:
    old: Release
    new: Release
    contract: dict[str, tuple[str, str]]
    outputs: list[OutputChange]
    incomparable: list[str]
    min_agreement: float
    max_error: float

    @property
    def failures(self) -> list[str]:
        found = [*self.incomparable]
        for each in self.outputs:
            changed, share = each.labels_changed, each.largest_share_of_range
            if changed is not None and round(1 - changed, 12) < self.min_agreement:
                found.append(f"{changed:.2%} of the labels of {each.name} changed")
            if each.largest_change == inf:
                found.append(f"a score of {each.name} is finite in one file only")
            elif share is not None and share > self.max_error:
                found.append(f"a score of {each.name} moved by {share:.2%} of its column's range")
        return found

    def require_a_check(self) -> None:
        """Files must not agree just because nothing was asked of them."""
        if self.failures:
            return
        if not any(each.rows for each in self.outputs):
            raise InputError("The outputs have no rows, so there is nothing to compare.")
        if self.max_error == inf and all(each.labels_changed is None for each in self.outputs):
            raise InputError(
                "No output has labels, so --max-error inf leaves nothing to check. "
                "For a single score or several labels, pass --threshold."
            )

    def as_text(self, top: int) -> str:
        sections = [markdown.printable(self._verdict()) + f"\n{self._limits()}"]
        for rows in self._tables(top):
            cells = [list(map(markdown.printable, row)) for row in rows]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            sections.append(
                "\n".join(
                    "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells
                )
            )
        return "\n\n".join(sections)

    def as_markdown(self, top: int) -> str:
        sections = [[f"### {markdown.code(self._verdict())}"], [self._limits()]]
        for headings, *rows in self._tables(top):
            cells = [[markdown.cell(text) if text else "" for text in row] for row in rows]
            sections.append(markdown.table([headings, ["---"] * len(headings), *cells]))
        return "\n\n".join(map("\n".join, sections)) + "\n"

    def _verdict(self) -> str:
        return f"DIFFERENT: {'; '.join(self.failures)}." if self.failures else "The files agree."

    def _limits(self) -> str:
        return (
            f"They agree if {100 * self.min_agreement:g}% of the labels stay, and no score moves "
            f"by more than {100 * self.max_error:g}% of its column's range."
        )

    def _tables(self, top: int) -> Iterator[Table]:
        releases = (self.old, self.new)
        yield [
            ("", "Old", "New"),
            ("File", *(each.path for each in releases)),
            ("Size", *(f"{each.bytes:,} bytes" for each in releases)),
            ("Latency", *(f"{each.median_ms:,.2f} ms ({each.engine})" for each in releases)),
            *((label, old or "none", new or "none") for label, (old, new) in self.contract.items()),
        ]
        if self.outputs:
            yield [
                (
                    "Output",
                    "Rows",
                    "Labels changed",
                    "Largest change",
                    "Median",
                    "Largest of range",
                ),
                *map(_summary, self.outputs),
            ]
        if flips := [(each.name, flip) for each in self.outputs for flip in each.transitions[:top]]:
            yield [
                ("Output", "Old label", "New label", "Rows"),
                *((name, flip.old, flip.new, f"{flip.rows:,}") for name, flip in flips),
            ]
        if movers := [(each.name, mover) for each in self.outputs for mover in each.moved_most]:
            yield [
                ("Output", "Moved most", "Change", "Old label", "New label"),
                *(
                    (name, str(m.id), f"{m.change:.3g}", m.old_label or "", m.new_label or "")
                    for name, m in movers
                ),
            ]


def _summary(output: OutputChange) -> tuple[str, ...]:
    shares = (output.labels_changed, output.largest_share_of_range)
    labels, of_range = ("" if share is None else f"{share:.2%}" for share in shares)
    changes = (f"{change:.3g}" for change in (output.largest_change, output.median_change))
    return output.name, f"{output.rows:,}", labels, *changes, of_range
