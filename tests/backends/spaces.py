"""Codes for a few rows, with no planner."""

import numpy as np

from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.resources import Resources
from graphbuild.execute import Threads
from graphbuild.execute.budget import Budget
from graphbuild.index.projection import encode, fit_projection, principal_axes
from graphbuild.metrics.cosine import COSINE


def encode_small(rows, folder, width=32, backend=None):
    rng, sample = np.random.default_rng(0), rows.read(0, rows.count)
    units = COSINE.points(sample, np.zeros(rows.width))[0]
    centre = units.sum(axis=0) / max(1, len(units))
    nodes = np.arange(rows.count)
    axes = principal_axes(rows, nodes, COSINE, centre, rng, Threads(1)) if len(units) else units.T
    resources = Resources(folder, Budget(1 << 30, 1), Threads(1), backend or CpuBackend())
    return encode(rows, fit_projection(COSINE, sample, centre, axes, width, False, rng), resources)
