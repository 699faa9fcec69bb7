"""What in the input may surprise a user, each with its remedy."""

from collections.abc import Iterator

import numpy as np

from graphbuild.backends import open_backend
from graphbuild.blocking.hashing import Hash
from graphbuild.planning.goal import Goal
from graphbuild.planning.survey import Survey
from graphbuild.units import human_count
from graphbuild.vectors.units import unit_rows

NARROW_CONE = 0.5  # The mean cosine of two rows.
SWAMPING = 0.3  # One dimension's share of a unit row's square.
COPY = 1 - 2e-6
LARGE_BUCKET = 0.2  # Of the nodes.
ISOLATED = 0.05
FEW_NODES = 32  # Too few for any of this to be a finding.

Finding = tuple[str, str, str]  # Kind, finding, remedy.


def diagnose(survey: Survey, goal: Goal, hash: Hash | None) -> list[dict[str, str]]:
    found = [*_zero_vectors(survey)]
    if survey.pairs.live >= FEW_NODES and survey.pairs.total:
        found += [*_cone(survey), *_swamping(survey), *_copies(survey), *_bucket(survey, hash)]
        found += (
            [] if goal.min_neighbors or survey.threshold > goal.threshold else _isolated(survey)
        )
    return [dict(zip(("kind", "finding", "remedy"), one, strict=True)) for one in found]


def _zero_vectors(survey: Survey) -> Iterator[Finding]:
    if not survey.vectors.count:
        yield "no_vectors", "The input holds no records.", "Check that these are the right files."
    if count := len(survey.vectors.zero):
        yield (
            "zero_vectors",
            f"{count:,} of the vectors {'is' if count == 1 else 'are'} zero, the first being node "
            f"{survey.vectors.zero[0]}. A zero vector is a node with no edges.",
            "If that is not meant, look for empty inputs to the model that made them.",
        )


def _cone(survey: Survey) -> Iterator[Finding]:
    pairs, sample = survey.pairs, survey.sample
    count = len(pairs.rows)
    mean = (count * float(pairs.centre @ pairs.centre) - 1) / (count - 1)
    if mean < NARROW_CONE:
        return
    effect = ""
    if len(sample.src):
        some = slice(None, None, 1 + len(sample.src) * survey.vectors.dim // 100_000)
        centre = (pairs.rows / count).sum(axis=0, dtype=np.float64)
        a, b = (
            unit_rows(survey.space.rows.take(ends[some]) - centre)
            for ends in (sample.src, sample.dst)
        )
        kept = np.einsum("ij,ij->i", a, b) >= survey.threshold - 1e-6
        share = np.average(kept, weights=sample.counts[some])
        effect = f", and about {share:.0%} of these edges would still reach {survey.threshold:.4g}"
    yield (
        "narrow_cone",
        f"The vectors lie in a narrow cone: two random ones have a mean cosine of {mean:.3g}.",
        f"If unrelated items get linked, try --center: the mean cosine would be near 0{effect}.",
    )


def _swamping(survey: Survey) -> Iterator[Finding]:
    units = unit_rows(survey.pairs.rows)
    shares = np.einsum("ij,ij->j", units, units) / len(units)
    if shares.max() > max(SWAMPING, 4 / len(shares)):
        yield (
            "dominant_dimension",
            f"Dimension {shares.argmax()} holds {shares.max():.0%} of the vectors' squared length, "
            "so it decides most cosines.",
            "Standardise or drop that dimension; if it is nearly constant, --center removes it.",
        )


def _copies(survey: Survey) -> Iterator[Finding]:
    sample = survey.sample
    pairs = float(sample.counts[sample.cosines >= COPY].sum())
    if pairs >= max(FEW_NODES, survey.pairs.live / 10, sample.counts.sum() / 20):
        yield (
            "copies",
            f"About {human_count(pairs)} pairs are copies of one vector: "
            f"{pairs / sample.counts.sum():.0%} of the edges.",
            "Remove the copies first (build at --threshold 1 with --max-neighbors 1, then run "
            "`graphbuild groups`), or bound the graph with --max-neighbors.",
        )


def _bucket(survey: Survey, hash: Hash | None) -> Iterator[Finding]:
    layout, live = survey.layout, survey.pairs.live
    if hash:
        planes = Hash(hash.splits, min(hash.rounds, 4), hash.seed, hash.mean_share)
        backend = open_backend("cpu")
        keys = backend.hash_rows(survey.pairs.rows, planes.planes(survey.projection.centre))
        runs = (backend.bucket(keys[:, round].copy())[1] for round in range(planes.rounds))
        share = max(np.diff(starts).max() for starts in runs) / len(keys)
        remedy = "Use more --lsh-splits, or leave the choice to the planner with --recall 0.99."
    else:
        cells = layout.cell_of(np.arange(len(layout.groups)))
        share = np.bincount(cells, layout.sizes).max() / live * (len(layout.centroids) >= 32)
        remedy = "Look for copies or a placeholder vector among the inputs."
    if share >= LARGE_BUCKET and share * live >= 1000:
        yield (
            "large_bucket",
            f"The largest bucket holds about {human_count(share * live)} nodes ({share:.0%}), and "
            "all its pairs are compared. That costs time, never memory.",
            remedy,
        )


def _isolated(survey: Survey) -> Iterator[Finding]:
    share = isolated_share(survey, survey.sample.degrees, survey.sample.chances)
    if share >= ISOLATED:
        yield (
            "isolated_nodes",
            f"About {share:.0%} of the nodes have no neighbour at this threshold.",
            "If every node needs a neighbour, lower --threshold or add --min-neighbors 1.",
        )


def isolated_share(survey: Survey, degrees: np.ndarray, chances: np.ndarray) -> float:
    """Of all nodes, zero vectors too, from the degrees of a sample."""
    linked = float(np.average(degrees > 0, weights=1 / chances)) if len(degrees) else 0.0
    return 1 - linked * survey.pairs.live / max(1, survey.vectors.count)
