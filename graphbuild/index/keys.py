"""The keys that a drawn hash gives every node, in each round of LSH."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuild.backends.protocol import Backend, KeyRule, Planes, Polytopes
from graphbuild.backends.resources import Resources
from graphbuild.execute.cancel import heartbeat
from graphbuild.native._io import crc32c
from graphbuild.progress import Progress
from graphbuild.vectors.labels import Labels
from graphbuild.vectors.table import Table


class Hasher(NamedTuple):
    """A drawn hash, and the table that it reads: the rows for planes, and else the codes."""

    table: Table
    drawn: Planes | Polytopes

    @property
    def rounds(self) -> int:
        return len(self.values)

    @property
    def values(self) -> np.ndarray:
        return self.drawn.normals if isinstance(self.drawn, Planes) else self.drawn.directions

    @property
    def digest(self) -> int:
        """Another machine may round a direction otherwise, and a resume must not mix hashes."""
        return crc32c(self.values.reshape(-1).view("u1").data, 0)

    def of_rounds(self, rounds: range) -> "Hasher":
        some, drawn = slice(rounds.start, rounds.stop), self.drawn
        if isinstance(drawn, Planes):
            return Hasher(self.table, Planes(drawn.normals[some], drawn.offsets[some]))
        return Hasher(self.table, Polytopes(drawn.directions[some], drawn.blocks))

    def keys(self, block: np.ndarray, backend: Backend) -> np.ndarray:
        if isinstance(self.drawn, Planes):
            return backend.hash_rows(block, self.drawn)
        return backend.hash_codes(block, self.drawn)

    def first_collision(self, backend: Backend, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """As that of `Keys`, but it hashes the pairs' ends anew."""
        step = max(1, (1 << 18) // max(self.table.width, self.rounds * self.drawn.words))
        rounds = [np.empty(0, np.int64)]
        for at in range(0, len(src), step):
            ends = np.append(src[at : at + step], dst[at : at + step])
            nodes, back = np.unique(ends, return_inverse=True)
            keys = self.keys(self.table.take(nodes), backend)
            rounds.append(first_equal(*keys[back.reshape(2, -1)]))
        return np.concatenate(rounds)


@dataclass(frozen=True, eq=False)
class Keys:
    by_node: Table  # A row holds the first rounds, or all, for deciding which round owns a pair.
    words: int  # Of one round's key.
    early: Table | None  # The first rounds of `by_node` again, if it has many.

    @classmethod
    def create(cls, hasher: Hasher, rounds: int, early: int, resources: Resources) -> "Keys":
        """Tables for `hash_nodes` to fill, of so many rounds and `early` words."""
        words, count = hasher.drawn.words, hasher.table.count

        def table(name: str, width: int) -> Table:
            path = resources.scratch / f"{name}-{hasher.rounds}"
            return Table.create(path, np.uint32, count, width)

        return cls(table("keys", rounds * words), words, table("early", early) if early else None)

    @property
    def rounds(self) -> int:
        """Those of `by_node`."""
        return self.by_node.width // self.words

    def rule(self, round: int) -> KeyRule:
        """The rule for a round's pairs. Later rounds than `by_node` has may all own one pair."""
        return KeyRule(self.by_node, self.words, min(round, self.rounds), self.early)

    @property
    def mapped_bytes(self) -> int:
        return self.by_node.mapped_bytes + (self.early.mapped_bytes if self.early else 0)

    def mapped(self, resources: Resources, beside: int) -> "Keys":
        """Mapped as far as the budget allows. `beside` is the bytes that are mapped already."""
        early = self.early and resources.mapped(self.early, beside)
        beside += early.mapped_bytes if early else 0
        return replace(self, by_node=resources.mapped(self.by_node, beside), early=early)

    def never_collide(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        return self.first_collision(src, dst) == self.rounds

    def first_collision(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """The first round in which each pair's keys are equal, or the number of rounds."""
        words, step = self.words, max(1, (1 << 19) // self.by_node.width)
        rounds = [np.empty(0, np.int64)]
        for at in range(0, len(src), step):
            a, b = (self.by_node.take(ends[at : at + step]) for ends in (src, dst))
            rounds.append(first_equal(*(keys.reshape(len(a), -1, words) for keys in (a, b))))
        return np.concatenate(rounds)


def first_equal(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    equal = (a == b).all(axis=2)
    return np.where(equal.any(axis=1), equal.argmax(axis=1), equal.shape[1])


def early_words(rounds: int, words: int, line: int, room: int) -> int:
    """The width of `Keys.early`, if `room` words of each node's keys can be mapped; 0 for none.

    That is one cache `line` if all the keys fit beside it, and else as many lines as fit.
    """
    if rounds * words <= min(1.5 * line, room) or line < words:
        return 0
    lines = 1 if line + rounds * words <= room else room // line
    return 0 if lines * line >= rounds * words else lines * line // words * words


def hash_nodes(
    hasher: Hasher, rounds: range, keys: Keys | None, resources: Resources, labels: Labels | None
) -> dict[int, Table]:
    """Fills the `keys`, and returns a table of every node's key for each of the `rounds`."""
    words, count, folder = hasher.drawn.words, hasher.table.count, resources.scratch
    tables = {r: Table.create(folder / f"round-{r}", np.uint32, count, words) for r in rounds}
    hasher = hasher.of_rounds(range(0 if keys else rounds.start, rounds.stop))
    most = min((4 << 20) // max(1, hasher.rounds * words), (1 << 34) // (1 + hasher.values.size))
    spans = hasher.table.even_spans(min(most, (16 << 20) // max(1, hasher.table.row_bytes)))
    task = partial(_hash_span, resources.backend, hasher, keys, list(tables.values()), labels)
    with resources.clock("hash"), Progress("Hashing", len(spans)) as progress:
        resources.executor.map(task, spans if rounds else [], progress)
    return tables


def _hash_span(
    backend: Backend,
    hasher: Hasher,
    keys: Keys | None,
    last_rounds: list[Table],
    labels: Labels | None,
    span: tuple[int, int],
) -> None:
    block = hasher.keys(hasher.table.read(*span), backend)
    if labels and labels.within:  # Rows of one label collide as before, and others hardly ever.
        block[..., 0] ^= labels.keys.read(*span)[:, 1:2].astype(np.uint32)
    heartbeat()
    for table in filter(None, (keys.by_node, keys.early) if keys else ()):
        table.write(span[0], block[:, : table.width // hasher.drawn.words])
    if not (by_round := block.transpose(1, 0, 2)).flags.c_contiguous:
        by_round = np.empty(by_round.shape, np.uint32)
        for at in range(0, len(block), 1024):  # A transpose in one piece would leave the cache.
            by_round[:, at : at + 1024] = block[at : at + 1024].transpose(1, 0, 2)
    for table, some in zip(last_rounds, by_round[-len(last_rounds) :], strict=True):
        table.write(span[0], some)
