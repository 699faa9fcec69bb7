"""What every source offers: spans to share out among tasks, and batches of unchecked records."""

from collections.abc import Generator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from graphbuild.errors import InputError
from graphbuild.native._io import MAX_DIMENSION, copy_columns
from graphbuild.sources.records.faults import Fault
from graphbuild.sources.records.ids import ID_BATCH_BYTES, Ids
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.records.sparse import MAX_COLUMNS, SparseRows
from graphbuild.tuning import Tuning

PEEK_ROWS = 16
BFLOAT16 = np.dtype([("bfloat16", "<u2")])  # NumPy has no such type.
MAX_TEXT_ID_ROWS = 1024  # The most rows in a batch, if the IDs' lengths are not known beforehand.


class Plain(IntEnum):
    """What a span holds, if native code can stage it without Python (see `files.plain`)."""

    NO = 0
    EXAMPLES = 1
    ROWS = 2  # The rows of a float32 matrix.


class Span(NamedTuple):
    """A part of a source that one task can read. Its format decides what `start` counts."""

    size: int  # In bytes, to share out work.
    records: int | None = None  # The expected count. A wrong one costs a copy of the staged rows.
    start: int = 0
    stop: int | None = None
    first: int = 0  # The number of its first record.
    plain: Plain = Plain.NO
    at: int = 0  # A plain span's first byte.
    memory: int = 0  # The bytes needed to read it beyond a few batches, as for a very large page.


@dataclass
class Batch:
    """Consecutive records of one source."""

    first: int  # The number of its first record in the source, from 0.
    ids: Ids | None  # None if a row's number is its ID.
    values: np.ndarray  # All the vectors end to end, float32 or float64.
    lengths: np.ndarray
    faults: np.ndarray  # uint8: a Fault, or 0.
    details: dict[int, list[str]] = field(default_factory=dict)  # For each fault's message.
    progress: float = 0.0  # The share of the span that has been read.
    sparse: SparseRows | None = None  # If set, it has the vectors in place of `values`.
    given: np.dtype | None = None  # The type that `values` were widened from, if it is known.

    @classmethod
    def of(cls, first: int, ids: Ids | None, values: np.ndarray, lengths: np.ndarray) -> "Batch":
        faults = np.zeros(len(lengths), np.uint8)
        return cls(first, ids, as_floats(values), lengths, faults, given=values.dtype)

    @classmethod
    def of_matrix(cls, first: int, ids: Ids | None, rows: np.ndarray) -> "Batch":
        return cls.of(first, ids, rows, np.full(len(rows), rows.shape[-1]))

    @classmethod
    def of_sparse(cls, first: int, ids: Ids | None, rows: SparseRows, sizes: np.ndarray) -> "Batch":
        return replace(cls.of(first, ids, np.empty(0), sizes), sparse=rows)

    @classmethod
    def of_fault(cls, first: int, fault: Fault, detail: str = "", count: int = 1) -> "Batch":
        batch = cls.of_matrix(first, None, np.empty((count, 0), np.float32))
        batch.mark(np.ones(count, bool), fault, detail)
        return batch

    def __len__(self) -> int:
        return len(self.lengths)

    def rows_with(self, flags: np.ndarray) -> np.ndarray:
        """A mask of the records that have a flagged value."""
        return any_by_row(flags, self.lengths)

    def mark(self, where: np.ndarray, fault: Fault, detail: str = "") -> None:
        """Gives this fault to the records in the mask `where` that have no other yet."""
        self.faults[where & (self.faults == 0)] = fault
        self.details.setdefault(fault, [detail])


Batches: TypeAlias = Generator[Batch, None, None]


class Source(Protocol):
    @property
    def name(self) -> str:
        """The name that messages use. It holds no secret."""

    def spans(self, options: ReadOptions) -> list[Span]:
        """Cuts the whole source into spans, in order. A fault is left for `read` to report."""

    def read(self, span: Span, options: ReadOptions) -> Batches: ...

    def peek(self, options: ReadOptions) -> Batches:
        """Yields the first batches without using them up: `read` gives them again."""


def batch_rows(tuning: Tuning, dim: int, itemsize: int = 4) -> int:
    return max(1, min(tuning.batch_rows, tuning.batch_bytes // max(4, itemsize) // max(1, dim)))


def text_id_rows(id_bytes: int) -> int:
    """How many rows go in a batch whose IDs are about `id_bytes` long."""
    return max(1, min(MAX_TEXT_ID_ROWS, ID_BATCH_BYTES // max(1, id_bytes)))


def any_by_row(flags: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    rows = np.zeros(len(lengths), bool)
    rows[np.searchsorted(np.cumsum(lengths), np.flatnonzero(flags), "right")] = True
    return rows


def narrowed(values: np.ndarray) -> np.ndarray:
    """Converts float64 values to float32 if that changes none of them."""
    if values.dtype != np.float64:
        return values
    with np.errstate(over="ignore"):
        for some in (values[:64], values):
            if not np.array_equal(narrow := some.astype(np.float32), some, equal_nan=True):
                return values
    return narrow


def as_floats(values: np.ndarray) -> np.ndarray:
    """Flattens values to float32, or to float64 for wider floats and for very large integers."""
    if values.dtype == BFLOAT16:
        return (values["bfloat16"].astype(np.uint32, order="C") << 16).view(np.float32).reshape(-1)
    if _lies_by_column(values):
        copy_columns(values, rows := np.empty(values.shape, values.dtype))
        return rows.reshape(-1)
    if values.dtype.itemsize <= (2 if values.dtype.kind in "iu" else 4):
        return np.require(values, np.float32, ["C", "A"]).reshape(-1)
    with np.errstate(over="ignore"):
        wide = np.require(values, np.float64, ["C", "A"]).reshape(-1)
    if values.dtype.kind in "iu" and ((narrow := wide.astype(np.float32)) == wide).all():
        return narrow
    return wide


def _lies_by_column(values: np.ndarray) -> bool:
    """Whether it is a matrix of floats whose columns are contiguous, as a frame's are."""
    plain = values.ndim == 2 and values.dtype in (np.float32, np.float64) and values.flags.aligned
    return plain and values.strides[0] == values.itemsize and not values.flags.c_contiguous


def is_matrix(shape: tuple[int, ...] | None, dtype: np.dtype) -> bool:
    return _is_real(dtype) and _has_rows(shape or ())


def _is_real(dtype: np.dtype) -> bool:
    return dtype.kind in "fiub" or dtype.name == "bfloat16" or dtype == BFLOAT16


def _has_rows(shape: tuple[int, ...]) -> bool:
    """Whether the shape is (rows, dim). Axes of length 1 between them, as from a model, pass."""
    return len(shape) >= 2 and all(length == 1 for length in shape[1:-1])


def check_matrix(name: str, shape: tuple[int, ...], dtype: np.dtype, sparse: bool = False) -> None:
    """Refuses an array that is not rows of real numbers."""
    if not _is_real(dtype):
        remedy = "If it is bfloat16, give --dtype bfloat16" if dtype.str == "|V2" else None
        raise InputError(
            f"{name}: its type is {dtype}, and embeddings are real numbers. "
            f"{remedy or 'Use a plain 2-D array of floats or integers'}."
        )
    if not _has_rows(shape) and shape != (0,):
        raise InputError(
            f"{name}: its shape is {shape}, and it must be (rows, dimension). Reshape it."
        )
    if shape[-1] > (limit := MAX_COLUMNS if sparse else MAX_DIMENSION):
        raise InputError(
            f"{name}: its rows have {shape[-1]:,} values, and the limit is {limit:,}. "
            "Transpose it, or reduce the dimension."
        )
