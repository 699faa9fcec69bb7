"""csrc/io. Strings are passed as Arrow lays them out: int64 offsets, and a buffer of bytes."""

from typing import Any, TypeAlias

import numpy as np

MAX_DIMENSION: int
MAX_RECORD_BYTES: int
MAX_ID_BYTES: int
MAX_NESTING: int
ZERO_ROW: int
NOT_FINITE_ROW: int

# A path, and the start and stop of some of the file's bytes.
Range: TypeAlias = tuple[str, int, int]

# Integer IDs and None, offsets and bytes, or None twice; then values, lengths, faults and details.
Decoded: TypeAlias = tuple[
    np.ndarray | None, np.ndarray | None, np.ndarray, np.ndarray, np.ndarray, dict[int, list[bytes]]
]

def crc32c(buffer: Any, seed: int = 0) -> int:
    """`seed` is the checksum of what came before."""

def is_header(head: bytes, /) -> bool:
    """Whether these bytes start with a record's length and its checksum."""

def count_records(ranges: list[tuple[str, int, int, int]], /) -> list[tuple[int, int, int]]:
    """For each range, given with its file's size: start, stop and count of its TFRecords.

    They are the whole records that start in it. A file of another format has none.
    """

def copy(
    ranges: list[Range],
    examples: tuple[str, str, bool] | None,
    file: SharedFile,
    dim: int,
    first: int,
    room: int,
) -> tuple[list[int], np.ndarray, np.ndarray, np.ndarray]:
    """Stages some of the first ranges: their counts of rows, the rows' hashes, and their IDs.

    `examples` names the ID and the embedding and says whether IDs are integers. Without it, the
    ranges hold float32 rows. See csrc/io/copier.hpp.
    """

def encode_examples(
    offsets: np.ndarray,
    data: Any,
    numbers: bool,
    rows: np.ndarray,
    id_name: str,
    embedding_name: str,
    /,
) -> np.ndarray:
    """TFRecord bytes. With `numbers`, each ID is the eight bytes of an int64."""

def find_records(
    text: Any, newline: int, delimiter: int, quoted: bool, last: bool, /
) -> tuple[np.ndarray, int]:
    """The start and stop of each whole record that is not blank, and where the rest begins."""

def join_rows(
    rows: list[Any], ndarray: type, dtype: np.dtype, /
) -> tuple[np.ndarray, np.ndarray] | None:
    """The bytes and lengths of NumPy vectors; None unless all are contiguous and of this type."""

def copy_columns(source: np.ndarray, target: np.ndarray) -> None:
    """Copies a float32 or float64 matrix with contiguous columns to one with contiguous rows."""

def hash_rows(rows: np.ndarray) -> np.ndarray:
    """For each float32 or float64 row: ZERO_ROW, NOT_FINITE_ROW or a 64-bit hash."""

def fingerprint_runs(offsets: np.ndarray, data: np.ndarray, /) -> np.ndarray: ...
def fingerprint_rows(rows: np.ndarray) -> np.ndarray:
    """A 128-bit fingerprint of each row, as a flat array with two uint64 for each."""

def hash_ids(offsets: np.ndarray, data: Any, /) -> np.ndarray: ...
def hash_nodes(first: int, id_hashes: np.ndarray, row_hashes: np.ndarray, /) -> int:
    """The sum, modulo 2**64, of a hash of each node's number, ID and row."""

def reserve(descriptor: int, size: int, /) -> None:
    """Claims a file's blocks where that is cheap. Raises OSError if the disk lacks them."""

class SharedFile:
    local: bool  # Whether it is on a file system that is known to be this machine's.
    def __init__(self, descriptor: int, /) -> None: ...
    def write(self, at: int, buffer: Any, busy: bool = False) -> None:
        """From any thread. With `busy` it acts as if another were writing."""

class NodesEncoder:
    def __init__(self, id_kind: int, wide: bool, sided: bool, /) -> None: ...
    def bound(self, rows: int, id_bytes: int, /) -> int: ...
    def row_group(
        self, first: int, offsets: np.ndarray, data: Any, side: int, at: int, /
    ) -> tuple[np.ndarray, list[int]]:
        """The bytes that belong at `at` in the file, and what the footer says of them."""

    def footer(self, groups: list[list[int]], created_by: str, /) -> np.ndarray: ...

class SeenHashes:
    def __init__(self, slice: int, slices: int, expected: int, /) -> None: ...
    def add(self, ranges: list[Range], /) -> None:
        """Notes those of the stored ID hashes that fall in this slice."""

    def take_repeated(self) -> np.ndarray: ...

class SeenIds:
    def add(self, offsets: np.ndarray, data: Any, picked: np.ndarray, start: int, /) -> np.ndarray:
        """Notes each picked ID at `start` + its index. Returns where it last was, or -1."""

class Decoder:
    def __init__(
        self, id_name: str, embedding_name: str, raw_type: int, raw_size: int, no_id: bool, /
    ) -> None:
        """Raw bytes are values of TensorFlow's type `raw_type`, if not 0. `no_id` allows no ID."""

    def feed(self, chunk: Any, /) -> list[Decoded]: ...
    def finish(self) -> list[Decoded]: ...
    def parse(self, offsets: np.ndarray, data: Any, /) -> list[Decoded]:
        """Serialized Examples without framing."""
