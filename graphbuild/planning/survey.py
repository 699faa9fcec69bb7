"""Everything that is learnt about the vectors before a method is chosen."""

import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphbuild.backends import open_backend
from graphbuild.backends.protocol import Space
from graphbuild.blocking import costs
from graphbuild.blocking.centroids import ROWS_PER_CELL, cell_count, find_centroids
from graphbuild.blocking.layout import Layout, lay_out
from graphbuild.planning.goal import Goal
from graphbuild.planning.interval import Total
from graphbuild.planning.nodes import NodeSample, crowding, draw, sample_nodes
from graphbuild.planning.pairs import PairSample, random_nodes
from graphbuild.planning.scan import list_thresholds
from graphbuild.progress import Progress
from graphbuild.resources import Site
from graphbuild.vectors.codes import encode
from graphbuild.vectors.projection import Projection, fit_projection, principal_axes
from graphbuild.vectors.staged import Vectors

FIRST_SAMPLE = 768  # Nodes. A sample grows while it is too vague and more is affordable.
SAMPLING_SHARE = 0.015  # Of the cost of filtering all pairs.
FREE_CYCLES = 4e8  # Always affordable.
PRECISION = 0.12  # Half the width of the interval of edges that is good enough.
ENOUGH_MISSES = 25  # Sampled edges among those that a recall target lets go,
FEWEST_MISSES = 5  # and the fewest that a plan may rest on; the audit catches a poor one.


@dataclass(frozen=True, eq=False)
class Survey:
    vectors: Vectors
    threshold: float  # Of the sample: the build's own, or more under a cap on neighbours.
    needs: np.ndarray  # The thresholds that complete some nodes' lists of neighbours.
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
        return self.sample.total

    @property
    def limit(self) -> int:
        return self.space.limit(self.threshold)

    def share(self, high: int) -> float:
        """Of all pairs, those that a CellRule with this `high` owns."""
        return int(np.searchsorted(self.pair_gaps, high, "right")) / max(1, len(self.pair_gaps))

    def kept(self) -> bytes:
        """What another machine's floating point might choose otherwise, for a resume to reuse."""
        file = io.BytesIO()
        chosen: dict[str, Any] = vars(self.projection) | {"centroids": self.layout.centroids}
        np.savez(file, candidates=self.candidates, needs=self.needs, **chosen)
        return file.getvalue()


def survey_vectors(vectors: Vectors, goal: Goal, site: Site, kept: bytes | None = None) -> Survey:
    """`kept` is what `Survey.kept` gave an earlier run of this build."""
    for_pairs, for_axes, for_cells, for_nodes, for_needs = np.random.default_rng(goal.seed).spawn(5)
    earlier = dict(np.load(io.BytesIO(kept))) if kept else {}
    with site.clock("plan"):
        pairs = PairSample.draw(vectors, for_pairs)
        needs = earlier.get("needs")
        if needs is None:
            needs = list_thresholds(vectors, goal, for_needs, site.threads)
        # Three lists in four are complete at this threshold, so the filter is fitted to it.
        working = float(np.quantile(needs, 0.25)) if len(needs) else goal.threshold
        threshold = max(goal.threshold, working) if goal.max_neighbors else goal.threshold
        if earlier:
            numbers = (float(earlier[name]) for name in ("rest_mean", "scale"))
            projection = Projection(earlier["centre"], earlier["axes"], *numbers)
            candidates = float(earlier["candidates"])
        else:
            lowest = min(threshold, working)
            with Progress("Finding axes"):
                projection, candidates = _choose_projection(pairs, lowest, goal, for_axes)

    with site.clock("center"):
        rows = site.budget.hold(vectors.rows, leaving=2 * vectors.count * projection.width)
        space = encode(rows, projection, site.folder, site.executor)
        space = replace(space, codes=site.budget.hold(space.codes))
    with site.clock("cells"):
        centroids = earlier.get("centroids")
        if centroids is None:
            count = cell_count(pairs.live)
            training = space.codes.take(random_nodes(vectors, count * ROWS_PER_CELL, for_cells))
            gpu = getattr(open_backend(site.device), "gpu", None) if site.on_gpu else None
            with Progress("Finding centroids"):
                centroids = find_centroids(training, count, gpu, site.threads)
        layout = lay_out(vectors, space, centroids, site.budget, site.folder, site.executor)

    none = np.empty(0, np.int64)
    crowd, gaps = np.zeros(pairs.live, np.int32), none
    sample = NodeSample(none, none, 1.0, none, none, none, none, none)
    with site.clock("plan"):
        if pairs.total:
            crowd = crowding(space, layout, threshold, site.threads)
            search = pairs.total * costs.pair(projection.width)
            search += candidates * costs.candidate(vectors.dim)
            affordable = int(max(SAMPLING_SHARE, FREE_CYCLES / search) * pairs.live / 2)
            count = max(128, min(FIRST_SAMPLE, affordable))
            while True:
                drawn = draw(layout, crowd, count, for_nodes)
                sample = sample_nodes(space, layout, drawn, threshold, for_nodes, site.threads)
                if _tells_enough(sample, goal.recall) or 2 * count > affordable:
                    break
                count = min(4 * count, affordable)
            left, right = pairs.some_pairs(min(20_000, (1 << 20) // projection.width), for_pairs)
            gaps = np.sort(layout.gaps(space, pairs.nodes[left], pairs.nodes[right]))
    return Survey(
        vectors, threshold, needs, pairs, projection, candidates, space, layout, crowd, sample, gaps
    )


def _choose_projection(
    pairs: PairSample, threshold: float, goal: Goal, rng: np.random.Generator
) -> tuple[Projection, float]:
    if not pairs.total:
        return Projection(pairs.centre, np.zeros((len(pairs.centre), 0)), 0.0, 1.0), 0.0
    axes = principal_axes(pairs.centred(), rng)
    # The cells do not exist yet, so the share of the pairs that they will leave is a guess.
    share = 0.06 if goal.max_neighbors else 0.3 if goal.recall == 1 else 0.15
    width, candidates = pairs.choose_width(axes, threshold, share)
    return fit_projection(pairs.rows, pairs.centre, axes, width, rng), candidates


def _tells_enough(sample: NodeSample, recall: float) -> bool:
    edges = sample.total
    precise = edges.high - edges.low <= 2 * PRECISION * edges.estimate
    return sample.least_chance >= 1 or (
        precise and (recall == 1 or can_aim(sample, recall, ENOUGH_MISSES))
    )


def can_aim(sample: NodeSample, recall: float, misses: int = FEWEST_MISSES) -> bool:
    """Whether enough edges were sampled to see the few that `recall` lets go."""
    return sample.effective_edges * (1 - recall) >= misses
