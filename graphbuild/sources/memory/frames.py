"""Tables in the caller's memory: pandas, Polars, Arrow, and Hugging Face's data sets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np

from graphbuild.sources.memory.arrays import Array
from graphbuild.sources.memory.slices import library_of, sliced
from graphbuild.sources.records.heading import Columns, Heading, Holds
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.tables.choice import columns_in
from graphbuild.sources.tables.python_values import field_of, fields_of, holds_of

SAMPLE_ROWS = 1024  # The first values in these rows that are not null show what a column holds.
COLUMN_ROWS = 16384
_KINDS = {"f": Holds.FLOATS, "i": Holds.INTEGERS, "u": Holds.INTEGERS, "b": Holds.BOOLEANS}


@dataclass(frozen=True)
class _Sliced:
    count: int
    take: Callable[[slice], Any]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: slice) -> Any:
        return self.take(rows)


class Frame:
    """An Arrow table, and the base of other frames. `with_columns` turns it into an `Array`."""

    format = "frame"

    def __init__(self, name: str, table: Any) -> None:
        self.name, self._table = name, table

    def __len__(self) -> int:
        return len(self._table)

    def heading(self, options: ReadOptions) -> Heading:
        from graphbuild.sources.tables.arrow import heading_of_sample

        return heading_of_sample(self._sample(), len(self._table))

    def column(self, at: int, options: ReadOptions) -> Iterator[Any]:
        values = self._field(self.heading(options), at)
        for start in range(0, len(values), COLUMN_ROWS):
            yield sliced(values, slice(start, start + COLUMN_ROWS))

    def tables(self, options: ReadOptions) -> Iterator[Any]:
        from graphbuild.sources.tables.by_column import by_column

        return by_column(self, options)

    def with_columns(self, chosen: Columns, options: ReadOptions) -> Array:
        heading = self.heading(options)
        if heading.empty:
            return Array(self.name, [])
        columns = columns_in(self.name, heading, replace(options, columns=chosen))
        ids = None if columns.id is None else self._field(heading, columns.id)
        if not columns.is_wide:
            return Array(self.name, self._field(heading, columns.embedding[0]), ids)
        if heading.nested.keys() & set(columns.embedding):
            return Array(
                self.name,
                _side_by_side([self._field(heading, at) for at in columns.embedding]),
                ids,
            )
        return Array(self.name, self._matrix(list(columns.embedding)), ids)

    def last_texts(self, options: ReadOptions) -> Iterator[bytes]:
        """The last row's cells of text."""
        heading = self.heading(options)
        for at in (at for at, holds in enumerate(heading.holds) if holds == Holds.TEXT):
            values = self._field(heading, at)
            for cell in sliced(values, slice(max(0, len(values) - 1), len(values))):
                yield str(cell).encode(errors="replace")

    def _field(self, heading: Heading, at: int) -> Any:
        """The values of column `at`, which may be stored, nested in another, or a range."""
        stored, keys = heading.place(at)
        values = heading.ranges.get(at) or self._column(stored)

        def take(rows: slice) -> Any:
            if library_of(some := sliced(values, rows)) != "pyarrow":
                return [field_of(value, keys) for value in some]
            from graphbuild.sources.tables.columns import field_in

            return field_in(some, keys)

        return _Sliced(len(values), take) if keys else values

    def _sample(self) -> Any:
        return self._table.slice(0, SAMPLE_ROWS)

    def _column(self, at: int) -> Any:
        return self._table.column(at)

    def _matrix(self, positions: list[int]) -> _Sliced:
        return _side_by_side(list(map(self._column, positions)))


def _side_by_side(columns: list[Any]) -> _Sliced:
    """A lazy matrix of these columns. Its slices are 2-D arrays, with NaN for a null."""

    def take(rows: slice) -> np.ndarray:
        from graphbuild.sources.tables.columns import matrix_of

        some = [sliced(column, rows) for column in columns]
        if library_of(some[0]) == "pyarrow":
            return matrix_of(some)
        return np.array(
            [[x if isinstance(x, Number) else np.nan for x in own] for own in some], float
        ).T

    return _Sliced(len(columns[0]), take)


class Lists(Frame):
    """A table held as a dict from each column's name to a list of Python values."""

    def __init__(self, name: str, table: dict[str, list[Any]], about: Heading) -> None:
        """`about` supplies the heading's other fields; `names` and `holds` come from `table`."""
        super().__init__(name, list(table.values()))
        firsts = [
            [value for value in own[:SAMPLE_ROWS] if value is not None] for own in self._table
        ]
        self._heading = replace(
            about, names=list(table), holds=[holds_of(own[:16]) for own in firsts]
        ).with_fields(lambda at: fields_of(firsts[at][:64]))

    def heading(self, options: ReadOptions) -> Heading:
        return self._heading

    def _column(self, at: int) -> Any:
        return self._table[at]


class _Pandas(Frame):
    """A pandas frame, read without Arrow. The levels of its index count as its last columns."""

    def heading(self, options: ReadOptions) -> Heading:
        frame = self._table
        names = list(map(str, frame.columns))
        holds = [
            _KINDS.get(dtype.kind) or holds_of(self._firsts(at))
            for at, dtype in enumerate(frame.dtypes)
        ]
        for name, _ in self._levels():
            names, holds = [*names, name], [*holds, Holds.TEXT]
        levels = {str(name) for name in frame.index.names if name is not None}
        index = [at for at, name in enumerate(names) if name in levels or at >= frame.shape[1]]
        heading = Heading(names, holds, empty=not len(frame), index=tuple(index))
        return heading.with_fields(lambda at: fields_of(self._firsts(at)))

    def _levels(self) -> list[tuple[str, Any]]:
        """The levels of the index that have a name or hold text, and are not columns too."""
        index, found = self._table.index, []
        for number, name in enumerate(index.names):
            level = index.get_level_values(number)
            if name is None and any(isinstance(label, str) for label in (*level[:1], *level[-1:])):
                name = f"__index_level_{number}__"
            if name is not None and name not in self._table.columns:
                found.append((str(name), level))
        return found

    def _firsts(self, at: int) -> list[Any]:
        return self._column(at).iloc[:SAMPLE_ROWS].dropna().iloc[:16].tolist()

    def _column(self, at: int) -> Any:
        frame = self._table
        return frame.iloc[:, at] if at < frame.shape[1] else self._levels()[at - frame.shape[1]][1]

    def _matrix(self, positions: list[int]) -> _Sliced:
        frame = self._table
        if any(kind == np.dtype(object) for kind in frame.dtypes.iloc[positions]):
            return _side_by_side([self._column(at).to_numpy(object) for at in positions])
        plain = all(
            isinstance(t, np.dtype) and t.kind in "fiu" for t in frame.dtypes.iloc[positions]
        )
        how = {} if plain else {"dtype": np.float64, "na_value": np.nan}
        return _Sliced(len(frame), lambda rows: frame.iloc[rows].iloc[:, positions].to_numpy(**how))


class _Polars(Frame):
    def _sample(self) -> Any:
        return self._table.head(SAMPLE_ROWS).to_arrow()

    def _column(self, at: int) -> Any:
        return self._table.to_series(at)

    def _matrix(self, positions: list[int]) -> _Sliced:
        chosen = self._table[:, positions]
        return _Sliced(len(chosen), lambda rows: chosen[rows].to_numpy())


class _HuggingFace(Frame):
    """A Hugging Face data set. Its own interface slices it, and so applies any shuffle."""

    def _sample(self) -> Any:
        return self._table.with_format("arrow")[:SAMPLE_ROWS]

    def _column(self, at: int) -> Any:
        alone = self._table.select_columns(self._table.column_names[at]).with_format("arrow")
        return _Sliced(len(alone), lambda rows: alone[rows].column(0))


def frame_class(item: Any) -> type[Frame] | None:
    # The library counts too, as a Hugging Face stream may derive from PyTorch's `Dataset`.
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(item).__mro__}
    known = {
        ("pandas", "DataFrame"): _Pandas,
        ("polars", "DataFrame"): _Polars,
        ("datasets", "Dataset"): _HuggingFace,
        ("pyarrow", "_Tabular"): Frame,
    }
    return next((frame for kind, frame in known.items() if kind in kinds), None)
