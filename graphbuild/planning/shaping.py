"""The plan for lists of neighbours, and what a sample says about the graph that they make."""

from dataclasses import dataclass, replace

import numpy as np

from graphbuild.backends.protocol import TIE
from graphbuild.blocking import costs
from graphbuild.execute.threads import Threads
from graphbuild.neighbors.lists import Lister, Lists, ladder, opening
from graphbuild.planning.goal import Goal
from graphbuild.planning.interval import Z
from graphbuild.planning.pairs import random_nodes
from graphbuild.planning.size import entry_bytes
from graphbuild.planning.survey import Survey

SAMPLE_NODES = 256


def plan_lister(survey: Survey, goal: Goal, device: str) -> Lister:
    most = min(goal.max_neighbors or goal.min_neighbors, max(1, survey.pairs.live - 1))
    least = min(goal.min_neighbors, most)
    rungs = ladder(survey.needs, -1.0 if least else goal.threshold)
    shares = [survey.share(survey.space.limit(rung)) for rung in rungs]
    steps = rungs, shares, opening(survey.needs, rungs)
    return Lister(survey.space, survey.layout, goal.threshold, most, least, *steps, device)


def sampled_lists(lister: Lister, nodes: np.ndarray, threads: Threads) -> Lists:
    """The lists of `nodes`, which ascend and are not empty; found on the CPU."""
    lister = replace(lister, device="cpu")
    pieces = min(len(nodes), max(threads.slots, -(-len(nodes) // lister.nodes_at_once) + 1))
    found = threads.map(lambda some: lister.lists(some, {}), np.array_split(nodes, pieces))
    src, dst, cosines, offered = zip(*found, strict=True)
    return Lists(np.concatenate(src), np.concatenate(dst), np.concatenate(cosines), sum(offered))


def sample_size(lister: Lister, wanted: int) -> int:
    return max(2, min(wanted, 2 * lister.nodes_at_once))


@dataclass(frozen=True)
class Shape:
    edges: float  # That the lists add to the graph,
    error: float  # and half the width of that figure's 95% interval.
    entries: float  # On all lists, which are spilled.
    entry_bytes: float
    cycles: float


def forecast_shape(survey: Survey, goal: Goal, threads: Threads) -> Shape:
    rng, live = np.random.default_rng([goal.seed, 1]), survey.pairs.live
    lister = plan_lister(survey, goal, "cpu")
    nodes = np.sort(random_nodes(survey.vectors, sample_size(lister, SAMPLE_NODES), rng))
    lists = sampled_lists(lister, nodes, threads)
    # Without a cap the edges at the threshold are in the graph anyway.
    added = lists.cosines < (np.inf if goal.max_neighbors else goal.threshold - TIE)
    src, dst = lists.src[added], lists.dst[added]
    edges = np.bincount(np.searchsorted(nodes, src), minlength=len(nodes)).astype(float)
    if len(src):
        # A pair on both ends' lists is one edge. One random entry of each list tells how often.
        owners = np.flatnonzero(edges)
        picked = np.searchsorted(src, nodes[owners]) + rng.integers(edges[owners].astype(int))
        back = sampled_lists(lister, np.unique(dst[picked]), threads)
        mutual = np.isin(dst[picked] + 1j * src[picked], back.src + 1j * back.dst)
        edges[owners] *= 1 - mutual / 2
    mean, error = float(edges.mean()) * live, Z * float(edges.std()) * live / len(nodes) ** 0.5
    scale = live / len(nodes)
    cycles = _list_cycles(survey, lister, lists.offered * scale, len(lists.src) * scale)
    return Shape(mean, min(mean, error), len(lists.src) * scale, entry_bytes(lists), cycles)


def _list_cycles(survey: Survey, lister: Lister, offered: float, entries: float) -> float:
    live, dim = survey.pairs.live, survey.vectors.dim
    partners, cells = 2 * survey.pairs.total / live, len(survey.layout.groups)
    cycles, open_share = 0.0, 1.0
    for rung, share in list(zip(lister.rungs, lister.shares, strict=True))[lister.opening :]:
        # Every open list is tried at home, and searched for at about the rung that completes it.
        cycles += open_share * live * live / cells * costs.pair(survey.projection.width)
        still_open = float(np.mean(survey.needs < rung))
        searched, open_share = 1.3 * live * (open_share - still_open), still_open
        cycles += partners * lister.cycles(searched, min(searched, cells), share)[0]
    near_misses = 2 * max(0.0, survey.candidates - survey.edges.estimate)
    cycles += costs.scoring(offered + near_misses, live, dim)
    return cycles + offered * costs.OFFER + entries * costs.entry(dim)
