"""Whole rows of a table that can only be read one column at a time."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuild.errors import InputError
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import quote


def by_column(source: Any, options: ReadOptions) -> Iterator[pa.Table]:
    heading = source.heading(options)
    stored = [at for at in range(len(heading.names)) if at not in heading.nested]
    columns = (source.column(at, options) for at in stored)
    return side_by_side(source.name, [heading.names[at] for at in stored], columns)


def side_by_side(source: str, names: list[str], columns: Iterable[Any]) -> Iterator[pa.Table]:
    """Each column yields its values in batches."""
    for chunks in zip_longest(*columns, fillvalue=()):
        if len(set(map(len, chunks))) > 1:
            raise InputError(
                f"{source}: its columns have different lengths, so they are no table. "
                "Leave out --kept, and select the rows by the result's column `keep`."
            )
        yield pa.table([_arrow(*own, source) for own in zip(chunks, names, strict=True)], names)


def _arrow(values: Any, name: str, source: str) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        if isinstance(values, np.ndarray) and values.ndim > 1:
            return pa.FixedSizeListArray.from_arrays(values.reshape(-1), values[0].size)
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(
            f"{source}: Parquet cannot hold the column {quote(name)} ({error}). Give it one type."
        ) from None
