"""Cross-polytope hashes to choose among. Their chances are counted by hashing sampled pairs."""

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from graphbuild.backends.protocol import Polytopes
from graphbuild.index.hashes import PolytopeHash, directions, stretching
from graphbuild.planning.hash_fit import Chances, Fit
from graphbuild.planning.sample import Sample

WHITENINGS = (0.0, 0.7)  # Whitening helps where noise follows the spectrum, and hurts clusters.
SIZES = (48, 24, 12, 6)  # Whole numbers of the kernels' tiles, for the most part.
SHAPES = [s for n in (1, 2, 3, 4) for s in combinations_with_replacement(SIZES, n)]
KEYS_PER_NODE = 4  # With more, nearly all buckets would be empty.
TRIALS = 64  # Blocks of each size.
MOST_EDGES, MOST_NEAR, PAIR_TRIALS = 4000, 1000, 8


def fits(sample: Sample, aim: float) -> Iterator[Fit]:
    """Each form of the hash with the rounds that are expected to reach `aim`."""
    index, pairs, rng = sample.index, sample.pairs, sample.goal.rng("hash")
    edges, near = sample.edges.thinned(MOST_EDGES), sample.near_unrefined.thinned(MOST_NEAR)
    codes = index.space.codes.take(np.concatenate([*edges[:2], *near[:2], pairs.nodes]))
    ends = np.cumsum([len(edges[0])] * 2 + [len(near[0])] * 2 + [pairs.split])

    shapes = [
        s for s in SHAPES if math.prod(s) << len(s) <= KEYS_PER_NODE * pairs.live or not s[1:]
    ]

    def of_whitening(task: tuple[float, np.random.Generator]) -> list[Fit]:
        stretch, found = stretching(index, task[0]), list[Fit]()
        # A part of a block of orthogonal directions is such a block too.
        drawn = np.array([directions(max(SIZES), stretch, task[1]) for _ in range(TRIALS)])
        equal, digits = {}, {}
        for size in SIZES:
            blocks = Polytopes(np.ascontiguousarray(drawn[:, :size]), (size,))
            keys = sample.resources.backend.host.hash_codes(codes, blocks)[:, :, 0]
            a, b, c, d, *digits[size] = np.split(keys, ends)
            equal[size] = _chances(a == b), _chances(c == d)
        for shape in shapes:
            on_edges, on_near = (np.prod([equal[s][kind] for s in shape], 0) for kind in (0, 1))
            hash = PolytopeHash(shape, 1, sample.goal.seed, task[0])
            hashing = sample.prices.costs.polytope(index.projection.width, sum(shape))
            met = pairs.total * _colliding([digits[size] for size in shape])
            fit = Fit(hash, Chances(on_edges, edges[3]), Chances(on_near, near[3]), met, hashing)
            found += filter(None, [fit.reaching(aim, sample)])
        return found

    tasks = list(zip(WHITENINGS, rng.spawn(len(WHITENINGS)), strict=True))
    for some in sample.resources.threads.map(of_whitening, tasks):
        yield from some


def _chances(equal: np.ndarray) -> np.ndarray:
    """Each pair's share of the trials, drawn in by as much as chance has spread the shares out."""
    shares = equal.mean(axis=1)
    if len(shares) < 2 or not shares.var():
        return shares
    noise = np.mean(shares * (1 - shares)) / (TRIALS - 1)
    return shares.mean() + (shares - shares.mean()) * max(0.0, 1 - noise / shares.var()) ** 0.5


def _colliding(digits: list[list[np.ndarray]]) -> float:
    """The share of the sampled pairs whose digits are all equal, each from another trial."""
    keys = []
    for side in (0, 1):
        key = np.arange(PAIR_TRIALS, dtype=np.uint32)
        for block, sides in enumerate(digits):
            key = key << 7 | sides[side][:, block * PAIR_TRIALS : (block + 1) * PAIR_TRIALS]
        keys.append(np.sort(key, axis=None))
    equal = keys[0].searchsorted(keys[1], "right") - keys[0].searchsorted(keys[1])
    return (float(equal.sum()) + 0.5) * PAIR_TRIALS / len(keys[0]) / len(keys[1])
