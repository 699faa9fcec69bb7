"""The order in which `dedup` takes the rows: the highest `prefer` first, then in input order."""

from typing import Any

import numpy as np
import pyarrow as pa

from graphbuild.config import Settings
from graphbuild.errors import InputError
from graphbuild.export.ids import ids_in
from graphbuild.progress import log
from graphbuild.sources.side_column import read_column
from graphbuild.storage.checksums import StoredFile
from graphbuild.units import counted

_KINDS = ("integer", "floating", "decimal", "boolean", "timestamp", "date", "time", "duration")
_BY_POSITION = "Give it the rows' index; or to take it by position, give prefer.to_numpy()."


def columns_of(prefer: Any, data: Any) -> tuple[str, ...]:
    """The column of `data` that `prefer` names or equals, which is no part of the vectors."""
    if isinstance(prefer, str):
        return (prefer,)
    name = getattr(prefer, "name", None)
    if hasattr(prefer, "equals") and name is not None and name in getattr(data, "columns", ()):
        return (str(name),) * bool(data[name].equals(_by_index(prefer, data)))
    return ()


def checked_preference(prefer: Any, data: Any, two_sets: bool) -> Any:
    """Checks `prefer` as far as that can be done before the inputs are read.

    Returns None, the values in the order of the rows, or what `ranks_of` must still look up: a
    column's name, or a pandas Series for rows that have no pandas index.
    """
    if prefer is not None and two_sets:
        log.warning("Against a second set the order of the rows is of no account; ignoring prefer.")
        return None
    if prefer is None or isinstance(prefer, str):
        return prefer
    rows = data[1] if isinstance(data, tuple) and len(data) == 2 else data
    if hasattr(prefer, "iloc") and not hasattr(rows, "iloc"):
        return prefer
    return _sortable(_by_index(prefer, rows))


def ranks_of(
    prefer: Any, inputs: Any, rows: int, ids: StoredFile, settings: Settings
) -> np.ndarray:
    """Each row's place in the order, as int32. `prefer` comes from `checked_preference`."""
    if isinstance(prefer, str):
        values = read_column(inputs, prefer, settings=settings, nodes=pa.chunked_array(ids_in(ids)))
        prefer = _sortable(values, f"The column {prefer!r}")
    elif hasattr(prefer, "iloc"):
        prefer = _sortable(_by_ids(prefer, pa.chunked_array(ids_in(ids))))
    return _ranks(prefer, rows)


def _by_ids(prefer: Any, ids: pa.ChunkedArray) -> Any:
    """Puts a pandas Series in the order of the rows, by looking up their IDs in its index."""
    index, own = prefer.index, ids.to_pandas()
    numbered = pa.types.is_integer(ids.type) and np.array_equal(own, np.arange(len(own)))
    labelled = index.name is not None or type(index).__name__ != "RangeIndex"
    if labelled and not numbered and index.is_unique and own.isin(index).all():
        return prefer.reindex(own)
    if index.dtype.kind in "iu" and index.is_monotonic_increasing:
        return prefer
    raise InputError(f"The index of prefer is neither in order nor the rows' IDs. {_BY_POSITION}")


def _by_index(prefer: Any, rows: Any) -> Any:
    """Puts a pandas Series in the order of a pandas table's rows. Anything else stays as it is."""
    if not (hasattr(prefer, "iloc") and hasattr(rows, "iloc")) or prefer.index.equals(rows.index):
        return prefer
    if prefer.index.is_unique and rows.index.isin(prefer.index).all():
        return prefer.reindex(rows.index)
    raise InputError(f"The index of prefer does not have each row's label once. {_BY_POSITION}")


def _sortable(prefer: Any, name: str = "prefer") -> pa.ChunkedArray:
    """The values of a list, array, series or tensor, if they are of a kind that can be ranked."""
    if hasattr(prefer, "detach"):
        prefer = prefer.detach().cpu().double()
    try:
        if not isinstance(prefer, pa.Array | pa.ChunkedArray):
            is_plain = hasattr(prefer, "__array__") and not hasattr(prefer, "isna")
            prefer = pa.array(np.asanyarray(prefer) if is_plain else prefer)
    except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
        raise InputError(
            f"{name} cannot be read ({error}). Give one score for each row, or a column's name."
        ) from None
    values = pa.chunked_array([prefer]) if isinstance(prefer, pa.Array) else prefer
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


def _ranks(values: pa.ChunkedArray | None, rows: int) -> np.ndarray:
    """Ranks the rows by falling value. Those with no value come last."""
    places = np.arange(rows, dtype=np.int32)
    if values is None:
        return places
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
    ranks = np.empty_like(places)
    order = pc.array_sort_indices(values.combine_chunks(), order="descending")  # It is stable.
    ranks[np.frombuffer(order.buffers()[1], np.int64, rows)] = places
    return ranks
