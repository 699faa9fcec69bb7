"""The values that one source has in a column or a feature, for each of its records."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuild.errors import InputError
from graphbuild.sources import alignment
from graphbuild.sources.files.file import File
from graphbuild.sources.records.batch import Span
from graphbuild.sources.records.faults import Fault
from graphbuild.sources.records.ids import Kind
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.quotes import listed, quote


def format_of(source: Any, options: ReadOptions | None = None) -> str:
    return source.inspect(options or ReadOptions())[0] if isinstance(source, File) else ""


def values_in(source: Any, name: str, options: ReadOptions) -> Iterator[pa.Array]:
    heading = source.heading(options) if hasattr(source, "heading") else None
    if heading is None and format_of(source) == "tfrecord":
        yield from _feature(source, name, options)
    elif heading is None:
        raise InputError(
            f"{source.name}: no column {quote(name)}, as it holds only vectors. "
            "Give a table that has the same rows."
        )
    elif not heading.empty:
        at = heading.require(source.name, name)
        for chunk in [heading.ranges[at]] if at in heading.ranges else source.column(at, options):
            try:
                yield chunk if isinstance(chunk, pa.Array) else pa.array(chunk, from_pandas=True)
            except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError) as error:
                raise mixed(name, error) from None


def _feature(file: File, name: str, options: ReadOptions) -> Iterator[pa.Array]:
    """Yields a TFRecord feature's one value for each record, or null if it has not exactly one.

    The decoder reads only an ID and an embedding, so a float is read as the embedding, and any
    other value as the ID.
    """
    options = replace(options, id_feature=name, ids=None)
    with closing(file.peek(options)) as batches:
        if (first := next(batches, None)) is None:
            return
    if first.faults.all() and (names := first.details.get(Fault.NO_ID)):
        raise InputError(f"{file.name}: no feature {quote(name)}; it has {listed(names)}.")
    if floats := Fault.FLOAT_ID in first.details:
        options = replace(options, id_feature="", embedding_feature=name, ids=())
    elif first.faults.all() and (names := first.details.get(Fault.NO_EMBEDDING)):
        raise InputError(f"{file.name}: it has {listed(names)}. Give --embedding-feature.")
    for batch in file.read(Span(file.size), options):
        if floats:
            padded = np.concatenate([batch.values, np.zeros(1)])  # The last record may be empty.
            yield pa.array(
                padded[np.cumsum(batch.lengths) - batch.lengths], mask=batch.lengths != 1
            )
        elif batch.ids is None or batch.faults.all():
            yield pa.nulls(len(batch))
        elif batch.ids.kind == Kind.INTEGER:
            yield pa.array(batch.ids.integers, mask=batch.faults > 0)
        else:
            text = pc.if_else(batch.faults > 0, None, alignment.as_bytes(batch.ids))
            yield text.cast(pa.large_string()) if batch.ids.is_utf8() else text


def mixed(name: str, error: Exception) -> InputError:
    return InputError(f"The column {quote(name)} has values of several types ({error}). Use one.")
