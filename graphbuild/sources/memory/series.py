"""One value for each row, given beside the inputs: a list, an array, a series or a tensor."""

from typing import Any

import numpy as np

from graphbuild.errors import InputError


def by_position(name: str) -> str:
    return f"Give it the rows' index; or to take it by position, give {name}.to_numpy()."


def by_index(values: Any, rows: Any, name: str) -> Any:
    """Puts a pandas Series in the order of a pandas table's rows. Anything else stays as it is."""
    rows = rows[1] if isinstance(rows, tuple) and len(rows) == 2 else rows
    if not (hasattr(values, "iloc") and hasattr(rows, "iloc")) or values.index.equals(rows.index):
        return values
    if values.index.is_unique and rows.index.isin(values.index).all():
        return values.reindex(rows.index)
    raise InputError(
        f"The index of {name} does not have each row's label once. {by_position(name)}"
    )


def own_column(values: Any, data: Any, name: str) -> tuple[str, ...]:
    """The column of `data` that these values are, which is then no part of the vectors."""
    own = getattr(values, "name", None)
    if hasattr(values, "equals") and own is not None and own in getattr(data, "columns", ()):
        return (str(own),) * bool(data[own].equals(by_index(values, data, name)))
    return ()


def as_arrow(values: Any, name: str, each: str) -> Any:
    """A chunked array. `each` says what a value is, for a message."""
    import pyarrow as pa

    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    try:
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            is_plain = hasattr(values, "__array__") and not hasattr(values, "isna")
            values = pa.array(np.asanyarray(values) if is_plain else values)
    except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
        raise InputError(
            f"{name} cannot be read ({error}). Give one {each} for each row, or a column's name."
        ) from None
    return pa.chunked_array([values]) if isinstance(values, pa.Array) else values
