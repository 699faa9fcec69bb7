"""Rows scaled to length 1, whatever their magnitude. A zero row stays zero."""

import numpy as np

from graphbuild import _cpu


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """In float32, each value rounded once."""
    units = np.empty(rows.shape, np.float32)
    _cpu.unit_rows(np.ascontiguousarray(rows), units)
    return units


def centred_units(
    rows: np.ndarray, centre: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """In float64 with `centre` taken out, and the squares of their lengths."""
    units, squares = np.empty(rows.shape), np.empty(len(rows))
    centre = np.zeros(rows.shape[1]) if centre is None else centre
    _cpu.centred_units(np.ascontiguousarray(rows), centre, units, squares)
    return units, squares
