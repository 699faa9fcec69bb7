"""LSH's planes, and the keys that they give every node."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from graphbuild.backends.protocol import Backend, KeyRule, Planes
from graphbuild.backends.resources import Resources
from graphbuild.execute.cancel import heartbeat
from graphbuild.progress import Progress
from graphbuild.vectors.table import Table


@dataclass(frozen=True)
class Hash:
    splits: int
    rounds: int
    seed: int
    mean_share: float | None = None  # Of the mean, to take out. None means NSL's own planes.

    def planes(self, centre: np.ndarray) -> Planes:
        """The hyperplanes. They are drawn round by round, so more rounds begin with the same."""
        shape = (self.rounds, self.splits, len(centre))
        random = np.random.RandomState(self.seed)
        if self.mean_share is None:
            return Planes(random.rand(*shape) * 2 - 1, np.zeros(shape[:2]))
        normals = random.standard_normal(shape)
        return Planes(normals, self.mean_share * (normals * centre).sum(axis=2))


@dataclass(frozen=True, eq=False)
class Keys:
    by_node: Table  # A row holds every round, for deciding which round owns a pair.
    by_round: Table  # Row `round * nodes + node`, for sorting.

    @property
    def rounds(self) -> int:
        return self.by_node.width // self.by_round.width

    def rule(self, round: int) -> KeyRule:
        """The rule for a round's pairs. The round after the last owns all that LSH misses."""
        return KeyRule(self.by_node, self.by_round.width, round)

    def first_collision(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """The first round in which each pair's keys are equal, or the number of rounds."""
        words = self.by_round.width
        step = max(1, (1 << 19) // self.by_node.width)
        rounds = [np.empty(0, np.int64)]
        for at in range(0, len(src), step):
            a, b = (self.by_node.take(ends[at : at + step]) for ends in (src, dst))
            rounds.append(first_equal(*(keys.reshape(len(a), -1, words) for keys in (a, b))))
        return np.concatenate(rounds)


def first_equal(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    equal = (a == b).all(axis=2)
    return np.where(equal.any(axis=1), equal.argmax(axis=1), equal.shape[1])


def hash_nodes(rows: Table, planes: Planes, resources: Resources, beside: int) -> Keys:
    """Hashes every row. `beside` is the bytes of the tables that are mapped already."""
    rounds, words, folder = len(planes.normals), planes.words, resources.scratch
    keys = Keys(
        Table.create(folder / f"keys-{rounds}", np.uint32, rows.count, rounds * words),
        Table.create(folder / f"round-keys-{rounds}", np.uint32, rounds * rows.count, words),
    )
    most = min((8 << 20) // keys.by_node.row_bytes, (1 << 34) // (1 + planes.normals.size))
    spans = list(rows.spans(min(16 << 20, most * rows.row_bytes)))
    task = partial(_hash_span, resources.backend, rows, planes, keys)
    with resources.clock("hash"), Progress("Hashing", len(spans)) as progress:
        resources.executor.map(task, spans, progress)
    return replace(keys, by_node=resources.mapped(keys.by_node, beside))


def _hash_span(
    backend: Backend, rows: Table, planes: Planes, keys: Keys, span: tuple[int, int]
) -> None:
    block = backend.hash_rows(rows.read(*span), planes)
    heartbeat()
    keys.by_node.write(span[0], block)
    targets = np.arange(block.shape[1])[:, None] * rows.count + np.arange(*span)
    keys.by_round.put(targets.reshape(-1), block.transpose(1, 0, 2))
