"""Vectors in text, such as "[0.1, 0.2]", "0.1 0.2" or "0.1;0.2", parsed by Arrow."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuild.sources.records.text import BRACKETS, WRAPPERS

_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)$"


def parse(cells: pa.Array) -> tuple[pa.Array, np.ndarray, str]:
    """Returns the cells as lists of float64, the rows with a non-number, and the first of those."""
    cells = cells.cast(pa.large_string())
    with suppress(pa.ArrowInvalid):
        return _numbers(_pieces(cells)), np.empty(0, np.int64), ""
    cells = pc.replace_substring(cells, "\u2212", "-")
    cells = pc.ascii_trim(pc.replace_substring_regex(cells, WRAPPERS, ""), BRACKETS)
    # Where ";" or "|" separates the numbers, a comma is a decimal comma.
    joined = pc.replace_substring_regex(pc.replace_substring(cells, ",", "."), "[;|]", ",")
    lists = _pieces(pc.if_else(pc.match_substring_regex(cells, "[;|]"), joined, cells))
    with suppress(pa.ArrowInvalid):
        return _numbers(lists), np.empty(0, np.int64), ""
    pieces = pc.ascii_trim_whitespace(lists.flatten())
    odd = pc.invert(pc.match_substring_regex(pieces, _NUMBER))
    rows = np.array(pc.list_parent_indices(lists).filter(odd).unique().to_pylist(), np.int64)
    example = pieces.filter(odd)[0].as_buffer().to_pybytes() if len(rows) else b""
    return _numbers(lists, pc.if_else(odd, "0", pieces)), rows, example.decode(errors="replace")


def _pieces(cells: pa.Array) -> pa.Array:
    inner = pc.ascii_trim(cells, BRACKETS)
    inner = pc.if_else(pc.equal(inner, ""), None, inner)
    commas = pc.match_substring(inner, ",")
    if pc.all(commas).as_py():
        return pc.split_pattern(inner, ",")
    return pc.if_else(commas, pc.split_pattern(inner, ","), pc.ascii_split_whitespace(inner))


def _numbers(lists: pa.Array, pieces: pa.Array | None = None) -> pa.Array:
    pieces = pc.ascii_trim_whitespace(lists.flatten()) if pieces is None else pieces
    return pa.ListArray.from_arrays(lists.offsets, pieces.cast(pa.float64()), mask=lists.is_null())
