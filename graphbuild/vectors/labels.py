"""Each node's keys under `within` and `across`, which decide the pairs that are allowed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphbuild.lazy import lazy
from graphbuild.native._io import crc32c
from graphbuild.sides import Sides
from graphbuild.vectors.table import Table

KEY_WORDS = 2  # A key is a 128-bit hash of a label's text.


@dataclass(frozen=True, eq=False)
class Labels:
    """A pair is allowed if its keys for `within` are equal, and those for `across` are not."""

    keys: Table  # uint64, mapped. A row has the key for `within`, and then the one for `across`.
    within: bool
    across: bool

    def allow(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Whether each of `a` may be paired with its counterpart in `b`. They are broadcast."""
        x, y = (self.keys.take(own.ravel()).reshape(*own.shape, self.keys.width) for own in (a, b))

        def equal(at: int) -> np.ndarray:
            return (x[..., at] == y[..., at]) & (x[..., at + 1] == y[..., at + 1])

        if not self.across:
            return equal(0)
        return equal(0) & ~equal(KEY_WORDS) if self.within else ~equal(0)

    @lazy
    def numbers(self) -> np.ndarray:
        """A number from 0 for each node's first key: that of `within`, if there is one."""
        return _numbered(self.keys.read(0, self.keys.count)[:, :KEY_WORDS])

    def pairs(self, sides: Sides, zero: np.ndarray) -> float:
        """How many pairs are allowed, without those of the `zero` nodes."""

        def sizes(numbers: np.ndarray, own: range) -> np.ndarray:
            left_out = zero[slice(*zero.searchsorted([own.start, own.stop]))]
            every = np.bincount(numbers[own.start : own.stop], minlength=numbers.max(initial=0) + 1)
            return every - np.bincount(numbers[left_out], minlength=len(every))

        def alike(numbers: np.ndarray) -> float:
            left, right = sizes(numbers, sides.left), sizes(numbers, sides.right)
            return float(left @ right if sides.are_two else left @ (left - 1) // 2)

        if not self.across:
            return alike(self.numbers)
        if self.within:
            return alike(self.numbers) - alike(_numbered(self.keys.read(0, self.keys.count)))
        return alike(np.zeros_like(self.numbers)) - alike(self.numbers)

    @lazy
    def digest(self) -> str:
        value = 0
        for span in self.keys.spans():
            value = crc32c(self.keys.read(*span).reshape(-1).view("u1").data, value)
        return f"{value:08x}"

    def add_to(self, prints: Table) -> None:
        """Mixes the keys into the rows' fingerprints, so that a relabelled row has changed."""
        for start, stop in prints.spans():
            keys = self.keys.read(start, stop)
            mixed = keys[:, :KEY_WORDS] * np.uint64(2) + keys[:, -KEY_WORDS:]
            prints.write(start, prints.read(start, stop) + mixed)

    def __reduce__(self) -> tuple[Any, ...]:
        return Labels, (self.keys, self.within, self.across)


def _numbered(keys: np.ndarray) -> np.ndarray:
    """Equal rows get the same int32 number, and the numbers leave no gap."""
    if not len(keys):
        return np.empty(0, np.int32)
    sums = keys[:, 0] + np.uint64(3) * keys[:, -1]
    order = np.argsort(sums)
    changes = np.zeros(len(keys) - 1, bool)
    for column in keys.T:
        changes |= np.diff(column.take(order)) != 0
    if (changes != (np.diff(sums.take(order)) != 0)).any():  # Two different rows have one sum.
        changes[:] = np.diff(keys[order := np.lexsort(keys.T)], axis=0).any(axis=1)
    numbers = np.zeros(len(keys), np.int32)
    numbers[order[1:]] = np.cumsum(changes, dtype=np.int32)
    return numbers
