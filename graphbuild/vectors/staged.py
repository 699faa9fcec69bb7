"""What staging leaves for the later stages."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphbuild.lazy import lazy
from graphbuild.sides import Sides
from graphbuild.storage.checksums import StoredFile
from graphbuild.storage.folder import LocalFolder
from graphbuild.vectors.labels import Labels
from graphbuild.vectors.table import Table


class Origin(NamedTuple):
    """The consecutive nodes that one input gave."""

    name: str | None  # A file's name without its folder; None for data in memory.
    first_node: int
    nodes: int


@dataclass(frozen=True, eq=False)
class Vectors:
    # Row n is node n, exactly as given: float32 if that holds every input type, else float64.
    # Under `center` the rows are float64 with the mean taken out, and zero rows stay zero.
    rows: Table
    nodes_file: StoredFile  # The finished nodes.parquet.
    zero: np.ndarray  # The all-zero rows, ascending, int64; none if the metric scores them.
    side_start: int | None  # Under `against`, the first node of side 1.
    dropped: dict[str, int]  # "duplicate_ids" and "bad_records".
    digest: str  # Of the IDs and values, in order; the same at any thread count or budget.
    peak_bytes: int = 0  # The most that the process may have held while it read the inputs.
    origins: tuple[Origin, ...] = ()
    numbered: bool = False  # Whether a set's IDs are its row numbers.
    fingerprints: StoredFile | None = None  # Of the rows, if they are to be stored or compared.
    labels: Labels | None = None
    records: Table | None = None  # If asked for: each node's source in its set, and its record.

    @classmethod
    def unnamed(cls, rows: Table, zero: np.ndarray) -> "Vectors":
        """Rows to be indexed or searched, of which no graph is written."""
        return cls(rows, StoredFile(LocalFolder(rows.path), "", 0, None), zero, None, {}, "")

    @property
    def count(self) -> int:
        return self.rows.count

    @property
    def name(self) -> str:
        """That of the first input with any rows, for a message."""
        return next((own.name for own in self.origins if own.nodes), None) or "The input"

    @property
    def sides(self) -> Sides:
        return Sides(self.count, self.side_start)

    @property
    def dim(self) -> int:
        """What a search is planned by. For sparse rows it is not theirs, which is `rows.dim`."""
        return self.rows.width

    @property
    def identity(self) -> str:
        """The digest, with that of any labels."""
        return self.digest + (self.labels.digest if self.labels else "")

    def allow(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Whether each of `a` may be paired with its counterpart in `b`."""
        allowed = self.sides.allow(a, b)
        return allowed & self.labels.allow(a, b) if self.labels else allowed

    @lazy
    def pairs(self) -> float:
        """How many pairs could be edges."""
        if self.labels:
            return self.labels.pairs(self.sides, self.zero)
        live = self.count - len(self.zero)
        left = len(self.sides.left) - int(self.zero.searchsorted(len(self.sides.left)))
        return float(left * (live - left) if self.sides.are_two else live * (live - 1) // 2)
