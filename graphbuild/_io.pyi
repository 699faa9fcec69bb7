"""csrc/io. Strings are passed as Arrow lays them out: int64 offsets, and a buffer of bytes."""

from typing import Any, TypeAlias

import numpy as np

MAX_DIMENSION: int
MAX_RECORD_BYTES: int
MAX_NESTING: int
ZERO_ROW: int
NOT_FINITE_ROW: int

# Integer IDs and None, or offsets and bytes; then values, lengths, faults and their details.
Decoded: TypeAlias = tuple[
    np.ndarray, np.ndarray | None, np.ndarray, np.ndarray, np.ndarray, dict[int, list[bytes]]
]

def crc32c(buffer: Any, seed: int = 0) -> int:
    """`seed` is the checksum of what came before."""

def is_header(head: bytes, /) -> bool:
    """Whether these bytes start with a record's length and its checksum."""

def survey(descriptor: int, start: int, size: int, span: int, /) -> tuple[int, int]:
    """Passes about `span` bytes of whole records: where it stopped, and their likely number."""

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

def hash_rows(rows: np.ndarray) -> np.ndarray:
    """For each float32 or float64 row: ZERO_ROW, NOT_FINITE_ROW or a 64-bit hash."""

def hash_ids(offsets: np.ndarray, data: Any, /) -> np.ndarray: ...

class SeenIds:
    def add(self, offsets: np.ndarray, data: Any, picked: np.ndarray, start: int, /) -> np.ndarray:
        """Notes each picked ID at `start` + its index. Returns where it last was, or -1."""

class Decoder:
    def __init__(self, id_name: str, embedding_name: str, /) -> None: ...
    def feed(self, chunk: Any, /) -> list[Decoded]: ...
    def finish(self) -> list[Decoded]: ...
    def parse(self, offsets: np.ndarray, data: Any, /) -> list[Decoded]:
        """Serialized Examples without framing."""
