"""What in the input may surprise a user, each with its remedy."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from graphbuild.graph.edges import Edges
from graphbuild.index.hashes import Hash
from graphbuild.index.pairs import PairSample
from graphbuild.metrics.cosine import COSINE
from graphbuild.planning.sample import Sample
from graphbuild.units import human_count
from graphbuild.vectors.table import Table

NARROW_CONE = 0.5  # The mean cosine of two rows.
SWAMPING = 0.3  # One dimension's share of a unit row's square.
COPY = 2e-6  # Two rows are copies if their score is this close to the highest.
LARGE_BUCKET = 0.2  # A share of the nodes.
ISOLATED = 0.05
FEW_NODES = 32  # Too few for any of this to be a finding.

Finding = tuple[str, str, str]  # Kind, finding, remedy.


def diagnose(sample: Sample) -> list[dict[str, str]]:
    found, goal = [*_zero_vectors(sample)], sample.goal
    if sample.pairs.live >= FEW_NODES and sample.pairs.total:
        edges = Edges(sample.edges.src, sample.edges.dst, sample.edges.counts)
        found += _shape(sample.pairs, sample.index.space.rows, edges, sample.threshold)
        found += [*_copies(sample), *_bucket(sample, goal.hash)]
        if not (goal.min_neighbors or goal.k) and sample.threshold == goal.threshold:
            found += _isolated(sample)
    return _as_dicts(found)


def _zero_vectors(sample: Sample) -> Iterator[Finding]:
    if not sample.index.vectors.count:
        yield "no_vectors", "The input holds no records.", "Check that these are the right files."
    yield from _zeros(sample.index.vectors.zero)


def zero_vectors(nodes: np.ndarray) -> list[dict[str, str]]:
    return _as_dicts(_zeros(nodes))


def _zeros(nodes: np.ndarray) -> Iterator[Finding]:
    if count := len(nodes):
        yield (
            "zero_vectors",
            f"{count:,} of the vectors {'is' if count == 1 else 'are'} zero, the first being node "
            f"{nodes[0]}. A zero vector is a node with no edges.",
            "If that is not meant, look for empty inputs to the model that made them.",
        )


def _as_dicts(found: Iterable[Finding]) -> list[dict[str, str]]:
    return [dict(zip(("kind", "finding", "remedy"), one, strict=True)) for one in found]


def shape_of(pairs: PairSample, rows: Table, edges: Edges, least: float) -> list[dict[str, str]]:
    """The findings on where the rows lie. Each sampled edge weighs as many as it stands for."""
    return _as_dicts(_shape(pairs, rows, edges, least))


def _shape(pairs: PairSample, rows: Table, edges: Edges, least: float) -> list[Finding]:
    if pairs.metric.name != COSINE.name or rows.sparse or pairs.live < FEW_NODES:
        return []
    return [*_cone(pairs, rows, edges, least), *_swamping(pairs)]


def _cone(pairs: PairSample, rows: Table, sampled: Edges, least: float) -> Iterator[Finding]:
    count = len(pairs.rows)
    mean = (count * float(pairs.centre @ pairs.centre) - 1) / (count - 1)
    if mean < NARROW_CONE:
        return
    effect = ""
    if len(sampled.src):
        some = slice(None, None, 1 + len(sampled.src) * rows.width // 100_000)
        centre = (pairs.rows / count).sum(axis=0, dtype=np.float64)
        a, b = (
            COSINE.rough_points(rows.take(ends[some]) - centre)
            for ends in (sampled.src, sampled.dst)
        )
        kept = np.einsum("ij,ij->i", a, b) >= least - 1e-6
        share = np.average(kept, weights=sampled.weight[some])
        effect = f", and about {share:.0%} of these edges would still reach {least:.4g}"
    yield (
        "narrow_cone",
        f"The vectors lie in a narrow cone: two random ones have a mean cosine of {mean:.3g}.",
        f"If unrelated items get linked, try --center: the mean cosine would be near 0{effect}.",
    )


def _swamping(pairs: PairSample) -> Iterator[Finding]:
    units = COSINE.rough_points(pairs.rows)
    shares = np.einsum("ij,ij->j", units, units) / len(units)
    if shares.max() > max(SWAMPING, 4 / len(shares)):
        yield (
            "dominant_dimension",
            f"Dimension {shares.argmax()} holds {shares.max():.0%} of the vectors' squared length, "
            "so it decides most cosines.",
            "Standardise or drop that dimension; if it is nearly constant, --center removes it.",
        )


def _copies(sample: Sample) -> Iterator[Finding]:
    sampled = sample.edges
    pairs = float(sampled.counts[sampled.scores >= sample.goal.metric.highest - COPY].sum())
    if pairs >= max(FEW_NODES, sample.pairs.live / 10, sampled.counts.sum() / 20):
        yield (
            "copies",
            f"About {human_count(pairs)} pairs are copies of one vector: "
            f"{pairs / sampled.counts.sum():.0%} of the edges.",
            f"Remove the copies first (`graphbuild dedup --threshold "
            f"{sample.goal.metric.highest:g}`), or bound the graph with --max-neighbors.",
        )


def _bucket(sample: Sample, hash: Hash | None) -> Iterator[Finding]:
    cells, live, backend = sample.index.cells, sample.pairs.live, sample.resources.backend.host
    if hash:
        planes = replace(hash, rounds=min(hash.rounds, 4))
        keys = backend.hash_rows(sample.pairs.rows, planes.planes(sample.index.projection.centre))
        runs = (backend.bucket(keys[:, round].copy())[1] for round in range(planes.rounds))
        share = max(np.diff(starts).max() for starts in runs) / len(keys)
        remedy = "Use more --lsh-splits, or leave the choice to the planner with --recall 0.99."
    elif sample.targets or cells.blocks:  # Its copies, or most of its pairs, are not compared.
        return
    else:
        share = cells.size_summary()["largest"] / live * (len(cells.centroids) >= 32)
        remedy = "Look for copies or a placeholder vector among the inputs."
    if share >= LARGE_BUCKET and share * live >= 1000:
        yield (
            "large_bucket",
            f"The largest bucket holds about {human_count(share * live)} nodes ({share:.0%}), and "
            "all its pairs are compared. That costs time, never memory.",
            remedy,
        )


def _isolated(sample: Sample) -> Iterator[Finding]:
    share = isolated_share(sample, sample.edges.degrees, sample.edges.drawn.chances)
    if share >= ISOLATED:
        looser = "raise" if sample.goal.metric.is_distance else "lower"
        yield (
            "isolated_nodes",
            f"About {share:.0%} of the nodes have no neighbour at this threshold.",
            f"If every node needs a neighbour, {looser} --threshold or add --min-neighbors 1.",
        )


def isolated_share(sample: Sample, degrees: np.ndarray, chances: np.ndarray) -> float:
    """The share of all nodes, zero vectors too, that have no edge, from sampled degrees."""
    linked = float(np.average(degrees > 0, weights=1 / chances)) if len(degrees) else 0.0
    return 1 - linked * sample.pairs.live / max(1, sample.index.vectors.count)
