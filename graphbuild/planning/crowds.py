"""Finds the crowded rows: those with so many duplicates that `dedup` should not write their edges.

Samples decide this. A poor choice makes `dedup` slower, and never changes an exact result.
"""

import math
import threading
from copy import copy
from dataclasses import replace

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.index.groups import group_rows
from graphbuild.index.index import Index, build_index
from graphbuild.index.pairs import random_nodes
from graphbuild.index.projection import CODE_LENGTH
from graphbuild.planning.design import design_index
from graphbuild.progress import Progress
from graphbuild.search.collectors.passing import PassingCollector
from graphbuild.search.engine import Queries, search
from graphbuild.search.goal import Goal
from graphbuild.search.tiles.between import Between
from graphbuild.vectors.stack import Stack
from graphbuild.vectors.staged import Vectors

FEWEST_ROWS, MOST_ROWS = 32, 2048  # On each side of the pairs that are sampled first.
SCORED_AT_ONCE, HELD_BYTES = 1 << 16, 32 << 20
USUAL_DIM = 128  # Here encoding a row costs as much as the rest of the work on it.
HITS = 3  # A row is crowded once it has reached so many sampled rows.
FIRST_SAMPLE, GROWTH = 4, 3
EDGE_CYCLES = 300  # Scoring and writing an edge, and reading it twice.
UNWRITTEN = 0.05  # Scoring a pair and no more, as a share of that.
TIGHT = 0.25  # A share of the way from the highest score to the threshold.
CODE_RADIUS = 200  # The scale of a crowd would put every other row at the rim of the codes' range.
UNIT_RADII = 4  # Nor may a crowd set a distance's unit to less than so many thresholds.
GAP_PAIRS = 4096


def tight_score(goal: Goal) -> float:
    """The score from which two rows may be too close for the usual codes to rank them."""
    highest = goal.metric.highest
    return highest - TIGHT * (highest - goal.threshold) if goal.metric.ranks_by_distance else np.inf


def sampled_edges(vectors: Vectors, goal: Goal) -> Edges:
    """The edges among a few random pairs. Each one's weight is the number that it stands for.

    A search for best matches writes no other edges, and is slowed only by tight ones.
    """
    least = tight_score(goal) if goal.k else goal.metric.least(goal.threshold)
    sides, rng = vectors.sides, np.random.default_rng([goal.seed, 9])
    count = min(max(FEWEST_ROWS, math.isqrt(vectors.count // 4)), MOST_ROWS)
    left, right = (random_nodes(vectors, count, rng, own) for own in (sides.left, sides.right))
    rows, nodes, found = vectors.rows, np.union1d(left, right), []
    if is_held := not rows.sparse and len(nodes) * rows.row_bytes <= HELD_BYTES:
        rows = Stack.of_array(rows.take(nodes))
    ours, theirs = (nodes.searchsorted(own) if is_held else own for own in (left, right))
    for some in np.array_split(np.arange(len(left)), 1 + len(left) * len(right) // SCORED_AT_ONCE):
        a, b = np.nonzero(vectors.allow(left[some, None], right))
        scores = goal.metric.scores(rows, ours[some[a]], theirs[b])
        at = np.flatnonzero(scores >= least)
        found.append(Edges(left[some[a[at]]], right[b[at]], np.ones(len(at), np.float32)))
    edges, every = Edges.joined(found), replace(vectors, labels=None).pairs
    return edges._replace(weight=edges.weight * (every / max(1, len(left) * len(right))))


def has_crowds(vectors: Vectors, sampled: Edges, goal: Goal) -> bool:
    """Whether so many edges cost more than looking for crowds, which encodes every row."""
    tuning, rows = goal.tuning, len(vectors.sides.left)
    edges = float(sampled.weight.sum()) * (UNWRITTEN if goal.k else 1)
    few = tuning.dedup_crowding * rows * (1 + vectors.dim / USUAL_DIM)
    return edges > max(few, tuning.smallest_task / EDGE_CYCLES)


def index_for_crowds(vectors: Vectors, goal: Goal, resources: Resources) -> Index:
    """Its filter tells other rows apart even if nearly all lie in one crowd. `goal` is fitted."""
    metric = copy(goal.metric)
    if metric.is_distance:
        metric.unit = max(metric.unit, UNIT_RADII * goal.shown(goal.threshold))
    tuning = replace(goal.tuning, fine=False)
    goal = replace(goal, metric=metric, recall=1.0, hash=None, k=0, max_neighbors=0, tuning=tuning)
    design, _ = design_index(vectors, goal, resources)
    scale = min(design.projection.scale, max(CODE_LENGTH, CODE_RADIUS / max(goal.radius, 1e-9)))
    design = design._replace(projection=replace(design.projection, scale=scale))
    return build_index(vectors, design, resources, goal.rng("cells"))


def crowded_rows(index: Index, goal: Goal, resources: Resources) -> np.ndarray:
    """For each crowded node, the lowest sampled node that it reaches; -1 for the others.

    Of two sets, only rows of the first count as crowded.
    The rows that are not yet known to be crowded meet ever larger samples of all rows, until their
    edges are few, or cost less than the next sample. So no row scores many pairs.
    """
    vectors, space, rng = index.vectors, index.space, np.random.default_rng([goal.seed, 10])
    nodes, sides = index.cells.groups.nodes, index.cells.sides
    others, sample = nodes[sides[0]], rng.permutation(nodes[sides[-1]])
    hits, lock = np.zeros(vectors.count, np.int32), threading.Lock()
    lowest = np.full(vectors.count, vectors.count, np.int32)

    def count(edges: Edges) -> None:
        with lock:
            np.add.at(hits, edges.src, np.int32(1))
            np.minimum.at(lowest, edges.src, edges.dst)

    counter = PassingCollector(goal.threshold, count, resources)
    most = group_rows(space.rows, goal.tuning)
    pair = resources.backend.costs.for_rows(space.rows, space.metric).pair(space.codes.width)
    # A crowded row is searched exactly, which only under a recall target costs more.
    exactly = pair * _unpruned(index, goal, rng) * (goal.recall < 1 or bool(goal.hash))
    rows, taken, least, crowded = len(others), 0, math.inf, hits > 0
    with Progress("Looking for crowds"):
        while len(others) and taken < len(sample):
            some = sample[taken : max(FIRST_SAMPLE, GROWTH * taken)]
            search(space, Queries(), Between.lists(others, some, goal.threshold, most), counter)
            others, taken = others[hits[others] < HITS], taken + len(some)
            if len(others) and taken**2 < len(sample):  # So few rows may all miss a large crowd.
                continue
            edges = float(hits[others].sum()) * len(sample) / taken / (2 - vectors.sides.are_two)
            partners = len(sample) if vectors.sides.are_two else len(others)
            cycles = EDGE_CYCLES * edges + exactly * (rows - len(others)) * partners
            if cycles <= least:
                least, crowded = cycles, hits >= HITS
            is_few = edges <= goal.tuning.dedup_crowding / 4 * rows
            if is_few or EDGE_CYCLES * edges < (GROWTH - 1) * taken * len(others) * pair:
                break
    lowest[~crowded] = -1
    return lowest


def _unpruned(index: Index, goal: Goal, rng: np.random.Generator) -> float:
    """The share of the pairs that the cell bound leaves."""
    src, dst = rng.choice(index.cells.groups.nodes, (2, GAP_PAIRS))
    return float(
        np.mean(index.cells.gaps(index.space, src, dst) <= index.space.limit(goal.threshold))
    )
