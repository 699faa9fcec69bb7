"""What the lists of a few nodes say about the cost of all lists, and the graph that they make."""

from dataclasses import dataclass

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.graph.edges import Edges
from graphbuild.graph.size import bytes_per_edge
from graphbuild.index.interval import Z
from graphbuild.index.pairs import random_nodes
from graphbuild.index.sample import Sample
from graphbuild.methods.knn.lists import Lister

SAMPLE_NODES = 256


@dataclass(frozen=True)
class ListForecast:
    edges: float  # That the lists add to the graph,
    error: float  # and half the width of that figure's 95% interval.
    entries: float  # On all lists, which are spilled.
    entry_bytes: float
    cycles: float
    candidates: float


def forecast_lists(sample: Sample, resources: Resources) -> ListForecast:
    goal, threads = sample.goal, resources.threads
    rng, live = np.random.default_rng([goal.seed, 1]), sample.pairs.live
    lister = Lister.of(sample, resources.backend)
    nodes = np.sort(random_nodes(sample.index.vectors, lister.sample_size(SAMPLE_NODES), rng))
    lists = lister.sampled(nodes, threads)
    # Without a cap the edges at the threshold are in the graph anyway.
    added = lists.scores < (np.inf if goal.max_neighbors else goal.threshold - goal.metric.tie)
    src, dst = lists.src[added], lists.dst[added]
    edges = np.bincount(np.searchsorted(nodes, src), minlength=len(nodes)).astype(float)
    if len(src):
        # A pair on both ends' lists is one edge. One random entry of each list tells how often.
        owners = np.flatnonzero(edges)
        picked = np.searchsorted(src, nodes[owners]) + rng.integers(edges[owners].astype(int))
        back = lister.sampled(np.unique(dst[picked]), threads)
        mutual = np.isin(dst[picked] + 1j * src[picked], back.src + 1j * back.dst)
        edges[owners] *= 1 - mutual / 2
    mean, error = float(edges.mean()) * live, Z * float(edges.std()) * live / len(nodes) ** 0.5
    scale = live / len(nodes)
    offered, near_misses = lists.offered * scale, 2 * float(sample.near.counts.sum())
    cycles = _list_cycles(sample, lister, offered, near_misses, len(lists.src) * scale)
    ones = np.ones(len(lists.src))
    each = bytes_per_edge(Edges(*lists[:3]), ones, ones)
    return ListForecast(
        mean, min(mean, error), len(lists.src) * scale, each, cycles, offered + near_misses
    )


def _list_cycles(
    sample: Sample, lister: Lister, offered: float, near_misses: float, entries: float
) -> float:
    costs, live, dim = sample.costs, sample.pairs.live, sample.index.vectors.dim
    partners, cells = 2 * sample.pairs.total / live, len(sample.index.cells.groups)
    cycles, open_share = 0.0, 1.0
    for step, share in list(zip(lister.steps, lister.shares, strict=True))[lister.opening :]:
        # Every open list is tried at home, and searched for at about the step that completes it.
        cycles += open_share * live * live / cells * costs.pair(sample.index.projection.width)
        still_open = float(np.mean(sample.goal.kth_scores < step))
        searched, open_share = 1.3 * live * (open_share - still_open), still_open
        cycles += partners * lister.cycles(searched, min(searched, cells), share)[0]
    cycles += costs.scoring(offered + near_misses, live, dim)
    return cycles + offered * costs.OFFER + entries * costs.entry(dim)
