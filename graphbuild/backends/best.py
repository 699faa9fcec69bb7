"""Top-k: each node's best pairs, out of all that joins offer it."""

import numpy as np

from graphbuild.backends import rescoring
from graphbuild.backends.protocol import Backend, Space, Tiles
from graphbuild.graph.edges import Edges
from graphbuild.native import _cpu


class Best:
    """Keeps the `k` best pairs of some ascending nodes, by float64 score and then by lower node."""

    def __init__(self, space: Space, nodes: np.ndarray, k: int) -> None:
        self.nodes, self.k = nodes, k
        self._lists = (_cpu.Best if space.metric.has_kernel else rescoring.Best)(space, nodes, k)

    @property
    def held(self) -> int:
        """The entries in memory. A list takes up to 3 k + 3."""
        return self._lists.held

    def offer(self, pairs: Edges) -> None:
        """Takes directed pairs, none of which it has seen before."""
        self._lists.offer(*pairs)

    def lists(self) -> Edges:
        """The entries by ascending node, each node's best first."""
        sizes, dst = np.empty(len(self.nodes), np.int64), np.empty(self.held, np.int64)
        self._lists.read(sizes, dst, scores := np.empty(self.held, np.float32))
        return Edges(self.nodes.repeat(sizes), dst[: self.held], scores[: self.held])


def top_k(backend: Backend, space: Space, tiles: Tiles, tally: dict[str, float]) -> Edges:
    """The lists that one join gives its left nodes, of `tiles.best` entries at most."""
    best = Best(space, np.sort(tiles.left.nodes), tiles.best)
    for batch in backend.join(space, tiles, tally):
        best.offer(batch)
    return best.lists()


def kth_scores(lists: Edges, nodes: np.ndarray, k: int) -> np.ndarray:
    """The score of each ascending node's k-th entry, or minus infinity if its list is shorter."""
    starts, scores = lists.src.searchsorted(nodes), np.full(len(nodes), -np.inf, np.float32)
    full = np.diff(starts, append=len(lists.src)) >= k
    scores[full] = lists.weight[starts[full] + (k - 1)]
    return scores
