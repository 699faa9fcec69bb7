"""What `--dtype` and `--dim` mean: the type of raw bytes, packed bits, and a stated dimension."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphbuild.sources.records.batch import BFLOAT16, Batch
from graphbuild.sources.records.faults import Fault
from graphbuild.sources.records.options import ReadOptions


class RawType(NamedTuple):
    numpy: np.dtype
    tensorflow: int


RAW_TYPES = {
    "float32": RawType(np.dtype("<f4"), 1),
    "float16": RawType(np.dtype("<f2"), 19),
    "bfloat16": RawType(BFLOAT16, 14),
    "float64": RawType(np.dtype("<f8"), 2),
    "int8": RawType(np.dtype("i1"), 6),
    "uint8": RawType(np.dtype("u1"), 4),
    "bits": RawType(np.dtype("u1"), 4),  # Every source reads the bytes, and `decoded` unpacks them.
}


def narrow_type(batch: Batch, options: ReadOptions) -> str | None:
    """The name of the type in which its values came, if that is narrower than float32."""
    given = next((name for name, raw in RAW_TYPES.items() if raw.numpy == batch.given), None)
    name = "int8" if options.dtype == "bits" else given or options.dtype
    return name if name and RAW_TYPES[name].numpy.itemsize < 4 else None


def stored_width(options: ReadOptions) -> int:
    """How many values a source reads for a vector of the stated dimension; 0 if none is."""
    return -(-(options.dim or 0) // (8 if options.dtype == "bits" else 1))


def decoded(batch: Batch, options: ReadOptions) -> Batch:
    """The batch with its bits unpacked, and with a fault for each vector of another dimension."""
    if options.dtype != "bits" and not options.dim:
        return batch
    batch = replace(batch, faults=batch.faults.copy(), details=dict(batch.details))
    if options.dtype == "bits":
        _unpack(batch, options)
    odd = (batch.lengths != options.dim) & (batch.lengths > 0) & (batch.faults == 0)
    if options.dim and odd.any():
        batch.mark(
            odd, Fault.NOT_DIM, f"{batch.lengths[odd][0]} values, but --dim is {options.dim}"
        )
    return batch


def _unpack(batch: Batch, options: ReadOptions) -> None:
    values = batch.values
    is_byte = (values >= -128) & (values <= 255) & (values == np.rint(values))
    batch.mark(batch.rows_with(~is_byte), Fault.NOT_BITS)
    bits = np.unpackbits(np.where(is_byte, values, 0).astype(np.int16).astype(np.uint8))
    lengths = 8 * batch.lengths
    if options.dim and options.dim % 8:  # The last byte is padded.
        wanted = np.where(batch.lengths == stored_width(options), options.dim, lengths)
        ends = np.cumsum(lengths)[wanted < lengths]
        bits, lengths = np.delete(bits, ends[:, None] + np.arange(options.dim % 8 - 8, 0)), wanted
    batch.values, batch.lengths = (2 * bits.view(np.int8) - 1).astype(np.float32), lengths
