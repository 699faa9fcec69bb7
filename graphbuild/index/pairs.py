"""A uniform sample of rows, and what the pairs among them say about the filter."""

from dataclasses import dataclass

import numpy as np

from graphbuild.backends.costs import Costs
from graphbuild.index.projection import CODE_LENGTH, WIDEST
from graphbuild.metrics.base import Metric
from graphbuild.vectors.staged import Vectors

SAMPLE_ROWS = 3072
SAMPLE_VALUES = 2_500_000
WIDTHS = (16, 32, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 512, 640, 768, 1024)


def random_nodes(
    vectors: Vectors, count: int, rng: np.random.Generator, start: int = 0, stop: int | None = None
) -> np.ndarray:
    """Up to `count` distinct non-zero rows from a range of nodes, in random order."""
    stop = vectors.count if stop is None else stop
    zero = vectors.zero[slice(*np.searchsorted(vectors.zero, [start, stop]))]
    live = stop - start - len(zero)
    ranks = start + rng.choice(live, min(count, live), replace=False)
    return ranks + np.searchsorted(zero - np.arange(len(zero)), ranks, "right")


@dataclass(frozen=True, eq=False)
class PairSample:
    """The pairs between the sampled rows before `split` and those from it on."""

    metric: Metric
    nodes: np.ndarray
    rows: np.ndarray
    split: int
    centre: np.ndarray  # The mean of their points.
    live: int  # Non-zero rows in the whole input,
    total: float  # and the pairs of them that could be edges.

    @classmethod
    def draw(cls, vectors: Vectors, metric: Metric, rng: np.random.Generator) -> "PairSample":
        live, middle = vectors.count - len(vectors.zero), vectors.side_start
        size = min(SAMPLE_ROWS, max(512, live // 16), max(32, SAMPLE_VALUES // max(1, vectors.dim)))
        if middle is None:
            nodes = random_nodes(vectors, size, rng)
            split, total = len(nodes) // 2, live * (live - 1) / 2
        else:
            left = random_nodes(vectors, size // 2, rng, stop=middle)
            nodes = np.append(left, random_nodes(vectors, size // 2, rng, start=middle))
            on_left = middle - int(np.searchsorted(vectors.zero, middle))
            split, total = len(left), float(on_left * (live - on_left))
        rows = vectors.rows.take(nodes)
        centre = metric.rough_points(rows).sum(axis=0, dtype=np.float64) / max(1, len(rows))
        return cls(metric, nodes, rows, split, centre, live, total)

    def centred(self) -> np.ndarray:
        return self.metric.rough_points(self.rows) - self.centre.astype(np.float32)

    def products(self, points: np.ndarray) -> np.ndarray:
        return points[: self.split] @ points[self.split :].T

    def some_pairs(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Indices into the sample, left and right."""
        return rng.integers(0, self.split, count), rng.integers(self.split, len(self.rows), count)

    def choose_width(
        self, axes: np.ndarray, threshold: float, share: float, costs: Costs
    ) -> tuple[int, float]:
        """The cheapest code width if `share` of the pairs are filtered, and how many would pass."""
        centred, dim = self.centred(), len(self.centre)
        squares = np.einsum("ij,ij->i", centred, centred)
        radius = self.metric.radius(threshold - self.metric.tie)
        unit = np.sqrt(np.sort(squares)[len(squares) * 19 // 20]) / CODE_LENGTH
        full = -(-dim // 16) * 16
        widths = [w for w in WIDTHS if w < full and w <= axes.shape[1] + 1] or [16]
        best = (np.inf, 0, 0.0)
        # The products along the axes so far, less both rows' half squares, and what is left over.
        along, left_over, used = -np.add.outer(*np.split(squares / 2, [self.split])), squares, 0
        for width in widths + [full] * (16 < full <= WIDEST):
            filtering = self.total * share * costs.pair(width) + self.live * width * dim / 6
            if filtering >= best[0]:
                break
            if width < dim:
                points = centred @ axes[:, used : width - 1]
                along += self.products(points)
                left_over, used = left_over - np.einsum("ij,ij->i", points, points), width - 1
                closeness = np.outer(*np.split(np.sqrt(np.maximum(0, left_over)), [self.split]))
                closeness += along
            else:
                closeness = self.products(centred)
                closeness -= np.add.outer(*np.split(squares / 2, [self.split]))
            reach = radius + 2 * unit * (np.sqrt(min(width, dim) / 12) + 0.55)
            passed = np.count_nonzero(closeness >= np.float32(-(reach**2) / 2)) / closeness.size
            cycles = filtering + costs.scoring(passed * self.total, self.live, dim)
            best = min(best, (cycles, width, passed * self.total))
        return best[1], best[2]
