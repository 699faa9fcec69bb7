"""The recall of stored lists, from the exact lists of some random nodes."""

from functools import partial

import numpy as np

from graphbuild.graph.parts import Done, Parts
from graphbuild.index.nodes import NodeSample
from graphbuild.index.recall import Recall
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Found
from graphbuild.methods.knn.entries import Lists
from graphbuild.methods.knn.forecast import ListSample, count_owners
from graphbuild.methods.knn.lists import Lister
from graphbuild.methods.knn.margins import Margins

MISSES_AT_TARGET = 500  # That an audit's sample would hold if recall were just at its target.
CLOSER_LOOKS = 2  # Times that an audit in doubt takes more nodes, before the search goes on.
CHEAP_LOOK, LARGEST_LOOK = 4096, 0.05  # Nodes, or their share. A wider sweep is cheaper than more.


def audit_size(sample: Sample, lister: Lister) -> int:
    wanted = int(MISSES_AT_TARGET / lister.most / (1 - sample.goal.recall))
    return min(count_owners(sample), max(sample.goal.tuning.audit_nodes // 2, wanted))


def audit_lists(
    sample: Sample, exact: Lister, parts: Parts, found: Found, rng: np.random.Generator
) -> tuple[Recall, NodeSample]:
    """Compares stored lists with exact ones. A miss's score is the reach that would find it."""
    nodes, count = sample.index.vectors.count, audit_size(sample, exact)
    for _ in range(1 + CLOSER_LOOKS):
        some = ListSample.take(sample, exact, count, rng)
        chance, sampled = some.drawn.least_chance, np.zeros(nodes, bool)
        sampled[some.drawn.nodes] = True
        read = partial(_stored_keys, parts, sampled)
        stored = np.concatenate(sample.threads.map(read, list(found.done.values())))
        lost = ~np.isin(some.lists.keys(nodes), stored)
        src, dst, _ = missing = some.lists.only(lost)
        # A NodeSample counts an edge at both its ends.
        misses = (2 * some.per_node(src), src, dst, some.entries(missing).reaches(Margins()))
        missed = NodeSample(*some.drawn, *misses, np.full(len(src), 1 / chance))
        due = found.edges + (len(lost) - len(stored)) / chance
        shares = (missed.total.estimate, missed.total.high, missed.total.low)
        recall = Recall(*(max(0.0, 1 - share / max(1.0, due)) for share in shares))
        if not recall.recall_low < sample.goal.recall <= recall.recall:
            break
        if (count := 3 * count) > max(CHEAP_LOOK, LARGEST_LOOK * count_owners(sample)):
            break
    return recall, missed


def _stored_keys(parts: Parts, sampled: np.ndarray, done: Done) -> np.ndarray:
    keys = [np.empty(0, np.uint64)]
    for src, dst, nothing in parts.read(done, weights=False):
        at = np.flatnonzero(sampled.take(src))
        keys.append(Lists(src[at], dst[at], nothing).keys(len(sampled)))
    return np.concatenate(keys)
