"""Synthetic embeddings shaped like a trained model's: a decaying spectrum, topics of very
unequal size, and a common offset that puts every vector in one narrow cone.

`dense` reproduces the reference job (about 1e9 edges at 0.95 among 800,000 x 200);
`sparse` has the same size and cone with a few edges per node. Both keep their topics as rows are
added, so their degree grows. `steady` adds topics with the rows, so its degree stays near 13; at
800,000 rows it is `sparse`. `hard` grows likewise, in 768 dimensions with a slowly decaying
spectrum, so that little can be pruned at its threshold of 0.8.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

DIM = 200
BLOCK_ROWS = 50_000


@dataclass(frozen=True)
class Recipe:
    topics: int | None  # None for one in every 20 rows.
    zipf: float  # Topic k draws a share of the rows proportional to k ** -zipf.
    spread: tuple[float, float]  # A row's distance from its topic is log-uniform in this range.
    dim: int = DIM
    decay: float = 0.5  # Axis k has a deviation proportional to k ** -decay.
    cone: float = 1.6  # Length of the common offset; 1.6 gives a mean cosine near 0.68.


RECIPES = {
    "dense": Recipe(topics=4_000, zipf=0.85, spread=(0.145, 1.0)),
    "sparse": Recipe(topics=40_000, zipf=0.3, spread=(0.1, 1.1)),
    "steady": Recipe(topics=None, zipf=0.3, spread=(0.1, 1.1)),
    "hard": Recipe(topics=None, zipf=0.3, spread=(0.2, 1.5), dim=768, decay=0.3, cone=0.3),
}


def embeddings(recipe: Recipe, rows: int, seed: int = 0, dim: int = 0) -> np.ndarray:
    out = np.empty((rows, dim or recipe.dim), np.float32)
    for number, block in enumerate(blocks(recipe, rows, seed, dim)):
        out[number * BLOCK_ROWS :][: len(block)] = block
    return out


def blocks(recipe: Recipe, rows: int, seed: int = 0, dim: int = 0) -> Iterator[np.ndarray]:
    """The rows of `embeddings`, BLOCK_ROWS at a time."""
    rng, dim = np.random.default_rng(seed), dim or recipe.dim
    spectrum = np.arange(1, dim + 1) ** -recipe.decay
    rotation = np.linalg.qr(rng.standard_normal((dim, dim)))[0]
    basis = (spectrum[:, None] / np.linalg.norm(spectrum) * rotation).astype(np.float32)
    offset = np.full(dim, recipe.cone / np.sqrt(dim), np.float32)
    topics = recipe.topics or max(1, rows // 20)
    centres = rng.standard_normal((topics, dim), np.float32)
    share = np.arange(1, topics + 1) ** -recipe.zipf
    topic = rng.choice(topics, rows, p=share / share.sum())
    low, high = np.log(recipe.spread)
    spread = np.exp(rng.uniform(low, high, rows)).astype(np.float32)

    for start in range(0, rows, BLOCK_ROWS):
        part = slice(start, min(start + BLOCK_ROWS, rows))
        noise = rng.standard_normal((part.stop - start, dim), np.float32)
        yield (centres[topic[part]] + spread[part, None] * noise) @ basis + offset


def skewed(
    rng: np.random.Generator, count: int, dim: int = 24, cliques: tuple[int, ...] = (300, 120)
) -> np.ndarray:
    """Mostly lone rows, some pairs, and a few cliques whose pairs lie near a cosine of 0.9."""
    rows = rng.standard_normal((count, dim))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    start = 0
    for size in (*cliques, *[2] * (count // 20)):
        noise = rng.standard_normal((size, dim)) * 0.3 / dim**0.5
        rows[start : start + size] = rows[start] + noise
        start += size
    return rng.permutation(rows).astype(np.float32)


def crowd_and_pairs(
    rng: np.random.Generator, count: int, crowd: int, within: float, pairs: int, apart: float
) -> np.ndarray:
    """Lone rows, of which the first form one crowd, and each of the last repeats an earlier one."""
    rows, noise = rng.standard_normal((2, count, 96), np.float32)
    rows[:crowd] = rows[0] + within * noise[:crowd]
    rows[count - pairs :] = rows[count - 2 * pairs : count - pairs] + apart * noise[count - pairs :]
    return rows
