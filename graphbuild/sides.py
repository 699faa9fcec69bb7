"""Which nodes may be paired: any two of one set, or under `against` one from each of two sets."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sides:
    """Nodes are numbered through the first set and on through the second."""

    count: int
    side_start: int | None = None  # The second set's first node, if there is one.

    @property
    def are_two(self) -> bool:
        return self.side_start is not None

    @property
    def left(self) -> range:
        """The nodes that may be a pair's lower end, and that have lists under `k`."""
        return range(self.count if self.side_start is None else self.side_start)

    @property
    def right(self) -> range:
        """The nodes that may be a pair's higher end, or be on a list."""
        return range(self.side_start or 0, self.count)

    @property
    def sets(self) -> list[range]:
        return [self.left, self.right] if self.are_two else [self.left]

    def of(self, nodes: np.ndarray) -> np.ndarray:
        """Whether each node is in the second set."""
        return nodes >= len(self.left)

    def allow(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Whether each of `a` may be paired with its counterpart in `b`."""
        return self.of(a) != self.of(b) if self.are_two else a != b

    def shares(self, mask: np.ndarray) -> list[float]:
        """The shares of the left and of the right nodes that a mask over all nodes selects."""
        ends = (mask[side.start : side.stop] for side in (self.left, self.right))
        return [int(np.count_nonzero(end)) / max(1, len(end)) for end in ends]
