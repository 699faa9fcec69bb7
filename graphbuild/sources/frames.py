"""Tables in the caller's memory: pandas, Polars, Arrow, and Hugging Face's data sets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphbuild.progress import log
from graphbuild.sources.arrays import Array
from graphbuild.sources.faults import quote
from graphbuild.sources.heading import SCALARS, Columns, Heading, Holds, columns_in, holds_of
from graphbuild.sources.options import ReadOptions
from graphbuild.sources.slicing import sliced

SAMPLE_ROWS = 1024  # Among them, the first values that are not null show what a column holds.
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
    """An Arrow table. Once its columns are chosen, any frame is read as an `Array`."""

    format = "frame"

    def __init__(self, name: str, table: Any) -> None:
        self.name, self._table = name, table

    def heading(self, options: ReadOptions) -> Heading:
        from graphbuild.sources.tables import heading_of_sample

        return heading_of_sample(self._sample(), len(self._table))

    def column(self, at: int, options: ReadOptions) -> Iterator[Any]:
        values = self._column(at)
        for start in range(0, len(values), COLUMN_ROWS):
            yield sliced(values, slice(start, start + COLUMN_ROWS))

    def as_matrix(self, options: ReadOptions) -> Array | None:
        """A frame of numbers alone as the plain matrix that `build_graph_from_config` reads."""
        heading, stored = self.heading(options), range(self._table.shape[1])
        if not hasattr(self._table, "__array__") or any(
            heading.holds[at] not in SCALARS for at in stored
        ):
            return None
        if options.id_feature.lower() in map(str.lower, heading.names):
            log.warning(
                "In %s every column is a dimension, and %s is not read as the ID. For that, call "
                "graphbuild.build, or give a pair (ids, vectors).",
                *(self.name, quote(options.id_feature)),
            )
        return Array(self.name, self._matrix(list(stored)))

    def with_columns(self, chosen: Columns, options: ReadOptions) -> Array:
        heading = self.heading(options)
        if heading.empty:
            return Array(self.name, [])
        columns = columns_in(self.name, heading, replace(options, columns=chosen))
        ids = None
        if columns.id is not None:
            ids = heading.ranges.get(columns.id) or self._column(columns.id)
        if columns.is_wide:
            return Array(self.name, self._matrix(list(columns.embedding)), ids)
        return Array(self.name, self._column(columns.embedding[0]), ids)

    def _sample(self) -> Any:
        return self._table.slice(0, SAMPLE_ROWS)

    def _column(self, at: int) -> Any:
        return self._table.column(at)

    def _matrix(self, positions: list[int]) -> _Sliced:
        """Its slices are 2-D arrays, with NaN for a null."""
        from graphbuild.sources.columns import matrix_of

        columns = list(map(self._column, positions))
        return _Sliced(len(self._table), lambda rows: matrix_of([sliced(c, rows) for c in columns]))


class _Pandas(Frame):
    """The levels of its index follow its columns. Arrow is not asked to convert any of it."""

    def heading(self, options: ReadOptions) -> Heading:
        frame = self._table
        names = list(map(str, frame.columns))
        holds = [_KINDS.get(dtype.kind) or self._holds(at) for at, dtype in enumerate(frame.dtypes)]
        for level in frame.index.names:
            if level is not None and str(level) not in names:
                names, holds = [*names, str(level)], [*holds, Holds.OTHER]
        return Heading(names, holds, empty=not len(frame))

    def _holds(self, at: int) -> Holds:
        return holds_of(self._column(at).iloc[:SAMPLE_ROWS].dropna().iloc[:16].tolist())

    def _column(self, at: int) -> Any:
        frame = self._table
        if at < frame.shape[1]:
            return frame.iloc[:, at]
        name = self.heading(ReadOptions()).names[at]
        return frame.index.get_level_values(list(map(str, frame.index.names)).index(name))

    def _matrix(self, positions: list[int]) -> _Sliced:
        frame = self._table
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
    """It is sliced through its own interface, which applies any shuffle or selection."""

    def _sample(self) -> Any:
        return self._table.with_format("arrow")[:SAMPLE_ROWS]

    def _column(self, at: int) -> Any:
        alone = self._table.select_columns(self._table.column_names[at]).with_format("arrow")
        return _Sliced(len(alone), lambda rows: alone[rows].column(0))


def frame_class(item: Any) -> type[Frame] | None:
    # By library too: beside PyTorch, Hugging Face's streams derive from its `Dataset`.
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(item).__mro__}
    known = {
        ("pandas", "DataFrame"): _Pandas,
        ("polars", "DataFrame"): _Polars,
        ("datasets", "Dataset"): _HuggingFace,
        ("pyarrow", "_Tabular"): Frame,
    }
    return next((frame for kind, frame in known.items() if kind in kinds), None)
