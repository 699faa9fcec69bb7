"""A stack reads as the rows of its pieces do in NumPy, whatever their types and places."""

import pickle

import numpy as np
import pytest

from graphbuild.vectors.stack import OpenFile, Piece, Stack

BITS = np.arange(1 << 16, dtype=np.uint16)
EVERY_VALUE = {
    "int8": (BITS.astype(np.int8), BITS.astype(np.int8)),
    "uint8": (BITS.astype(np.uint8), BITS.astype(np.uint8)),
    "float16": (BITS, BITS.view(np.float16)),
    "bfloat16": (BITS, (BITS.astype(np.uint32) << 16).view(np.float32)),
}


@pytest.mark.parametrize("wide", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", EVERY_VALUE)
def test_every_finite_value_is_widened_to_the_bit(dtype, wide):
    stored, values = EVERY_VALUE[dtype]
    finite = np.isfinite(values)
    piece = Piece(stored[finite].view(np.uint8), 0, dtype, int(finite.sum()))
    found = Stack.of([piece], 1, wide).read(0, piece.count)
    assert found.tobytes() == values[finite].astype(wide).tobytes()


@pytest.mark.parametrize("seed", range(20))
def test_any_rows_of_any_pieces_are_read_as_numpy_has_them(tmp_path, seed):
    rng, pieces, parts = np.random.default_rng(seed), [], []
    width = int(rng.choice([1, 16, 9000]))
    for number in range(rng.integers(1, 5)):
        dtype = rng.choice(["int8", "float16", "float32", "float64"])
        rows = (20 * rng.normal(size=(rng.integers(1, 30), width))).astype(dtype)
        (path := tmp_path / str(number)).write_bytes(bytes(64) + rows.tobytes())
        picked = np.flatnonzero(rng.random(len(rows)) < 0.7).astype(np.int32)
        picked = picked if rng.integers(2) else None
        pieces.append(Piece(OpenFile(path), 64, str(dtype), len(rows), picked, rng.random() < 0.5))
        parts.append(rows if picked is None else rows[picked])
    every, stack = np.vstack(parts), pickle.loads(pickle.dumps(Stack.of(pieces, width)))
    start, stop = np.sort(rng.integers(len(every) + 1, size=2))
    some = np.sort(rng.integers(len(every), size=2000 if width < 100 else 40))
    assert np.array_equal(stack.read(start, stop), every[start:stop])
    assert np.array_equal(stack.take(some), every[some])
