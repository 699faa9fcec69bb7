"""Which input gave which nodes, and whether shards came in the order of their numbers."""

import os
import re
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from graphbuild.progress import log
from graphbuild.sources.batch import Source
from graphbuild.sources.file import File
from graphbuild.staging.nodes import Side
from graphbuild.vectors.staged import Origin

_NUMBER = re.compile(r"([0-9]+)")


def origins(inputs: Sequence[Sequence[Source]], sides: Sequence[Side]) -> tuple[Origin, ...]:
    found, first = [], 0
    for sources, side in zip(inputs, sides, strict=True):
        counts = np.zeros(len(sources), np.int64)
        for page in side.id_pages.pages:
            np.add.at(counts, page.sources, page.runs)
        if side.dropped is not None:
            owners = np.searchsorted(np.cumsum(counts), np.flatnonzero(side.dropped), "right")
            counts -= np.bincount(owners, minlength=len(counts))
        for source, count in zip(sources, counts.tolist(), strict=True):
            name = os.path.basename(source.name) if isinstance(source, File) else None
            found.append(Origin(name, first, count))
            first += count
    return tuple(found)


def warn_of_shard_order(sources: Sequence[Source]) -> None:
    """Files are sorted as text, here and by a shell, which puts shard 10 before shard 2."""
    names = [source.name for source in sources if isinstance(source, File)]
    for _, run in groupby(names, lambda name: _NUMBER.split(name)[::2]):
        shards = list(run)
        in_order = sorted(shards, key=lambda name: list(map(int, _NUMBER.findall(name))))
        if sorted(shards) == shards != in_order:
            log.warning(
                "%s is read before %s, as files are sorted as text. Nodes and row numbers follow "
                "that order. For the order of their numbers, name the files in it, or pad the "
                "numbers with zeros.",
                *next(pair for pair in zip(shards, in_order, strict=True) if pair[0] != pair[1]),
            )
            return
