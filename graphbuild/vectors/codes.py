"""Encodes the staged matrix."""

from functools import partial
from pathlib import Path

import numpy as np

from graphbuild.backends.protocol import Space
from graphbuild.execute.protocol import Executor
from graphbuild.execute.pulse import pulse
from graphbuild.execute.threads import Threads
from graphbuild.progress import Progress
from graphbuild.vectors.projection import Projection, fit_projection, principal_axes
from graphbuild.vectors.table import Table
from graphbuild.vectors.units import centred_units

BLOCK_VALUES = 1 << 16  # Of float64 rows at once: few enough to stay in cache.


def encode(rows: Table, projection: Projection, folder: Path, executor: Executor) -> Space:
    codes = Table.create(folder / "codes", np.int8, rows.count, projection.width)
    spans = list(rows.spans(16 << 20))
    with Progress("Centering", len(spans)) as progress:
        errors = executor.map(partial(_encode_span, rows, projection, codes), spans, progress)
    return Space(rows, codes, projection.scale, max(errors, default=0.0))


def _encode_span(rows: Table, projection: Projection, codes: Table, span: tuple[int, int]) -> float:
    step = max(128, BLOCK_VALUES // rows.width)
    blocks = []
    for start in range(*span, step):
        blocks.append(projection.encode(rows.read(start, min(start + step, span[1]))))
        pulse()
    codes.write(span[0], np.concatenate([block for block, _ in blocks]))
    return max(error for _, error in blocks)


def encode_small(rows: Table, folder: Path, width: int = 32) -> Space:
    """A space for rows that fit in memory, with no planner."""
    rng = np.random.default_rng(0)
    sample = rows.read(0, rows.count)
    units = centred_units(sample)[0]
    centre = units.sum(axis=0) / max(1, len(units))
    axes = principal_axes((units - centre).astype(np.float32), rng) if len(units) else units.T
    return encode(rows, fit_projection(sample, centre, axes, width, rng), folder, Threads(1))
