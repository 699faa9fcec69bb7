"""What each step of a search costs. Each back end has such a table, as `Backend.costs`.

Plans are made from these constants and never from a clock, so they are the same on every run.
"""

import numpy as np

from graphbuild.metrics.base import Metric
from graphbuild.vectors.sparse import SparseTable
from graphbuild.vectors.table import Table


class Costs:
    """In cycles of one AVX2 core."""

    EDGE = 45.0  # Placing, encoding and writing one.
    COLLISION = 14.0  # Finding that another round owns a candidate.
    ENTRY = 500.0  # Ranking and writing one entry of a list of neighbours.
    CARRY = 40.0  # Reading and renumbering one edge of an earlier graph.
    TILE = 400.0  # Opening a pair of cells.
    UNPRUNED = 0.8  # Where the cell bound leaves more of the pairs, applying it is a loss.

    SWEEPS = True  # Whether LSH may leave its candidates to be scored in sweeps.
    KEEPS_LISTS = False  # Whether shortlists stay on the device, whose tiles skip no pair.
    holds_rows = False  # Whether the device has its own copy of the rows.

    def encoding(self, dim: int, width: int) -> float:
        """Making one row's code."""
        return width * dim / 6

    def pair(self, width: int) -> float:
        """Filtering one pair of codes."""
        return 0.1 + 0.018 * width

    def padded(self, share: float) -> float:
        """The share of all pairs that is filtered, in whole tiles, if the bound leaves `share`."""
        return share + 0.08 * share**0.5 * (1 - share)

    def row_and_cell(self, width: int, share: float) -> float:
        """Placing one row against one other cell, where the bound leaves `share` of the pairs."""
        return 4.5 + width / 16 + share**0.7 * (12 + width / 4)

    def fine_code(self, dim: int) -> float:
        """Making one row's fine code, and its copy."""
        return 100 + 4.0 * dim

    def refining(self, dim: int) -> float:
        """Comparing one pair of fine codes."""
        return 20 + dim / 13

    def meeting(self, pairs: float, members: float, width: int, size: int) -> float:
        """Comparing codes in tiles with so many members in all, whose shortlists have `size`."""
        return pairs * self.pair(width) + members * (180 + width / 3 + 9 * size)

    def candidate(self, dim: int) -> float:
        """Weighing a pair whose rows are in cache."""
        return 14 + dim / 7

    def row(self, dim: int) -> float:
        """Fetching one row and scaling it to unit length."""
        return 150 + 1.0 * dim

    def scoring(self, candidates: float, rows: int, dim: int, rounds: int = 0) -> float:
        """Few candidates each fetch their rows; many share them, in a cell or a bucket."""
        most = max(1.0, rows * (rounds or max(1.0, rows**0.5 / 8)))
        fetching = float(-np.expm1(-candidates / most)) * most * self.row(dim)
        return candidates * self.candidate(dim) + fetching

    def sweeping(self, dim: int) -> float:
        """Storing one candidate of LSH, sorting it, and scoring it with a row from memory."""
        return 200 + 1.0 * dim

    def hashing(self, dim: int, splits: int) -> float:
        """One row's key in one round."""
        return splits * (dim / 14 + 2.5) + 30

    def polytope(self, width: int, directions: int) -> float:
        """One code's key in one round."""
        return directions * (self.pair(width) + 0.1) + 20

    def bucketing(self, width: int) -> float:
        """Sorting and gathering one row in one round."""
        return 130 + 1.5 * width

    def collisions(self, candidates: float, rows: int, rounds: int) -> float:
        """Finding, in one round, which candidates an earlier one owns. It fetches their keys."""
        fetched = float(-np.expm1(-candidates / max(1, rows))) * rows
        return candidates * (self.COLLISION + rounds / 16) + fetched * 60

    def merging(self, dim: int) -> float:
        """Turning one entry of a list of neighbours into an undirected edge."""
        return 200 + self.row(dim) / 4

    def gap(self, width: int) -> float:
        """Finding one edge's gap in NumPy."""
        return 150 + 8 * width

    def for_rows(self, rows: Table, metric: Metric) -> "Costs":
        """The costs of a search among these rows."""
        return SparseCosts(rows) if isinstance(rows, SparseTable) else self

    def for_lists(self, rows: int, width: int, size: int) -> "Costs":
        """The costs of leaves and joins, with codes and shortlists of these sizes."""
        return self

    def seconds(self, cycles: float, on_host: float, host_rate: float, devices: int) -> float:
        """The time for `cycles`, of which `on_host` are the host's on any back end."""
        return cycles / host_rate


class SparseCosts(Costs):
    """Sparse rows are searched on the CPU, whatever the back end."""

    def __init__(self, rows: SparseTable) -> None:
        self._entries = rows.entries.count / max(1, rows.count)
        self._pair = 0.15 + 20 * self._entries / rows.group_rows + 0.6 * rows.shared

    def pair(self, width: int) -> float:
        return self._pair

    def candidate(self, dim: int) -> float:
        return 100 + 12 * self._entries
