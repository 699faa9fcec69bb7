"""The order in which `dedup` takes the rows: by each key of `prefer`, and then as they came."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.export.ids import ids_in
from graphbuild.progress import log
from graphbuild.sources.memory.series import as_arrow, by_index, by_position, own_column
from graphbuild.sources.side_column import read_column
from graphbuild.storage.checksums import StoredFile
from graphbuild.units import counted

_KINDS = ("integer", "floating", "decimal", "boolean", "timestamp", "date", "time", "duration")


class Key(NamedTuple):
    # The values in the order of the rows, or what must still be looked up: a column's name, or a
    # pandas Series for rows that have no pandas index.
    values: Any
    ascending: bool = False  # Whether the lowest is preferred.


def keys_in(prefer: Any) -> list[Key]:
    def key(given: Any) -> Key:
        name, _, way = given.rpartition(":") if isinstance(given, str) else ("", "", "")
        is_sorted = name and way.lower() in ("asc", "desc")
        return Key(name, way.lower() == "asc") if is_sorted else Key(given)

    is_several = isinstance(prefer, list | tuple) and len(prefer) and hasattr(prefer[0], "__len__")
    is_several = is_several and not isinstance(prefer[0], list | tuple | bytes)
    return [] if prefer is None else list(map(key, prefer if is_several else [prefer]))


def columns_of(keys: list[Key], data: Any) -> tuple[str, ...]:
    """The columns of `data` that the keys name or equal, which are no part of the vectors."""
    named = [own if isinstance(own, str) else own_column(own, data, "prefer") for own, _ in keys]
    return tuple(name for own in named for name in ([own] if isinstance(own, str) else own))


def checked_preference(keys: list[Key], data: Any, two_sets: bool) -> list[Key]:
    """Checks the keys as far as that can be done before the inputs are read."""
    if keys and two_sets:
        log.warning("Against a second set the order of the rows is of no account; ignoring prefer.")
        return []
    rows = data[1] if isinstance(data, tuple) and len(data) == 2 else data

    def checked(values: Any) -> Any:
        waits = isinstance(values, str) or (hasattr(values, "iloc") and not hasattr(rows, "iloc"))
        return values if waits else _sortable(by_index(values, rows, "prefer"))

    return [Key(checked(values), ascending) for values, ascending in keys]


def ranks_of(
    keys: list[Key], inputs: Any, rows: int, ids: StoredFile, settings: Settings
) -> np.ndarray:
    """Each row's place in the order, as int32. `keys` come from `checked_preference`."""
    order = None
    for values, ascending in reversed(
        keys
    ):  # Each sort is stable, so one column is held at a time.
        if isinstance(values, str):
            nodes = pa.chunked_array(ids_in(ids))
            column = read_column(inputs, values, settings=settings, nodes=nodes)
            values = _sortable(column, f"The column {values!r}")
            del nodes, column
        elif hasattr(values, "iloc"):
            values = _sortable(_by_ids(values, pa.chunked_array(ids_in(ids))))
        order = _sorted(order, values, ascending, rows)
    ranks = np.arange(rows, dtype=np.int32)
    if order is not None:
        ranks[order] = ranks.copy()
    return ranks


def _by_ids(prefer: Any, ids: pa.ChunkedArray) -> Any:
    """Puts a pandas Series in the order of the rows, by looking up their IDs in its index."""
    index, own = prefer.index, ids.to_pandas()
    numbered = pa.types.is_integer(ids.type) and np.array_equal(own, np.arange(len(own)))
    labelled = index.name is not None or type(index).__name__ != "RangeIndex"
    if labelled and not numbered and index.is_unique and own.isin(index).all():
        return prefer.reindex(own)
    if index.dtype.kind in "iu" and index.is_monotonic_increasing:
        return prefer
    raise InputError(
        f"The index of prefer is neither in order nor the rows' IDs. {by_position('prefer')}"
    )


def _sortable(prefer: Any, name: str = "prefer") -> pa.ChunkedArray:
    """The values of a list, array, series or tensor, if they are of a kind that can be ranked."""
    values = as_arrow(prefer, name, "score")
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if values.type == pa.float16() or not len(values):  # Arrow cannot sort those types.
        return pa.chunked_array([values.to_numpy().astype(np.float32)])
    if not any(getattr(pa.types, f"is_{kind}")(values.type) for kind in _KINDS):
        raise InputError(
            f"{name} holds values of the type {values.type}, which do not say which row is better. "
            "Give numbers, booleans or dates: the highest is kept."
        )
    return values


def _sorted(
    order: np.ndarray | None, values: pa.ChunkedArray, ascending: bool, rows: int
) -> np.ndarray:
    """The rows of `order`, stably sorted by their values. Those with no value come last."""
    if len(values) != rows:
        raise InputError(
            f"prefer has {len(values):,} values, and there are {rows:,} rows. Give one for each "
            "row that was read, in their order; or give the name of a column."
        )
    import pyarrow.compute as pc

    missing = pc.is_null(values, nan_is_null=True)
    if count := pc.sum(missing).as_py():
        log.warning("Taking last the %s with no value to prefer by.", counted(count, "row"))
        values = pc.if_else(missing, pa.nulls(1, values.type)[0], values)
    values = (values if order is None else values.take(order)).combine_chunks()
    places = pc.array_sort_indices(values, order="ascending" if ascending else "descending")
    places = np.frombuffer(places.buffers()[1], np.int64, rows)
    return places.astype(np.int32) if order is None else order[places]
