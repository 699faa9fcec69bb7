"""CSV, TSV and their kin, and the text of word2vec and GloVe, parsed by Arrow."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from graphbuild.sources.formats.dialect import dialect_of
from graphbuild.sources.formats.text_table import LayoutOptions, TextTable
from graphbuild.sources.records.heading import Columns, Holds
from graphbuild.sources.records.ids import Ids
from graphbuild.sources.records.text import plain_spelling
from graphbuild.sources.tables import totals
from graphbuild.sources.tables.columns import ids_of

_UNIT_SEPARATOR = "\x1f"


class Delimited:
    def __init__(self, name: str, head: bytes, whole: bool, given: LayoutOptions) -> None:
        dialect = dialect_of(name, head, whole, given)
        self.syntax, self.heading, self.start, self.stated_rows = dialect[:4]
        self._dialect, mark = dialect, re.escape(self.syntax.delimiter).encode()
        label = rb'(^|%b) *"?%b"? *(%b|\s*$)' % (mark, totals.LABEL, mark)
        self.total = None if dialect.words else re.compile(label)

    def parse(self, text: memoryview, count: int, columns: Columns) -> pa.Table:
        _, delimiter, quoted = self.syntax
        if delimiter == " " and not quoted:
            trimmed = bytes(text).replace(b" \n", b"\n")  # As fastText ends its lines.
            with suppress(ValueError):
                return self._table(trimmed, count, columns, delimiter, False)
            lines = map(self._with_separators, trimmed.split(self.syntax.newline.encode()))
            return self._table(b"\n".join(lines), count, columns, _UNIT_SEPARATOR, False)
        try:
            return self._table(text, count, columns, delimiter, True)
        except ValueError:
            if count == 1:  # Its quote may be plain text, as TSV files often have it.
                with suppress(ValueError):
                    return self._table(text, count, columns, delimiter, False)
            raise

    def whole(self, text: memoryview, count: int, columns: Columns) -> pa.Table:
        names, holds, chosen = self.heading.names, self.heading.holds, columns.stored
        unused = {*chosen, *self._dialect.margins}
        columns = columns._replace(others=tuple(sorted(set(range(len(names))) - unused)))
        cells = dict(zip(columns.stored, self.parse(text, count, columns).columns, strict=True))
        typed = [self._typed(cells[at], holds[at]) for at in sorted(cells)]
        return pa.table(typed, [names[at] for at in sorted(cells)])

    def _typed(self, cells: pa.ChunkedArray, holds: Holds) -> pa.ChunkedArray:
        """As numbers, if that loses nothing. So "007" stays text."""
        if cells.type != pa.string():
            return cells
        given = pc.if_else(pc.equal(cells, ""), None, cells)
        with suppress(pa.ArrowInvalid):
            if holds == Holds.FLOATS:
                plain = pc.replace_substring(given, self._dialect.decimal_point, ".")
                return pc.ascii_trim_whitespace(plain).cast(pa.float64())
            if holds == Holds.INTEGERS and given.cast(pa.int64()).cast(pa.string()) == given:
                return given.cast(pa.int64())
        try:
            cells.validate(full=True)
        except pa.ArrowInvalid:
            return cells.cast(pa.binary())
        return cells

    def ids_of(self, column: pa.Array) -> Ids:
        return ids_of(column) if self._dialect.words else ids_from_text(column)

    def _with_separators(self, line: bytes) -> bytes:
        """Separates a line's cells by `_UNIT_SEPARATOR`, not spaces. Its word may hold spaces."""
        cells = line.rsplit(None, len(self.heading.names) - 1)
        if cells and re.search(rb" [-+]?\d*\.\d+$", cells[0]):  # A surplus value, not a word.
            cells = line.split()
        return _UNIT_SEPARATOR.encode().join(cells).lstrip(b" ")

    def _table(
        self, text: bytes | memoryview, count: int, columns: Columns, delimiter: str, quoted: bool
    ) -> pa.Table:
        types = dict.fromkeys(map(str, columns.stored), pa.string())
        wide = list(map(str, columns.embedding)) if columns.embedding and columns.is_wide else []
        margins = [str(at) for at in self._dialect.margins if at not in columns.stored]
        types = types | dict.fromkeys(margins, pa.string())
        read = partial(self._read, text, delimiter, quoted)
        try:
            table = read(types | dict.fromkeys(wide, pa.float64()))
        except pa.ArrowInvalid as error:
            try:
                table = self._parse_in_python(read(types), wide)
            except ValueError:
                raise ValueError(self._reworded(str(error))) from None
        if len(table) != count:
            raise ValueError("a quote or a carriage return is out of place")
        if any(cell.strip() for name in margins for cell in table[name].unique().to_pylist()):
            raise ValueError("it has a value in a column that is empty in the first rows")
        table = table.drop_columns(margins)
        if columns.id in self._dialect.whole:
            ids = pc.replace_substring_regex(table.column(0), r"^(-?\d+)[.,]0$", r"\1")
            table = table.set_column(0, "id", ids)
        return table

    def _read(self, text: Any, delimiter: str, quoted: bool, types: dict[str, Any]) -> pa.Table:
        names = list(map(str, range(len(self.heading.names))))
        return pa.csv.read_csv(
            pa.py_buffer(text),
            pa.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            pa.csv.ParseOptions(
                delimiter=delimiter, quote_char=quoted and '"', newlines_in_values=quoted
            ),
            pa.csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                decimal_point=self._dialect.decimal_point,
                include_columns=list(types),
            ),
        )

    def _parse_in_python(self, cells: pa.Table, wide: list[str]) -> pa.Table:
        """Parses the dimensions in Python, which knows more ways to write a number than Arrow."""
        swap = str.maketrans(",.", ".,") if self._dialect.decimal_point == "," else {}
        found = {name: cells[name] for name in cells.column_names}
        for name in wide:
            texts = [
                plain_spelling(cell).strip().translate(swap) for cell in cells[name].to_pylist()
            ]
            found[name] = pa.array(texts, pa.string()).cast(pa.float64())
        return pa.table(found)

    def _reworded(self, message: str) -> str:
        if found := re.search(r"Expected (\d+) columns, got (\d+)", message):
            return f"it has {found[2]} cells, and the first rows have {found[1]}"
        if found := re.search(r"column #(\d+).*invalid value ('.*')", message):
            hint = " (if it is one, give --decimal ',')" * bool(
                re.fullmatch(r"'-?\d+,\d+'", found[2])
            )
            return (
                f"{found[2]} in column '{self.heading.names[int(found[1])]}' is not a number{hint}"
            )
        return message


def ids_from_text(cells: pa.Array) -> Ids:
    """IDs from text cells: integers if all are written as Python would, so "007" stays text."""
    if not ids_of(cells).lengths.all():
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
    with suppress(pa.ArrowInvalid):
        if (numbers := cells.cast(pa.int64())).cast(cells.type) == cells:
            cells = numbers
    return replace(ids_of(cells), untyped=True)


FORMAT = TextTable(Delimited)
