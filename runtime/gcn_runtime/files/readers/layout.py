"""Finding the table in a text file: its delimiter, its header, and the lines that are not rows."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from gcn_runtime.errors import InputError
from gcn_runtime.files.readers.storage import read_bytes
from gcn_runtime.files.readers.table import MISSING, SAMPLE, Table, is_number, split

COMMENT_MARKS = ("#", "%", "//")
_FILLER = ' \t,;|"\xa0\x1a'
_NUMBERS_APART = re.compile(r"[-+\d.]+ +[-+\d. ]*\d")
_PLAIN_COMMENT = re.compile(r"\s*(#+|%+|//)(\s|$)")
_NETWORKX_WEIGHT = re.compile(r"\{'weight': ([^,}]+)\}")

IsHeader = Callable[[list[str]], bool]


def read_table(path: Path, is_header: IsHeader) -> Table:
    """`is_header` knows the column names that are usual in this kind of table."""
    text = read_bytes(path).decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    if text.startswith("%%MatrixMarket"):
        raise InputError("this is a Matrix Market file. Give it a name that ends in .mtx.")
    has_quotes, lines = '"' in text, _NETWORKX_WEIGHT.sub(r"\1", text).split("\n")
    del text
    skipped = [n for n, line in enumerate(lines) if not line[:1].isalnum() and _is_no_row(line)]
    kept = np.delete(np.arange(len(lines)), skipped)
    rows = [lines[n] for n in kept.tolist()]
    if not rows:
        raise InputError("it holds no rows.")
    table = _without_preamble(Table(rows, kept + 1, *_layout(rows[-SAMPLE:])), is_header)
    for n in (n for n in skipped if lines[n].strip(_FILLER)):
        table = _after_comment(table, lines[n], n + 1, is_header, is_above=n < kept[0])
    if has_quotes:
        _requote(table)
    _require_even_rows(table, has_quotes)
    return _without_empty_columns(table)


def _is_no_row(line: str) -> bool:
    return not line.strip(_FILLER) or line.lstrip().startswith(COMMENT_MARKS)


def _layout(rows: list[str]) -> tuple[str | None, int]:
    """The delimiter, and the number of cells that most rows have."""
    for delimiter in ("\t", ";", "|", ",", None):
        cells = [split(row, delimiter) for row in reversed(rows)]
        counts = Counter(map(len, cells))
        width = max(counts, key=lambda count: (counts[count], count))
        # In `1 2 0,5` and in `1<tab>2 3`, spaces separate the cells too.
        spaced = delimiter in (",", "\t") and any(map(_NUMBERS_APART.fullmatch, cells[0][:3]))
        if width > 1 and not spaced:
            return delimiter, width
    return None, 1


def _without_preamble(table: Table, is_header: IsHeader) -> Table:
    """Take off the header, and the titles above it. A line that could be a row stays one."""
    top = [split(row, table.delimiter) for row in table.rows[:SAMPLE]]
    body = replace(table, rows=table.rows[SAMPLE:] or table.rows[-1:]).sample()
    numeric = [n for n in range(table.width) if all(is_number(cells[n]) for cells in body)]

    def is_no_data(cells: list[str]) -> bool:
        """It has a word where the rows have numbers, and no number there."""
        entries = [cells[n] for n in numeric if n < len(cells)]
        has_word = any(_is_word(entry) for entry in entries)
        return has_word and not any(map(is_number, entries))

    def is_title(cells: list[str]) -> bool:
        is_full = len(cells) == table.width and all(cells)
        return is_no_data(cells) or (not is_full and _is_word(cells[0]))

    for count, cells in enumerate(top, start=1):
        if len(cells) > 1 and is_header(cells):
            return _under_header(table, count, cells)
        if not is_title(cells):
            break
    count = next((n for n, cells in enumerate(top) if not is_no_data(cells)), len(top))
    cells = top[count - 1] if count else []
    if len(cells) == table.width - 1 > 1:
        cells = ["", *cells]  # R leaves the column of row names without a heading.
    if (
        len(cells) >= table.width
        and not any(cells[table.width :])
        and sum(map(bool, cells)) >= min(2, table.width)
    ):
        return _under_header(table, count, cells)
    return replace(table, rows=table.rows[count:], line_numbers=table.line_numbers[count:])


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not is_number(cell) and cell.lower() not in MISSING


def _under_header(table: Table, count: int, header: list[str]) -> Table:
    width = max(table.width, max(n + 1 for n, name in enumerate(header) if name))
    return replace(
        table,
        rows=table.rows[count:],
        line_numbers=table.line_numbers[count:],
        width=width,
        header=(header + [""] * width)[:width],
        header_line=int(table.line_numbers[count - 1]),
    )


def _after_comment(
    table: Table, line: str, number: int, is_header: IsHeader, *, is_above: bool
) -> Table:
    """A comment may be the header. It may also be a row whose id starts with the comment's mark."""
    cells = split(line.lstrip().lstrip("#%/"), table.delimiter)
    if len(cells) != table.width:
        return table
    if is_above and table.header is None and is_header(cells):
        return replace(table, header=cells, header_line=number)
    is_title = is_above and not all(map(is_number, cells[1:]))
    has_number_ids = bool(len(table)) and is_number(split(table.rows[-1], table.delimiter)[0])
    if _PLAIN_COMMENT.match(line) or (has_number_ids and (is_number(cells[0]) or is_title)):
        return table
    raise InputError(
        f"line {number}: this could be a comment or a row. "
        "Put a space after the mark of a comment, or quotes around an id."
    )


def _requote(table: Table) -> None:
    """Put quoted rows into the strict form that numpy takes."""
    for number, row in enumerate(table.rows):
        if row.count('"') % 2:
            raise table.error(number, "a quote is left open. A cell cannot span lines.")
        if '"' in row:
            escaped = (cell.replace('"', '""') for cell in split(row, table.delimiter))
            table.rows[number] = (table.delimiter or " ").join(f'"{cell}"' for cell in escaped)


def _require_even_rows(table: Table, has_quotes: bool) -> None:
    delimiter, width = table.delimiter, table.width
    if delimiter and not has_quotes:
        counts = [row.count(delimiter) + 1 for row in table.rows]
    else:
        counts = [len(split(row, delimiter) if has_quotes else row.split()) for row in table.rows]
    for number in np.flatnonzero(np.array(counts) != width).tolist():
        cells = split(table.rows[number], delimiter)
        if len(cells) < width or any(cells[width:]):
            raise table.error(
                number, f"expected {width} cells, as in the other rows, but found {len(cells)}."
            )


def _without_empty_columns(table: Table) -> Table:
    """A delimiter at the end of each line makes no column."""
    while len(table) and table.width > 1 and not (table.header and table.header[-1]):
        if table.sample()[0][-1] or any(table.text(table.width - 1)):
            break
        table = replace(table, width=table.width - 1, header=table.header and table.header[:-1])
    return table
