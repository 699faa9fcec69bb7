"""Turns serialized tf.train.Examples into batches, with the decoder in csrc/io."""

from graphbuild.native import _io
from graphbuild.sources.records.batch import Batch
from graphbuild.sources.records.dtypes import RAW_TYPES
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.sources.records.options import ReadOptions


def new_decoder(options: ReadOptions) -> _io.Decoder:
    raw = RAW_TYPES.get(options.dtype or "")
    raw_type = (raw.tensorflow, raw.numpy.itemsize) if raw else (0, 1)
    return _io.Decoder(*options.features, *raw_type, options.ids is not None)


def as_batch(first: int, decoded: "_io.Decoded") -> Batch:
    numbers, data, values, lengths, faults, notes = decoded
    ids = None
    if numbers is not None:
        ids = Ids.of_integers(numbers) if data is None else Ids(Kind.TEXT, numbers, data)
    details = {f: [text.decode(errors="replace") for text in texts] for f, texts in notes.items()}
    return Batch(first, ids, values, lengths, faults, details)
