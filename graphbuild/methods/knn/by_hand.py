"""Lists under hand-set LSH, which rank only the pairs that collide."""

from dataclasses import replace

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.index.hashing import Hasher, hash_nodes
from graphbuild.index.interval import edge_total
from graphbuild.index.recall import Recall
from graphbuild.index.sample import Sample
from graphbuild.methods.base import Found
from graphbuild.methods.knn.forecast import ListSample
from graphbuild.methods.knn.lists import Lister


def hashed_lists(exact: Lister, sample: Sample, resources: Resources) -> Found:
    """The start of a graph of lists: no edges, but under hand-set LSH its keys and recall."""
    index, goal = sample.index, sample.goal
    found = Found({}, index.cells.size_summary())
    if not goal.hash:
        return found
    planes = goal.hash.planes(index.projection.centre)
    keys = hash_nodes(Hasher(index.space.rows, planes), 0, resources)
    keys = keys.mapped(resources, index.mapped_bytes)
    with resources.clock("audit"):
        rng = np.random.default_rng([goal.seed, 3])
        some = ListSample.take(sample, exact, goal.tuning.audit_nodes, rng)
        src, dst, _ = some.lists
        kept = (some.lists.ranks < exact.least) | replace(exact, keys=keys).admits(src, dst)
    have, missed = (edge_total(some.per_node(src[at]), *some.drawn[1:]) for at in (kept, ~kept))
    return replace(found, recall=Recall.of(have.estimate, missed), keys=keys)
