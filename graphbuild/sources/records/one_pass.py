"""The base of sources that can be read only once. It keeps peeked batches for `read`."""

from collections import deque
from collections.abc import Iterator

from graphbuild.sources.records.batch import Batch, Batches, Span
from graphbuild.sources.records.options import ReadOptions


class OnePass:
    def __init__(self, name: str) -> None:
        self.name = name
        self._peeked: deque[Batch] = deque()
        self._rest: Iterator[Batch] | None = None

    def spans(self, options: ReadOptions) -> list[Span]:
        return [Span(0)]

    def read(self, span: Span, options: ReadOptions) -> Batches:
        rest, self._rest = self._rest or self._iterate(options), None
        while self._peeked:
            yield self._peeked.popleft()
        yield from rest

    def peek(self, options: ReadOptions) -> Batches:
        self._peeked.clear()
        self._rest = rest = self._iterate(options)
        for batch in rest:
            self._peeked.append(batch)
            yield batch

    def _iterate(self, options: ReadOptions) -> Iterator[Batch]:
        raise NotImplementedError
