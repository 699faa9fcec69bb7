"""Real texts for sparse rows, each in random order."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from benchmarks.datasets import glosses

ROWS = 200_000
DOCUMENT_LINES = 40
Texts = Mapping[str, Callable[[], list[str]]]


@cache
def _lines() -> list[str]:
    from benchmarks.datasets.lines import lines

    return [" ".join(words) for words in lines()]


def _documents() -> list[str]:
    lines = _lines()
    return [
        " ".join(lines[at : at + DOCUMENT_LINES]) for at in range(0, len(lines), DOCUMENT_LINES)
    ]


def _shuffled(texts: list[str]) -> list[str]:
    return [texts[at] for at in np.random.default_rng(0).permutation(len(texts))[:ROWS]]


TEXTS: Texts = {
    "lines": lambda: _shuffled(_lines()),
    "documents": lambda: _shuffled(_documents()),
    "glosses": lambda: _shuffled(glosses()),
}
