"""The order in which rows are taken: by falling preference, and then as they came."""

from typing import Any

import numpy as np
import pyarrow as pa

from graphbuild.errors import InputError
from graphbuild.progress import log
from graphbuild.units import counted

_KINDS = ("integer", "floating", "decimal", "boolean", "timestamp", "date", "time", "duration")
_BY_POSITION = "Give it the rows' index; or to take it by position, give prefer.to_numpy()."


def columns_of(prefer: Any, data: Any) -> tuple[str, ...]:
    """The column that `prefer` names, or is. That column is no dimension."""
    if isinstance(prefer, str):
        return (prefer,)
    name = getattr(prefer, "name", None)
    if hasattr(prefer, "equals") and name is not None and name in getattr(data, "columns", ()):
        return (str(name),) * bool(data[name].equals(_aligned(prefer, data)))
    return ()


def by_index_of(data: Any, prefer: Any) -> Any:
    """A pandas Series as scores in the order of the rows, if `data` has an index. Else `prefer`."""
    rows = data[1] if isinstance(data, tuple) and len(data) == 2 else data
    if hasattr(prefer, "iloc") and hasattr(rows, "iloc"):
        return as_scores(_aligned(prefer, rows))
    return prefer


def by_ids(prefer: Any, ids: pa.ChunkedArray) -> Any:
    """A pandas Series in the order of rows that have no pandas index, only these IDs."""
    index, own = prefer.index, ids.to_pandas()
    numbered = pa.types.is_integer(ids.type) and np.array_equal(own, np.arange(len(own)))
    labelled = index.name is not None or type(index).__name__ != "RangeIndex"
    if labelled and not numbered and index.is_unique and own.isin(index).all():
        return prefer.reindex(own)
    if index.dtype.kind in "iu" and index.is_monotonic_increasing:
        return prefer
    raise InputError(f"The index of prefer is neither in order nor the rows' IDs. {_BY_POSITION}")


def _aligned(prefer: Any, rows: Any) -> Any:
    if not (hasattr(prefer, "iloc") and hasattr(rows, "iloc")) or prefer.index.equals(rows.index):
        return prefer
    if prefer.index.is_unique and rows.index.isin(prefer.index).all():
        return prefer.reindex(rows.index)
    raise InputError(f"The index of prefer does not have each row's label once. {_BY_POSITION}")


def as_scores(prefer: Any, name: str = "prefer") -> pa.ChunkedArray:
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
    scores = pa.chunked_array([prefer]) if isinstance(prefer, pa.Array) else prefer
    if pa.types.is_dictionary(scores.type):
        scores = scores.cast(scores.type.value_type)
    if scores.type == pa.float16() or not len(scores):  # Arrow cannot sort those types.
        return pa.chunked_array([scores.to_numpy().astype(np.float32)])
    if not any(getattr(pa.types, f"is_{kind}")(scores.type) for kind in _KINDS):
        raise InputError(
            f"{name} holds values of the type {scores.type}, which do not say which row is better. "
            "Give numbers, booleans or dates: the highest is kept."
        )
    return scores


def ranks_by(scores: pa.ChunkedArray | None, rows: int) -> np.ndarray:
    """Each row's place in the order, as int32. Rows with no score come last."""
    places = np.arange(rows, dtype=np.int32)
    if scores is None:
        return places
    if len(scores) != rows:
        raise InputError(
            f"prefer has {len(scores):,} values, and there are {rows:,} rows. Give one for each "
            "row that was read, in their order; or give the name of a column."
        )
    import pyarrow.compute as pc

    missing = pc.is_null(scores, nan_is_null=True)
    if count := pc.sum(missing).as_py():
        log.warning("Taking last the %s with no value to prefer by.", counted(count, "row"))
        scores = pc.if_else(missing, pa.nulls(1, scores.type)[0], scores)
    ranks = np.empty_like(places)
    order = pc.array_sort_indices(scores.combine_chunks(), order="descending")  # It is stable.
    ranks[np.frombuffer(order.buffers()[1], np.int64, rows)] = places
    return ranks
