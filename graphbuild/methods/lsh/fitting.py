"""Chooses LSH's share of the mean, its splits and its rounds from sampled edges and pairs."""

from dataclasses import dataclass, replace

import numpy as np

from graphbuild.backends.resources import Resources
from graphbuild.index.hashing import Hash, first_equal
from graphbuild.index.sample import Sample
from graphbuild.metrics.cosine import COSINE

MEAN_SHARES = (0.0, 0.5, 0.75, 0.9, 1.0)
MOST_SPLITS = 32  # One word of key.
MOST_ROUNDS = 512
LEVELS = 256  # Of the chance that one bit is equal.
_AGREEMENT = (np.arange(LEVELS) + 0.5) / LEVELS


@dataclass(frozen=True, eq=False)
class Odds:
    """How the edges, and all pairs, are spread over the chance that one bit is equal."""

    edges: np.ndarray
    pairs: np.ndarray

    def recall(self, splits: int, rounds: np.ndarray) -> np.ndarray:
        return 1 - (1 - _AGREEMENT**splits) ** rounds[:, None] @ self.edges


def _spread(cosines: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    level = (1 - np.arccos(np.clip(cosines, -1, 1)) / np.pi) * LEVELS
    counts = np.bincount(np.minimum(level.astype(np.int32), LEVELS - 1), weights, LEVELS)
    return counts / counts.sum()


def _shifted(cosines: np.ndarray, a: np.ndarray, b: np.ndarray, square: float) -> np.ndarray:
    """The cosines of unit rows less a shift, from their products `a` and `b` with the shift."""
    lengths = np.sqrt(np.maximum(1e-12, (1 - 2 * a + square) * (1 - 2 * b + square)))
    return (cosines - a - b + square) / lengths


def odds(sample: Sample, shares: tuple[float, ...], shown: bool) -> list[Odds]:
    """The odds for each share of the mean. Unless `shown`, edges count as at the threshold."""
    pairs, sampled, centre = sample.pairs, sample.edges, sample.index.projection.centre
    units = COSINE.rough_points(pairs.rows)
    # An eighth of the pairs is plenty, and a diagonal band keeps every row in.
    products = pairs.products(units).reshape(-1)
    picked = np.arange(0, len(products), 7 if len(products) > 1 << 18 else 1)
    left, right = np.divmod(picked, len(units) - pairs.split)
    along, square = units @ centre, float(centre @ centre)
    ends = [_along(sample, nodes, centre) for nodes in (sampled.src, sampled.dst)]
    found = []
    for share in shares:
        a, b = share * along[left], share * along[pairs.split + right]
        everything = _spread(_shifted(products[picked], a, b, share**2 * square))
        edges = _spread(np.array([sample.threshold]))
        if shown:
            near = _shifted(sampled.scores, share * ends[0], share * ends[1], share**2 * square)
            edges = _spread(near, sampled.counts)
        found.append(Odds(edges, everything))
    return found


def _along(sample: Sample, nodes: np.ndarray, centre: np.ndarray) -> np.ndarray:
    nodes, back = np.unique(nodes, return_inverse=True)
    blocks = np.array_split(nodes, 1 + len(nodes) * len(centre) // (1 << 18))
    return np.concatenate(
        [COSINE.rough_points(sample.index.space.rows.take(b)) @ centre for b in blocks]
    )[back]


def lsh_cycles(sample: Sample, chances: Odds, splits: int, rounds: int) -> float:
    live, dim, width = sample.pairs.live, sample.index.vectors.dim, sample.index.projection.width
    costs, edges, collide = sample.costs, float(sample.edges.counts.sum()), _AGREEMENT**splits
    recall = float(chances.recall(splits, np.array([rounds]))[0])
    met = edges * float(chances.edges @ collide)
    pairs = max(met, sample.pairs.total * float(chances.pairs @ collide))
    # A candidate that is no edge is a little further apart than the furthest edges.
    worst = float(collide[np.flatnonzero(chances.edges)[0]]) * 0.7
    others = min(max(0.0, sample.index.candidates - edges) * worst, pairs - met)
    each = live * (costs.hashing(dim, splits) + costs.bucketing(width))
    each += pairs * costs.pair(width) + (met + others) * costs.collision(rounds)
    scored = edges * recall + min(
        others * rounds, max(0.0, sample.index.candidates - edges) * recall
    )
    return rounds * each + costs.scoring(scored, live, dim, rounds) + edges * recall * costs.EDGE


def tune(sample: Sample, aim: float) -> tuple[Hash, float] | None:
    """The cheapest hash whose expected recall is `aim`, and its cycles.

    With too few sampled edges only the uncentred hash is safe: the threshold bounds its angles.
    """
    shown, planes = sample.shows_misses, sample.goal.planes(sample.index.vectors.dim)
    shares = MEAN_SHARES if shown else (0.0,)
    options = []
    for share, chances in zip(shares, odds(sample, shares, shown), strict=True):
        for splits in range(1, MOST_SPLITS + 1):
            # A third of the planes is kept back, for rounds that the audit may ask for.
            most = min(MOST_ROUNDS, planes // splits) * 2 // 3
            rounds = np.unique(np.geomspace(1, max(1, most), 80).astype(int))
            enough = rounds[chances.recall(splits, rounds) >= aim]
            if not most or not len(enough):
                break
            cycles = lsh_cycles(sample, chances, splits, int(enough[0]))
            options.append((Hash(splits, int(enough[0]), sample.goal.seed, share), cycles))
    return min(options, key=lambda option: option[1], default=None)


def recall_by_round(sample: Sample, hash: Hash, resources: Resources) -> np.ndarray:
    """The share of the sampled edges that these very planes find, after each round."""
    sampled, planes = sample.edges, hash.planes(sample.index.projection.centre)
    step = max(1, (1 << 18) // max(sample.index.vectors.dim, hash.rounds * planes.words))

    def owners(start: int) -> np.ndarray:
        ends = np.stack([sampled.src[start : start + step], sampled.dst[start : start + step]])
        nodes, back = np.unique(ends.reshape(-1), return_inverse=True)
        keys = resources.backend.host.hash_rows(sample.index.space.rows.take(nodes), planes)
        return first_equal(*keys[back.reshape(2, -1)])

    owner = np.concatenate(resources.threads.map(owners, range(0, len(sampled.src), step)))
    found = np.cumsum(np.bincount(owner, sampled.counts, hash.rounds + 1))
    return found[:-1] / found[-1]


def fit_rounds(sample: Sample, hash: Hash, aim: float, resources: Resources) -> tuple[Hash, float]:
    """Sets the rounds from the real planes, as one plane may cut many edges of one cluster."""
    recalls = recall_by_round(sample, replace(hash, rounds=hash.rounds * 5 // 4 + 1), resources)
    rounds = min(len(recalls), 1 + int(np.searchsorted(recalls, aim)))
    return replace(hash, rounds=rounds), float(recalls[rounds - 1])
