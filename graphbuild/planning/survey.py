"""Everything that is learnt about the vectors before a method is chosen."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from graphbuild.backends.protocol import Space
from graphbuild.blocking import costs
from graphbuild.blocking.centroids import ROWS_PER_CELL, cell_count, find_centroids
from graphbuild.blocking.layout import Layout, lay_out
from graphbuild.budget import Budget
from graphbuild.execute.protocol import Executor
from graphbuild.execute.threads import Threads
from graphbuild.planning.interval import Total, edge_total
from graphbuild.planning.nodes import NodeSample, crowding, sample_nodes
from graphbuild.planning.pairs import PairSample, random_nodes
from graphbuild.progress import Progress
from graphbuild.vectors.codes import encode
from graphbuild.vectors.projection import Projection, fit_projection, principal_axes
from graphbuild.vectors.staged import Vectors

FIRST_SAMPLE = 768  # Nodes. A sample grows while it is too vague and more is affordable.
SAMPLING_SHARE = 0.015  # Of the cost of filtering all pairs.
PRECISION = 0.12  # Half the width of the interval of edges that is good enough.
EDGES_PER_MISS = 25  # Sampled edges wanted for each that a recall target lets go.


@dataclass(frozen=True, eq=False)
class Site:
    """Where a build works, and with what."""

    folder: Path
    budget: Budget
    executor: Executor
    device: str
    on_gpu: bool

    @property
    def threads(self) -> Threads:
        """For the steps that stay in this process."""
        return Threads(self.budget.threads)


@dataclass(frozen=True, eq=False)
class Survey:
    vectors: Vectors
    threshold: float
    seed: int
    pairs: PairSample
    projection: Projection
    candidates: float  # Pairs that would pass the filter.
    space: Space
    layout: Layout
    crowding: np.ndarray
    sample: NodeSample
    pair_gaps: np.ndarray  # Of random pairs, ascending.

    @property
    def edges(self) -> Total:
        return edge_total(self.sample.degrees, self.sample.chances, self.sample.least_chance)

    @property
    def limit(self) -> int:
        return self.space.limit(self.threshold)

    def share(self, high: int) -> float:
        """Of all pairs, those that a CellRule with this `high` owns."""
        return int(np.searchsorted(self.pair_gaps, high, "right")) / max(1, len(self.pair_gaps))

    def kept(self) -> bytes:
        """What another machine's floating point might choose otherwise, for a resume to reuse."""
        file = io.BytesIO()
        chosen = vars(self.projection) | {"centroids": self.layout.centroids}
        np.savez(file, candidates=self.candidates, **chosen)
        return file.getvalue()


def survey_vectors(
    vectors: Vectors, threshold: float, recall: float, seed: int, site: Site, kept: bytes | None
) -> Survey:
    for_pairs, for_axes, for_cells, for_nodes = np.random.default_rng(seed).spawn(4)
    pairs = PairSample.draw(vectors, for_pairs)
    earlier = dict(np.load(io.BytesIO(kept))) if kept else {}
    if earlier:
        numbers = (float(earlier[name]) for name in ("rest_mean", "scale"))
        projection = Projection(earlier["centre"], earlier["axes"], *numbers)
        candidates = float(earlier["candidates"])
    else:
        with Progress("Finding axes"):
            projection, candidates = _choose_projection(pairs, threshold, recall, for_axes)

    rows = site.budget.hold(vectors.rows, leaving=2 * vectors.count * projection.width)
    space = encode(rows, projection, site.folder, site.executor)
    space = replace(space, codes=site.budget.hold(space.codes))
    centroids = earlier.get("centroids")
    if centroids is None:
        count = cell_count(pairs.live)
        training = space.codes.take(random_nodes(vectors, count * ROWS_PER_CELL, for_cells))
        with Progress("Finding centroids"):
            centroids = find_centroids(training, count, site.on_gpu)
    layout = lay_out(vectors, space, centroids, site.budget, site.folder, site.executor)

    if pairs.total:
        crowd = crowding(space, layout, threshold, site.threads)
        cycles = pairs.total * costs.pair(projection.width) + candidates * costs.candidate(rows.width)
        affordable = int(max(SAMPLING_SHARE, 4e8 / cycles) * pairs.live / 2)
        count = max(128, min(FIRST_SAMPLE, affordable))
        while True:
            sample = sample_nodes(space, layout, threshold, [crowd], count, for_nodes, site.threads)
            if _tells_enough(sample, recall) or 2 * count > affordable:
                break
            count = min(4 * count, affordable)
        left, right = pairs.some_pairs(min(20_000, (1 << 20) // projection.width), for_pairs)
        gaps = np.sort(layout.gaps(space, pairs.nodes[left], pairs.nodes[right]))
    else:
        gaps = np.empty(0, np.int64)
        crowd = np.zeros(pairs.live, np.int32)
        sample = NodeSample(gaps, gaps, 1.0, gaps, gaps, gaps, gaps, gaps)
    return Survey(
        vectors, threshold, seed, pairs, projection, candidates, space, layout, crowd, sample, gaps
    )


def _choose_projection(
    pairs: PairSample, threshold: float, recall: float, rng: np.random.Generator
) -> tuple[Projection, float]:
    if not pairs.total:
        return Projection(pairs.centre, np.zeros((len(pairs.centre), 0)), 0.0, 1.0), 0.0
    axes = principal_axes(pairs.centred(), rng)
    # The cells do not exist yet, so the share of the pairs that they will leave is a guess.
    width, candidates = pairs.choose_width(axes, threshold, 0.3 if recall == 1 else 0.15)
    return fit_projection(pairs.rows, pairs.centre, axes, width, rng), candidates


def _tells_enough(sample: NodeSample, recall: float) -> bool:
    edges = edge_total(sample.degrees, sample.chances, sample.least_chance)
    precise = edges.high - edges.low <= 2 * PRECISION * edges.estimate
    return sample.least_chance >= 1 or (precise and (recall == 1 or can_aim(sample, recall)))


def can_aim(sample: NodeSample, recall: float) -> bool:
    """Whether enough edges were sampled to see the few that `recall` lets go."""
    return sample.effective_edges * (1 - recall) >= EDGES_PER_MISS
