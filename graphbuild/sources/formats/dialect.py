"""Works out from its first lines how delimited text is written: separator, title and header."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from graphbuild.config import DELIMITERS
from graphbuild.errors import InputError
from graphbuild.progress import log
from graphbuild.sources.formats.text_table import LayoutOptions, Syntax
from graphbuild.sources.records.heading import Heading, Holds
from graphbuild.sources.records.text import count_numbers, plain_spelling
from graphbuild.sources.tables.rule import LEAST_FAMILY
from graphbuild.units import counted

SAMPLE_RECORDS = 48
_SEPARATORS = [("\t", True), (";", True), (",", True), ("|", True), (" ", False), (" ", True)]
_NULLS = {"", "na", "n/a", "#n/a", "null", "none"}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_WHOLE = re.compile(r"-?[0-9]{1,15}[.,]0")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Dialect(NamedTuple):
    syntax: Syntax
    heading: Heading
    start: int = 0
    stated_rows: int = 0
    decimal_point: str = "."
    words: bool = False  # Whether each line is a word and its vector, as in GloVe.
    whole: Sequence[int] = ()  # The columns of integers that pandas wrote as floats.
    margins: Sequence[int] = ()  # The columns at either side with no name and no values so far.


class _Row(NamedTuple):
    cells: list[str]
    numbers: list[int]  # How many numbers each cell holds.
    stop: int


def dialect_of(name: str, head: bytes, whole: bool, given: LayoutOptions) -> Dialect:
    newline = "\n" if b"\n" in head else "\r"
    wanted = DELIMITERS.get(given.delimiter or "")
    syntaxes = [Syntax(newline, *own) for own in _SEPARATORS if wanted in (None, own[0])]
    readings = [(syntax, rows) for syntax in syntaxes if (rows := _rows(head, syntax, whole))]
    if not readings:
        return Dialect(syntaxes[0], Heading([], [], empty=True))
    syntax, rows = _best(name, readings)
    width = _width(rows)
    body = [row for row in rows if len(row.cells) == width]
    body = [row for row in body if any(row.numbers)] or body
    numeric = [at for at in range(width) if _holds(body, at) not in (Holds.TEXT, Holds.NOTHING)]

    counts = rows[0].cells  # word2vec's first line.
    stated = syntax.delimiter == " " and len(counts) == 2 and all(map(str.isdecimal, counts))
    stated = stated and (len(rows) == 1 or 2 < width == int(counts[1]) + 1)
    header, above = (None, 1) if stated else _header(name, rows, width, numeric, syntax, given)
    if (titles := above - bool(header or stated)) > 0:
        log.info("%s: leaving out %s of title above the data.", name, counted(titles, "line"))
    data = [row for row in rows[above:] if len(row.cells) == width]
    holds = [_holds(data, at) for at in range(width)]
    # A sheet may start in any column, and a separator may end each line.
    used = [at for at in range(width) if holds[at] != Holds.NOTHING or (header and header[at])]
    first, last = (used[0], used[-1]) if used else (0, width)
    names = ["Unnamed: 0" if at <= first else str(at) if at <= last else "" for at in range(width)]
    if header:
        levels = [*map(bool, header), True].index(True)  # pandas leaves its index's names blank.
        names[:levels] = (f"__index_level_{at}__" for at in range(levels))
        names = [own.strip() or blank for own, blank in zip(header, names, strict=True)]
    elif stated or (holds[first] != Holds.FLOATS and any(_is_word(row, first) for row in data)):
        names[first], holds[first] = "id", Holds.TEXT
    else:
        names[first] = str(first)

    commas = [
        cell for row in data for cell in row.cells if _DECIMAL_COMMA.fullmatch(plain_spelling(cell))
    ]
    points = sum("." in row.cells[at] for row in data for at in numeric)
    decimal_comma = len(commas) > points and not all(map(_THOUSANDS.fullmatch, commas))
    words = syntax.delimiter == " " and not header and names[0] == "id"
    return Dialect(
        syntax._replace(quoted=False) if words else syntax,
        Heading(names, holds, empty=whole and not rows[above:], has_header=bool(header)),
        rows[above - 1].stop if above else 0,
        int(counts[0]) if stated else 0,
        given.decimal or ("," if decimal_comma else "."),
        words,
        [at for at in numeric if all(_WHOLE.fullmatch(r.cells[at]) for r in data if r.numbers[at])],
        [] if header else [at for at in range(width) if not first <= at <= last],
    )


def _best(name: str, readings: list[tuple[Syntax, list[_Row]]]) -> tuple[Syntax, list[_Row]]:
    scores = [_score(*reading) for reading in readings]
    best = [own for own, score in zip(readings, scores, strict=True) if score == max(scores)]
    marks = [word for word, mark in DELIMITERS.items() if any(mark == s.delimiter for s, _ in best)]
    if len(marks) > 1 and max(scores)[0] and max(scores)[1]:
        choices = " or ".join(f"--delimiter '{mark}'" for mark in marks)
        raise InputError(f"{name}: it reads equally well with either separator. Give {choices}.")
    return best[0]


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
    return _with_whole_words(rows) if syntax.delimiter == " " and not syntax.quoted else rows


def _with_whole_words(rows: list[_Row]) -> list[_Row]:
    """Joins the words before each row's numbers, unless a header has a name for each."""
    width = _width(rows)
    if any(len(row.cells) == width for row in rows if not any(row.numbers)):
        return rows
    # How many cells follow each row's last word, and how many start at its first decimal.
    tails = [[*row.numbers[::-1], 0].index(0) for row in rows]
    decimals = [len(row.cells) - [*map(_is_decimal, row.cells), True].index(True) for row in rows]
    dims = {tail for tail, own in zip(tails, decimals, strict=True) if tail == own}
    joined = []
    for row, tail, own in zip(rows, tails, decimals, strict=True):
        words = len(row.cells) - (own if tail not in dims and own in dims else tail)  # "Route 66"
        if words > 1 and tail > 1 and own <= tail < len(row.cells):
            cells = [" ".join(row.cells[:words]), *row.cells[words:]]
            row = _Row(cells, [0, *row.numbers[words:]], row.stop)
        joined.append(row)
    return joined


def _is_decimal(cell: str) -> bool:
    return "." in cell and count_numbers(cell) == 1


def _is_word(row: _Row, at: int) -> bool:
    return bool(row.cells[at]) and not row.numbers[at] and any(row.numbers)


def _width(rows: list[_Row]) -> int:
    """The number of cells in the rows that hold the most numbers, or else in most rows."""
    votes = Counter[int]()
    for row in rows:
        votes[len(row.cells)] += 1 + sum(row.numbers)
    return max(votes, key=lambda width: (votes[width], width))


def _score(syntax: Syntax, rows: list[_Row]) -> tuple[float, bool, int, int, int]:
    """A score for reading with this separator. The best finds most numbers in rows of one width."""
    width = _width(rows)
    even = [row for row in rows if len(row.cells) == width]
    numbers = sum(sum(row.numbers) for row in even)
    if syntax.delimiter == " " and 3 * numbers < width * len(rows):  # It is prose.
        return 0, False, 0, 0, 0
    # Spaces also find the numbers in IDs and text, and any line of numbers is one cell too.
    weight = 0.5 if width == 1 else 0.6 if syntax.delimiter == " " else 1
    if width == 1 and all(row.cells[0].startswith("[") for row in even):  # A list on each line.
        weight = 2
    words = sum(row.numbers.count(0) + row.cells[0].count('"') for row in even)
    return weight * numbers, width > 1, len(even), max(max(row.numbers) for row in even), -words


def _holds(rows: list[_Row], at: int) -> Holds:
    """What most cells of a column hold, so that a stray word does not cost a whole dimension."""
    filled = [row for row in rows if row.cells[at].lower() not in _NULLS]
    numeric = [row for row in filled if row.numbers[at]]
    if not numeric or 2 * len(numeric) < len(filled):
        return Holds.TEXT if filled else Holds.NOTHING
    if any(row.numbers[at] > 1 for row in numeric):
        return Holds.VECTORS
    whole = all(_INTEGER.fullmatch(row.cells[at]) for row in numeric)
    return Holds.INTEGERS if whole else Holds.FLOATS


def _header(
    name: str,
    rows: list[_Row],
    width: int,
    numeric: list[int],
    syntax: Syntax,
    given: LayoutOptions,
) -> tuple[list[str] | None, int]:
    """The names of the columns, if a row has them, and how many rows lie above the data."""

    def is_data(row: _Row) -> bool:
        if len(row.cells) != width:
            return all(row.numbers) or sum(row.numbers) > max(2, width // 2)
        return 2 * sum(bool(row.numbers[at]) for at in numeric) > len(numeric)

    first = next((at for at, row in enumerate(rows) if is_data(row)), len(rows))
    found = []
    for at, row in enumerate(rows[:first] if given.header is not False else ()):
        names = [row.cells[0].removeprefix("# "), *row.cells[1:]]  # As np.savetxt writes it.
        if len(names) == width - 1 > 1:  # A separator ends each line, or R left a name out.
            names = ["", *names] if rows[-1].cells[-1] else [*names, ""]
        named = sum(_is_name(names[at], at) for at in numeric) if len(names) == width else -1
        if 2 * named >= len(numeric) and not any(map(_is_decimal, row.cells)):
            known = bool({"id", "embedding"}.intersection(map(str.lower, names)))
            found.append((known, sum(map(bool, names)), at if numeric else -at, at, names))
    if found:
        *_, at, names = max(found)
        return names, at + 1 + (at + 1 < first and _is_units(rows[at + 1], names, numeric))
    if first < len(rows) and len(rows[first].cells) == width:
        stated = given.header
        if _numbers_are_names(name, rows[first:], syntax) if stated is None else stated:
            return rows[first].cells, first + 1

    def is_title(row: _Row) -> bool:
        """Whether a row above headerless data is a title. If in doubt, it is a bad record."""
        if syntax.delimiter == " " or row.cells[0].startswith("#"):
            return not any(map(_is_decimal, row.cells[1:]))
        return not any(row.numbers) and (
            len(row.cells) != width or (0 in numeric and not any(row.cells[1:]))
        )

    return None, next((at for at in range(first) if not is_title(rows[at])), first)


def _is_units(row: _Row, names: list[str], numeric: list[int]) -> bool:
    """Whether a row below the header gives units: one for all the numbers, and no ID."""
    ids = [at for at, name in enumerate(names) if name.lower() == "id"]
    if len(row.cells) != len(names) or any(row.numbers) or not ids:
        return False
    units = {row.cells[at] for at in numeric} - {""}
    return len(units) == 1 and row.cells[ids[0]] in ("", *units)


def _is_name(cell: str, at: int) -> bool:
    """Whether a cell can be a column's name. The first may be blank, as above pandas' index."""
    return cell.lower() not in _NULLS or not (at or cell)


def _numbers_are_names(name: str, rows: list[_Row], syntax: Syntax) -> bool:
    """Whether a first row such as `0,1,2` or `id,0,1,2` is a header."""
    top, *below = rows
    cells = [cell for cell, count in zip(top.cells, top.numbers, strict=True) if count]
    if len(cells) < 2 or not all(_INTEGER.fullmatch(cell) and len(cell) < 10 for cell in cells):
        return False
    numbers, many = list(map(int, cells)), len(cells) >= LEAST_FAMILY
    rising = all(a < b for a, b in pairwise(numbers))
    counting = (rising or many) and sorted(numbers) in ([*range(n, n + len(cells))] for n in (0, 1))
    texts = [cell.lower() for cell, count in zip(top.cells, top.numbers, strict=True) if not count]
    if (rising or counting) and ("id" in texts or not top.cells[0]):
        return True
    if not (counting or (rising and many)) or (texts and syntax.delimiter == " "):
        return False
    values = (c for row in below for c, n in zip(row.cells, row.numbers, strict=True) if n)
    if counting and not all(map(_INTEGER.fullmatch, values)):
        return True
    raise InputError(
        f"{name}: its first row, {', '.join(top.cells[:3])} and so on, may be a header or a row "
        "of data. Give --header yes or --header no."
    )
