"""word2vec's binary files: a line with the counts, then each word, a space, and float32 values."""

from typing import BinaryIO

import numpy as np

from graphbuild.native._io import MAX_DIMENSION, MAX_ID_BYTES
from graphbuild.sources.formats.compression import unpacked
from graphbuild.sources.records.batch import Batch, Batches, Span, check_matrix
from graphbuild.sources.records.faults import Fault, damage
from graphbuild.sources.records.ids import Ids
from graphbuild.sources.records.options import ReadOptions

_LONGEST_RECORD = MAX_ID_BYTES + 2 + 4 * MAX_DIMENSION


def spans(name: str, stream: BinaryIO, span_bytes: int, options: ReadOptions) -> list[Span]:
    return [Span(stream.seek(0, 2))]


def read(name: str, stream: BinaryIO, span: Span, options: ReadOptions) -> Batches:
    contents, first = unpacked(stream), 0
    counts, _, data = contents.read(64).partition(b"\n")
    count, dim = map(int, counts.split())
    check_matrix(name, (count, dim), np.dtype("<f4"))
    more = True
    while more and len(data) <= _LONGEST_RECORD:
        try:
            data += (more := contents.read(options.tuning.batch_bytes))
        except OSError as error:
            yield Batch.of_fault(first, Fault.BAD_COMPRESSION, f"damaged ({damage(error)})")
            return
        words, vectors, at = [], [], 0
        while 0 <= (space := data.find(b" ", at)) < len(data) - 4 * dim:
            words.append(data[at:space].lstrip(b"\n"))  # The original tool ends a record with one.
            at = space + 1 + 4 * dim
            vectors.append(data[space + 1 : at])
        data = data[at:]
        if words:
            rows = np.frombuffer(b"".join(vectors), "<f4").reshape(len(words), dim)
            batch = Batch.of_matrix(first, Ids.of_strings(words), rows)
            first += len(batch)
            batch.progress = min(1.0, first / max(1, count))
            yield batch
    if data.strip() or first < count:
        yield Batch.of_fault(first, Fault.CUT_SHORT)
