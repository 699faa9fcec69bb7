"""What staging leaves for the later stages."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphbuild.vectors.table import Table


@dataclass(frozen=True, eq=False)
class Vectors:
    # Row n is node n, exactly as given: float32 if that holds every input type, else float64.
    # Under `center` the rows are float64 with the mean taken out, and zero rows stay zero.
    rows: Table
    nodes_path: Path  # The finished nodes.parquet.
    zero: np.ndarray  # The all-zero rows, ascending, int64.
    side_start: int | None  # Under `against`, the first node of side 1.
    dropped: dict[str, int]  # "duplicate_ids" and "bad_records".
    digest: str  # Of the IDs and values, in order; the same at any thread count or budget.
    nodes_checksum: tuple[int, int]  # The size and CRC-32C of nodes.parquet as it was written.
    memory: int = 0  # The most that reading the inputs may have held.

    @property
    def count(self) -> int:
        return self.rows.count

    @property
    def dim(self) -> int:
        return self.rows.width
