"""Finding the table in a text file: its delimiter, its header, and the lines that are not rows."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, repeat
from typing import Any

import numpy as np

from gcn_runtime.errors import InputError
from gcn_runtime.files.readers.names import TIME, plain
from gcn_runtime.files.readers.table import MISSING, is_number
from gcn_runtime.files.readers.text_table import LINE_BREAK, SEPARATOR, TextTable, split

COMMENT_MARKS = ("#", "%", "//")
EDGE_OF_FILE = 40  # So many lines suggest the delimiter and the header. All must then fit them.
CELLS_AT_THE_EDGE = 1000
_FILLER = f' \t,;|"\xa0\x1a{SEPARATOR}'
_QUOTED = re.compile(r'"(?<![^\s,;|]")[^"]*(?:""[^"]*)*"')
_PLAIN_COMMENT = re.compile(r"\s*(#+|%+|//)(\s|$)")

IsHeader = Callable[[list[str]], bool]


def table_in(text: str, is_header: IsHeader) -> TextTable:
    """`is_header` knows the column names that are usual in this kind of table."""
    lines, has_quotes = text.split("\n"), '"' in text
    delimiter = written = _delimiter(_QUOTED.sub("x", text).split("\n") if has_quotes else lines)
    if has_quotes:
        lines, delimiter = _unquoted(lines, delimiter), SEPARATOR
    is_row = np.char.isalnum(np.array(lines, "U1"))
    skipped = [n for n in np.flatnonzero(~is_row).tolist() if _is_no_row(lines[n])]
    kept = np.delete(np.arange(len(lines)), skipped)
    rows = np.array(lines, object)[kept].tolist()
    if not rows:
        raise InputError("it holds no rows.")
    rows = [row.removeprefix('"') for row in rows] if has_quotes else rows
    width = _usual_width([row.split(delimiter) for row in rows[-EDGE_OF_FILE:]])
    table = TextTable(rows, kept + 1, delimiter, width, has_decimal_commas=written == ";")
    table = _without_preamble(table, is_header)
    for n in (n for n in skipped if lines[n].strip(_FILLER)):
        cells = split(lines[n].lstrip().lstrip("#%/"), written)
        table = _after_comment(table, lines[n], cells, n + 1, is_header, is_above=n < kept[0])
    _require_even_rows(table)
    return _without_empty_columns(table)


def _is_no_row(line: str) -> bool:
    return not line.strip(_FILLER) or line.lstrip().startswith(COMMENT_MARKS)


def _delimiter(lines: list[str]) -> str | None:
    """A tab or a comma, unless another mark splits more rows evenly, or leaves only decimals."""
    ends = ((line for line in part if not _is_no_row(line)) for part in (lines[::-1], lines))
    last, first = (list(islice(rows, EDGE_OF_FILE)) or [""] for rows in ends)

    def evenly_split(delimiter: str | None) -> int:
        width = _usual_width([row.split(delimiter) for row in last])
        return sum(len(row.split(delimiter)) == width > 1 for row in (*first, *last))

    by_commas = evenly_split(",")
    for delimiter in filter(evenly_split, ("\t", ";", "|", None)):
        cells = split(last[0], delimiter)
        if delimiter == "\t":  # In `1<tab>2 3`, spaces separate the cells too.
            if not any(re.fullmatch(r"[-+\d.]+ +[-+\d. ]*\d", cell) for cell in cells[:3]):
                return delimiter
        elif not (by_commas and any(map(_has_a_delimiting_comma, cells))) or (
            delimiter and evenly_split(delimiter) > by_commas
        ):
            return delimiter
    return "," if by_commas else None


def _has_a_delimiting_comma(cell: str) -> bool:
    is_decimal = is_number(cell.replace(" ", "").rstrip("%")) and cell.strip(",") == cell
    return not is_decimal and re.search(r",(?! )", cell) is not None


def _usual_width(rows: list[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda count: (counts[count], count))


def _unquoted(lines: list[str], delimiter: str | None) -> list[str]:
    """The rows by RFC 4180, each on the line where it starts.

    A quote in front stays, so that no quoted row passes for a comment.
    """
    rows, start = [""] * len(lines), None

    def without_comments() -> Iterator[str]:
        nonlocal start
        for number, line in enumerate(lines):
            if start is None and line.lstrip().startswith(COMMENT_MARKS):
                rows[number] = line
            else:
                start = number if start is None else start
                yield f"{line if delimiter else line.expandtabs(1).strip()}\n"

    options: dict[str, Any] = {"delimiter": delimiter or " ", "skipinitialspace": True}
    try:
        for cells in csv.reader(without_comments(), strict=True, **options):
            assert start is not None
            quote = '"' * lines[start].lstrip().startswith('"')
            rows[start], start = quote + SEPARATOR.join(cells).replace("\n", LINE_BREAK), None
    except csv.Error as error:
        raise InputError(
            f"line {(start or 0) + 1}: a quote is left open, or text follows its end ({error})."
        ) from None
    return rows


def _without_preamble(table: TextTable, is_header: IsHeader) -> TextTable:
    """Take off the header, and the titles above it. A line that could be a row stays one."""
    top = [[*map(str.strip, row.split(table.delimiter))] for row in table.rows[:EDGE_OF_FILE]]
    few = max(min(EDGE_OF_FILE, CELLS_AT_THE_EDGE // table.width), 2)
    last = table.rows[max(EDGE_OF_FILE, len(table) - few) :] or table.rows[-1:]
    body = [split(row, table.delimiter) + [""] * table.width for row in last]
    numeric = [n for n in range(table.width) if all(is_number(cells[n]) for cells in body)]
    filled = max((n + 1 for cells in body for n in range(table.width) if cells[n]), default=0)

    def is_no_data(cells: list[str]) -> bool:
        """It has a word where the rows have numbers, and no number there."""
        entries = [cells[n] for n in numeric if n < len(cells)]
        return any(map(_is_word, entries)) and not any(map(is_number, entries))

    def under(count: int) -> TextTable:
        header = split(table.rows[count - 1], table.delimiter)
        if len(header) == filled - 1:  # R leaves the column of row names without a heading.
            header = ["", *header]
        width = max(table.width, max(n + 1 for n, name in enumerate(header) if name))
        return replace(table.below(count, (header + [""] * width)[:width]), width=width)

    for count, cells in enumerate(top, start=1):
        if _heads_numbers(cells) or is_header(cells):
            return under(count)
        is_full = len(cells) == table.width and all(cells)
        if not (is_no_data(cells) or (not is_full and _is_word(cells[0]))):
            break
    count = next((n for n, cells in enumerate(top) if not is_no_data(cells)), len(top))
    cells = top[count - 1] if count else []
    is_as_wide = len(cells) >= max(filled - 1, min(2, filled)) and not any(cells[table.width :])
    if is_as_wide and sum(map(bool, cells)) >= min(2, filled - (cells[:1] == [""])) > 0:
        return under(count)
    return table.below(count)


def _heads_numbers(cells: list[str]) -> bool:
    """`,0,1,2`, or the ids of sensors beside `timestamp`."""
    is_corner = not cells[0] or TIME.fullmatch(plain(cells[0])) is not None
    return is_corner and all(map(str.isdecimal, cells[1:])) and len({*cells}) == len(cells) > 2


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not is_number(cell) and cell.lower() not in MISSING


def _after_comment(
    table: TextTable,
    line: str,
    cells: list[str],
    number: int,
    is_header: IsHeader,
    *,
    is_above: bool,
) -> TextTable:
    """A comment may be the header. It may also be a row whose id starts with the comment's mark."""
    if len(cells) != table.width:
        return table
    if is_above and table.header is None and is_header(cells):
        return replace(table, header=cells)
    is_title = is_above and not all(map(is_number, cells[1:]))
    has_number_ids = bool(len(table)) and is_number(split(table.rows[-1], table.delimiter)[0])
    if _PLAIN_COMMENT.match(line) or (has_number_ids and (is_number(cells[0]) or is_title)):
        return table
    raise InputError(
        f"line {number}: this could be a comment or a row. "
        "Put a space after the mark of a comment, or quotes around an id."
    )


def _require_even_rows(table: TextTable) -> None:
    delimiter, width = table.delimiter, table.width
    if delimiter:
        counts = np.fromiter(map(str.count, table.rows, repeat(delimiter)), int) + 1
    else:
        counts = np.fromiter(map(len, map(str.split, table.rows)), int)
    for number in np.flatnonzero(counts != width).tolist():
        cells = split(table.rows[number], delimiter)
        if len(cells) < width or any(cells[width:]):
            raise table.error(
                number, f"expected {width} cells, as in the other rows, but found {len(cells)}."
            )


def _without_empty_columns(table: TextTable) -> TextTable:
    """A delimiter at the end of each line makes no column."""
    while len(table) and table.width > 1 and not (table.header and table.header[-1]):
        if table.top()[-1] or any(table.text(table.width - 1)):
            break
        table = replace(table, width=table.width - 1, header=table.header and table.header[:-1])
    return table
