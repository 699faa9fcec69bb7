"""Works out from its first lines how delimited text is written: separator, title and header."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from graphbuild.sources.heading import Heading, Holds
from graphbuild.sources.text import count_numbers
from graphbuild.sources.text_table import Syntax

SAMPLE_RECORDS = 48
_SEPARATORS = [("\t", True), (";", True), (",", True), ("|", True), (" ", False), (" ", True)]
_NULLS = {"", "na", "n/a", "#n/a", "null", "none"}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Dialect(NamedTuple):
    syntax: Syntax
    heading: Heading
    start: int = 0
    stated_rows: int = 0
    decimal_point: str = "."
    words: bool = False  # Whether each line is a word and its vector, as in GloVe.


class _Row(NamedTuple):
    cells: list[str]
    numbers: list[int]  # For each cell, as `count_numbers` gives.
    stop: int


def dialect_of(head: bytes, whole: bool) -> Dialect:
    newline = "\n" if b"\n" in head else "\r"
    syntaxes = [Syntax(newline, *separator) for separator in _SEPARATORS]
    readings = [(syntax, rows) for syntax in syntaxes if (rows := _rows(head, syntax, whole))]
    if not readings:
        return Dialect(syntaxes[0], Heading([], [], empty=True))
    syntax, rows = max(readings, key=lambda reading: _merit(*reading))
    width = _width(rows)
    body = [row for row in rows if len(row.cells) == width]
    body = [row for row in body if any(row.numbers)] or body
    numeric = [at for at in range(width) if _holds(body, at) != Holds.OTHER]

    counts = rows[0].cells  # word2vec's first line.
    stated = syntax.delimiter == " " and len(counts) == 2 and all(map(str.isdecimal, counts))
    stated = stated and (len(rows) == 1 or 2 < width == int(counts[1]) + 1)
    header, above = (None, 1) if stated else _header(rows, width, numeric, syntax)
    data = [row for row in rows[above:] if len(row.cells) == width]
    holds = [_holds(data, at) for at in range(width)]
    names = [str(at) for at in range(width)]
    if header:
        names = [name.strip() or f"Unnamed: {at}" for at, name in enumerate(header)]
    elif stated or (holds[0] != Holds.FLOATS and any(map(_starts_with_word, data))):
        names[0], holds[0] = "id", Holds.OTHER

    notes = []
    if not header and not stated and data and width > 2 and _counts_up(data[0], first=0):
        notes.append("its first row is read as data. If it is pandas' header, remove it.")
    if (titles := above - bool(header or stated)) > 0:
        notes.append(f"{titles} of its first lines are read as a title, and left out.")
    commas = [cell for row in data for cell in row.cells if _DECIMAL_COMMA.fullmatch(cell)]
    points = sum("." in row.cells[at] for row in data for at in numeric)
    decimal_comma = len(commas) > points and not all(map(_THOUSANDS.fullmatch, commas))
    words = syntax.delimiter == " " and not header and names[0] == "id"
    return Dialect(
        syntax._replace(quoted=False) if words else syntax,
        Heading(names, holds, empty=whole and not rows[above:], notes=tuple(notes)),
        rows[above - 1].stop if above else 0,
        int(counts[0]) if stated else 0,
        "," if decimal_comma else ".",
        words,
    )


def _rows(head: bytes, syntax: Syntax, whole: bool) -> list[_Row]:
    mark = re.escape(syntax.delimiter)
    field = re.compile(rf'(?:"([^"]*(?:""[^"]*)*)"(?={mark})|([^{mark}]*)){mark}')
    rows = []
    for start, stop in syntax.records(head, whole)[0][:SAMPLE_RECORDS].tolist():
        if syntax.delimiter == " " and not syntax.quoted:
            cells = [cell.decode(errors="replace") for cell in head[start:stop].split()]
        else:
            line = head[start:stop].decode(errors="replace").rstrip("\r\n") + syntax.delimiter
            cells = [(a.replace('""', '"') or b).strip() for a, b in field.findall(line)]
        rows.append(_Row(cells, list(map(count_numbers, cells)), stop))
    return rows


def _starts_with_word(row: _Row) -> bool:
    return bool(row.cells[0]) and not row.numbers[0] and any(row.numbers)


def _width(rows: list[_Row]) -> int:
    """The number of cells in the rows that hold the most numbers, or else in most rows."""
    votes = Counter[int]()
    for row in rows:
        votes[len(row.cells)] += 1 + sum(row.numbers)
    return max(votes, key=lambda width: (votes[width], width))


def _merit(syntax: Syntax, rows: list[_Row]) -> tuple[float, bool, int]:
    """The right separator finds the most numbers in rows of one width."""
    width = _width(rows)
    even = [row for row in rows if len(row.cells) == width]
    numbers = sum(sum(row.numbers) for row in even)
    if syntax.delimiter == " " and 3 * numbers < width * len(rows):  # It is prose.
        return 0, False, 0
    # Spaces also find the numbers in IDs and text, and any line of numbers is one cell too.
    weight = 0.5 if width == 1 else 0.6 if syntax.delimiter == " " else 1
    return weight * numbers, width > 1, len(even)


def _holds(rows: list[_Row], at: int) -> Holds:
    """What most cells hold. One stray word must make a bad record, and not drop a dimension."""
    filled = [row for row in rows if row.cells[at].lower() not in _NULLS]
    numeric = [row for row in filled if row.numbers[at]]
    if not numeric or 2 * len(numeric) < len(filled):
        return Holds.OTHER
    if any(row.numbers[at] > 1 for row in numeric):
        return Holds.VECTORS
    whole = all(_INTEGER.fullmatch(row.cells[at]) for row in numeric)
    return Holds.INTEGERS if whole else Holds.FLOATS


def _header(
    rows: list[_Row], width: int, numeric: list[int], syntax: Syntax
) -> tuple[list[str] | None, int]:
    """The names of the columns, if a row has them, and how many rows lie above the data."""

    def is_data(row: _Row) -> bool:
        if len(row.cells) != width:
            return all(row.numbers) or sum(row.numbers) > max(2, width // 2)
        return 2 * sum(bool(row.numbers[at]) for at in numeric) > len(numeric)

    first = next((at for at, row in enumerate(rows) if is_data(row)), len(rows))
    found = []
    for at, row in enumerate(rows[:first]):
        names = [row.cells[0].removeprefix("# "), *row.cells[1:]]  # As np.savetxt writes it.
        if len(names) == width - 1 > 1:  # A separator ends each line, or R left a name out.
            names = ["", *names] if rows[-1].cells[-1] else [*names, ""]
        # The first name is blank above pandas' index.
        named = sum(not at or bool(names[at]) for at in numeric) if len(names) == width else -1
        if 2 * named >= len(numeric):
            known = bool({"id", "embedding"}.intersection(map(str.lower, names)))
            found.append((known, sum(map(bool, names)), at if numeric else -at, at, names))
    if found:
        *_, at, names = max(found)
        return names, at + 1
    top, below = rows[first : first + 1], rows[first + 1 :]
    if top and len(top[0].cells) == width and _has_numbers_as_names(top[0], below, syntax):
        return top[0].cells, first + 1
    return None, first


def _has_numbers_as_names(row: _Row, below: list[_Row], syntax: Syntax) -> bool:
    """Whether a row such as `id,0,1,2` is a header. One of numbers alone never is."""
    texts = [cell.lower() for cell, n in zip(row.cells, row.numbers, strict=True) if not n]
    if not _counts_up(row) or (not any(texts) and row.cells[0]):
        return False
    if "id" in texts or not row.cells[0]:
        return True
    decimals = any(n and "." in c for r in below for c, n in zip(r.cells, r.numbers, strict=True))
    return syntax.delimiter != " " and (_counts_up(row, first=0) or decimals)


def _counts_up(row: _Row, first: int | None = None) -> bool:
    """Whether the row's numbers are rising integers; with `first`, consecutive ones from there."""
    cells = [cell for cell, number in zip(row.cells, row.numbers, strict=True) if number]
    if len(cells) < 2 or not all(_INTEGER.fullmatch(cell) and len(cell) < 10 for cell in cells):
        return False
    numbers = list(map(int, cells))
    if first is None:
        return all(a < b for a, b in pairwise(numbers))
    return numbers == list(range(first, first + len(numbers)))
