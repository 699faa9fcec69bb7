"""Shortlists on the idle GPU, for which the CPU answers."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.meetings import Links, Meetings, Members, Scored, positions_of
from graphbuild.backends.protocol import Groups, Space
from graphbuild.native import _cpu


class CpuLists:
    """`KeptLists` from the CPU's kernels."""

    def __init__(self, space: Space, groups: Groups, ranking: Members, size: int) -> None:
        assert groups.codes
        self.space, self.nodes, count = space, groups.nodes, len(groups.nodes)
        self.keys = np.empty((count, size), np.int64)
        self.members = ranking._replace(codes=groups.codes.read(0, count), lists=self.keys)

    def write(self, start: int, keys: np.ndarray) -> None:
        self.keys[start : start + len(keys)] = keys

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.keys[start:stop]

    def take(self, positions: np.ndarray) -> np.ndarray:
        return self.keys[positions]

    def words(self, positions: range | np.ndarray, words: Sequence[int]) -> np.ndarray:
        return np.ascontiguousarray(self.keys[positions].view(np.uint32)[:, words])

    def meet(self, tiles: Meetings) -> None:
        CpuBackend().meet(self.members, tiles._replace(leaf=0))

    def join(self, rule: Links) -> None:
        centres, counts = _cpu.Centres(rule.begin, rule.end), np.zeros(len(self.keys), np.int32)
        _cpu.count_links(self.keys, rule.used, centres, counts)
        ends = (np.cumsum(counts) - counts).astype(np.uint32)
        links = self.keys, 0, rule.used, centres
        _cpu.reverse_links(*links, 0, ends, reverse := np.empty(counts.sum(), np.int64))
        members, starts, tiles = _cpu.link_tiles(*links, ends, reverse, *rule[1:3], 0b1111)
        self.meet(Meetings(members, starts[: tiles + 1]))

    def scored(self, span: tuple[int, int], length: int, k: int) -> Scored:
        heads = positions_of(self.read(*span))[:, :length].astype(np.int32)
        src, dst = self.nodes[slice(*span)].repeat(length), self.nodes.take(heads, mode="clip")
        scores = self.space.scores(src, dst.ravel()).astype(np.float32).reshape(heads.shape)
        scores[heads >= len(self.nodes)] = -np.inf
        order = np.argsort(-scores, axis=1, kind="stable")
        heads, scores = np.take_along_axis(heads, order, 1), np.take_along_axis(scores, order, 1)
        bars = scores[:, k - 1] - 3 * self.space.metric.error(scores[:, k - 1])
        return Scored(
            heads[:, :k], scores[:, :k], (scores[:, k] >= bars) & (scores[:, k] > -np.inf)
        )


class Counted:
    """Adds up the entries that some lists send to the host, and the ranks that come without one.

    `call(name)` is each method of those lists.
    """

    def __init__(self, call: Callable[[str], Callable[..., Any]], sums: Counter[str]) -> None:
        self._call, self._sums = call, sums

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def counted(*args: Any) -> Any:
            found = self._call(name)(*args)
            if name == "words":
                self._sums["ranks" if args[1][0] % 2 else "entries"] += found.size
            elif found is not None:
                self._sums["entries"] += (found.positions if name == "scored" else found).size
            return found

        return counted
