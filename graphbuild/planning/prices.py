"""The one cost formula: counts of work, times the back end's price for each."""

from dataclasses import dataclass

from graphbuild.backends.costs import Costs


@dataclass(frozen=True)
class Prices:
    costs: Costs
    rows: int
    dim: int
    width: int  # The bytes of a code.

    def __call__(
        self,
        *,
        pairs: float = 0,  # The pairs in the tiles,
        share: float = 1,  # of which the cell bound leaves this share to the filter.
        tiles: float = 0,
        placings: float = 0,  # Rows that are placed against another cell, for that bound.
        refined: float = 0,  # Pairs whose fine codes are compared.
        scored: float = 0,  # Pairs whose rows are compared,
        rounds: int = 0,  # in so many passes over the rows; 0 for cell by cell.
        fetched: float = 0,  # Rows that are loaded for one pair alone.
        disowned: float = 0,  # Pairs that turn out to belong to other tiles.
        edges: float = 0,
        entries: float = 0,  # The entries of lists.
        carried: float = 0,  # Edges of an earlier graph.
    ) -> float:
        """The cycles of a search."""
        costs, dim, width = self.costs, self.dim, self.width
        filtering = pairs * costs.padded(share) * costs.pair(width) + tiles * costs.TILE
        filtering += placings * costs.row_and_cell(width, share) + refined * costs.refining(dim)
        scoring = costs.scoring(scored, self.rows, dim, rounds) + fetched * costs.row(dim)
        keeping = edges * costs.EDGE + entries * costs.ENTRY + carried * costs.CARRY
        return float(filtering + disowned * costs.COLLISION + scoring + keeping)
