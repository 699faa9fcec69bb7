"""Hyperplane hashes to choose among. A pair's chance follows from its angle."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphbuild.index.hashes import Hash
from graphbuild.metrics.cosine import COSINE
from graphbuild.planning.hash_fit import Chances, Fit
from graphbuild.planning.sample import Sample
from graphbuild.search.collectors.samples import NodeSample

MEAN_SHARES = (0.0, 0.5, 0.75, 0.9, 1.0)
MOST_SPLITS = 32  # One word of key.
LEVELS = 256  # The chance that one bit is equal is rounded to so many values.
SIDE_ROWS = 384  # Their pairs are plenty.
MOST_PAIRS = 4000
_AGREEMENT = (np.arange(LEVELS) + 0.5) / LEVELS


class Odds(NamedTuple):
    """How many edges, near misses and pairs there are for each chance that one bit is equal."""

    edges: np.ndarray
    near: np.ndarray
    pairs: np.ndarray

    def fit(self, hash: Hash, sample: Sample) -> Fit:
        each = _AGREEMENT**hash.splits
        hashing = sample.prices.costs.hashing(sample.index.vectors.dim, hash.splits)
        edges, near = Chances(each, self.edges), Chances(each, self.near)
        return Fit(hash, edges, near, float(each @ self.pairs), hashing)


def fits(sample: Sample, aim: float) -> Iterator[Fit]:
    """Each form of the hash with the rounds that are expected to reach `aim`.

    With too few sampled edges only the uncentred hash is safe: the threshold bounds its angles.
    """
    shares = MEAN_SHARES if sample.shows_misses else (0.0,)
    for share, chances in zip(shares, odds(sample, shares, sample.shows_misses), strict=True):
        for splits in range(1, MOST_SPLITS + 1):
            hash = Hash(splits, 1, sample.goal.seed, share)
            if not (fit := chances.fit(hash, sample).reaching(aim, sample)):
                break
            yield fit


def odds(sample: Sample, shares: tuple[float, ...], shown: bool) -> Iterator[Odds]:
    """The odds for each share of the mean. Unless `shown`, edges count as at the threshold."""
    pairs, centre = sample.pairs, sample.index.projection.centre
    left, right = (COSINE.rough_points(s[:SIDE_ROWS]) for s in np.split(pairs.rows, [pairs.split]))
    a, b = (ends.ravel() for ends in np.meshgrid(left @ centre, right @ centre, indexing="ij"))
    everything = (left @ right.T).ravel(), a, b, np.full(len(a), pairs.total / len(a))
    kinds = _sampled(sample, sample.edges), _sampled(sample, sample.near_unrefined), everything
    for share in shares:
        square = share**2 * float(centre @ centre)
        found = Odds(
            *(_spread(_shifted(c, share * a, share * b, square), n) for c, a, b, n in kinds)
        )
        at_threshold = _spread(np.array([sample.threshold]), [max(1.0, found.edges.sum())])
        yield found if shown else found._replace(edges=at_threshold)


def _sampled(sample: Sample, pairs: NodeSample) -> tuple[np.ndarray, ...]:
    """Some of the pairs: their cosines, their ends' products with the centre, and their counts."""
    centre, rows = sample.index.projection.centre, sample.index.space.rows
    src, dst, scores, counts = pairs.thinned(MOST_PAIRS)
    if sample.goal.metric.name != COSINE.name:
        scores = np.nan_to_num(COSINE.scores(rows, src, dst))
    nodes, back = np.unique(np.append(src, dst), return_inverse=True)
    blocks = np.array_split(nodes, 1 + len(nodes) * len(centre) // (1 << 18))
    along = np.concatenate([COSINE.rough_points(rows.take(some)) @ centre for some in blocks])
    return scores, *np.split(along[back], 2), counts


def _spread(cosines: np.ndarray, counts: np.ndarray | list[float]) -> np.ndarray:
    level = (1 - np.arccos(np.clip(cosines, -1, 1)) / np.pi) * LEVELS
    return np.bincount(np.minimum(level.astype(np.int32), LEVELS - 1), counts, LEVELS)


def _shifted(cosines: np.ndarray, a: np.ndarray, b: np.ndarray, square: float) -> np.ndarray:
    """The cosines of unit rows less a shift, from their products `a` and `b` with the shift."""
    lengths = np.sqrt(np.maximum(1e-12, (1 - 2 * a + square) * (1 - 2 * b + square)))
    return (cosines - a - b + square) / lengths
