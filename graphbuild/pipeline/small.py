"""A search so short that planning would cost more than it saves: all pairs, on the CPU."""

from dataclasses import replace
from typing import Any

import numpy as np

from graphbuild.backends.codes import Projection
from graphbuild.backends.protocol import SCORED
from graphbuild.backends.resources import Resources
from graphbuild.config import Settings
from graphbuild.graph.edges import Edges, turned
from graphbuild.index.in_memory import index_in_memory
from graphbuild.index.index import Index
from graphbuild.index.projection import WIDEST
from graphbuild.pipeline import summary
from graphbuild.pipeline.question import exact_facts, exact_ranker
from graphbuild.planning.segment_design import plain_projection
from graphbuild.search.collectors.held import HeldCollector, TooLarge
from graphbuild.search.engine import Queries, search
from graphbuild.search.goal import Goal
from graphbuild.search.tiles.sweep import Sweep
from graphbuild.tuning import Tuning
from graphbuild.vectors.staged import Vectors

MOST_BYTES = 128 << 20  # Of rows.
MOST_WORK = 2.5e11  # Pairs times a row's bytes. Beyond it, fitted axes and cells pay.
LEAST_ROW_BYTES = 512  # A pair of shorter rows costs no less.
MOST_SCORED = 2.5e7  # More pairs mean copies or a crowd, for which a plan has remedies.
USUAL_DIM = 1024  # A pair of longer rows counts as more than one.
KEPT_COST = 8  # A pair that the kernel hands on costs as much as scoring so many more.
TRIAL_QUERIES, TRIAL_STEP = 32, 16  # At most so many are tried, and at most one in so many.
FEW_PARTNERS = 64  # Scoring a row with so many costs less than encoding it.
FITTED_ROWS = 128
SMALLEST_TASK = 4e6  # In cycles. Less is not worth a thread.


def is_plain(settings: Settings) -> bool:
    """Whether they ask only for a threshold or lists, and leave it open how to search."""
    rules = (settings.max_neighbors, settings.min_neighbors, settings.mutual, settings.center)
    others = (settings.within, settings.across, settings.previous, settings.scheduler)
    by_hand = settings.lsh_splits or settings.method != "auto" or "cuda" in settings.device
    return not (any(rules) or by_hand) and all(own is None for own in others)


def most_bytes(counts: list[int], settings: Settings) -> float:
    """What the rows of a small search may take, if its one set or two have so many.

    Lists gain from a plan sooner, above all under a recall target.
    """
    pairs = counts[0] * (counts[1] if len(counts) > 1 else counts[0] / 2)
    sooner = 1 if not settings.k else 1.5 if settings.recall == 1 else 3
    each = MOST_WORK / sooner / max(1, pairs)
    return min(MOST_BYTES, each * sum(counts)) if each >= LEAST_ROW_BYTES else 0


def small_search(
    vectors: Vectors, settings: Settings, resources: Resources, most: float = np.inf
) -> tuple[Edges, dict[str, Any]]:
    """The edges with their weights, and what a manifest says of the search.

    Raises TooLarge if there are over `most`, or if the codes cannot tell enough rows apart.
    """
    with resources.clock("plan"):
        goal = Goal.of(settings).fitted(vectors.rows, resources.threads)
        if len(vectors.sides.left) * min(goal.k, len(vectors.sides.right)) > most:
            raise TooLarge
        projection = _projection(vectors, goal)
    resources = replace(resources, tuning=_tuning(vectors, goal, projection, resources))
    with resources.clock("center"):
        index = index_in_memory(vectors, projection, resources)
    ranker = exact_ranker(index.space, goal, len(vectors.sides.right))
    collector = HeldCollector(goal.threshold, ranker, resources, most)
    if vectors.pairs:
        with resources.clock("neighbors" if goal.k else "join"):
            asking = index.cells.groups.nodes[index.cells.sides[0]]
            sweep = Sweep(_cycles(index, asking, goal, resources))
            search(index, Queries(asking if goal.k else None), sweep, collector)
    plan = {"code_width": projection.width, "updates": False}
    facts = exact_facts("few rows in memory", plan, collector.counts(), collector.seconds)
    facts |= summary.of_search(goal.metric, resources, settings)
    return turned(collector.edges(), goal.metric), facts


def _projection(vectors: Vectors, goal: Goal) -> Projection:
    if vectors.rows.sparse or vectors.dim > WIDEST or vectors.pairs <= FEW_PARTNERS * vectors.count:
        return Projection.blank(goal.metric, np.zeros(vectors.dim))
    return plain_projection(vectors, goal.metric, FITTED_ROWS, np.random.default_rng(0))


def _tuning(vectors: Vectors, goal: Goal, projection: Projection, resources: Resources) -> Tuning:
    if not goal.k:  # Small groups let threads share the triangle evenly.
        return Tuning(smallest_task=SMALLEST_TASK, tasks=16, group_rows=512)
    # Each task of lists reads all the rows, and the order of lists does not depend on the tasks.
    tuning = Tuning(smallest_task=SMALLEST_TASK, tasks=resources.threads.slots)
    # With no codes to give a list its first bar, a small first tile must.
    return tuning if projection.scale or vectors.rows.sparse else replace(tuning, group_rows=32)


def _cycles(index: Index, asking: np.ndarray, goal: Goal, resources: Resources) -> float:
    """What the search will cost. Where that could be too much, a few queries are tried first."""
    vectors, backend = index.vectors, resources.backend
    pairs = vectors.pairs * (2 if goal.k and not vectors.sides.are_two else 1)
    scored = 3 * goal.k * len(asking) if index.space.scale or vectors.rows.sparse else pairs
    if pairs * (1 + KEPT_COST) > MOST_SCORED:
        some = asking[:: max(TRIAL_STEP, 1 + len(asking) // TRIAL_QUERIES)]
        tally: dict[str, float] = {}
        tiles = replace(index.cells.tiles_from(some, goal.threshold), best=goal.k)
        kept = sum(len(batch.src) for batch in backend.join(index.space, tiles, tally))
        tried = len(some) * len(vectors.sides.right)
        scored = (tally[SCORED] + KEPT_COST * kept) * pairs / tried
        if scored * max(1, vectors.dim / USUAL_DIM) > MOST_SCORED:
            raise TooLarge
    costs = backend.costs.for_rows(vectors.rows, goal.metric)
    return pairs * costs.pair(index.projection.width) + scored * costs.candidate(vectors.dim)
