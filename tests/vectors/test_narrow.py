"""Rows that come in a narrow type are staged in it, and give the graph of the same floats."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuild import plan
from graphbuild.tuning import Tuning
from graphbuild.vectors.narrow import narrowed
from tests import inputs, oracle
from tests.vectors.test_stack import EVERY_VALUE


@pytest.mark.parametrize("dtype", EVERY_VALUE)
def test_a_type_holds_its_own_values_and_no_others(dtype):
    stored, values = EVERY_VALUE[dtype]
    stored, values = stored[np.isfinite(values)], values[np.isfinite(values)].astype(np.float32)
    for wide in (np.float32, np.float64):
        assert narrowed(values.astype(wide), dtype).tobytes() == stored.tobytes()
    some = np.random.default_rng(0).choice(values, 300)
    others = [*np.nextafter(some, np.float32(np.inf)), *(some / 2), *(some[abs(some) < 1e38] * 2)]
    own = set(values.view(np.uint32).tolist())
    for value in np.float32([*others, -0.0, 65536, -129, 256, 2**23 + 1, 2.0**-25, 3e38]):
        is_held = narrowed(np.array([0, value], np.float32), dtype) is not None
        assert is_held == (int(value.view(np.uint32)) in own), value
    assert narrowed(np.array([1 + 1e-12]), dtype) is None


def rows_of(dtype, count=700):
    return (20 * inputs.clusters(np.random.default_rng(1), count, 40)).clip(-127, 127).astype(dtype)


@pytest.mark.parametrize("mapped", [True, False])
@pytest.mark.parametrize("how", [{}, {"k": 5}, {"k": 5, "recall": 0.9}, {"center": True}])
@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_narrow_rows_give_the_graph_of_their_floats(build_rows, dtype, how, mapped):
    rows, tuning = rows_of(dtype), Tuning(map_tables=mapped, cells=3, leaves=True)
    least = None if "k" in how else 0.8
    found, true = (build_rows(r, least, tuning=tuning, **how) for r in (rows, rows.astype("f4")))
    assert found.num_edges > 700 and found.manifest["parts"] == true.manifest["parts"]


@pytest.mark.parametrize("later", [np.float16, np.uint8, np.float32, np.float64])
def test_shards_of_other_types_lose_no_bit(build_rows, tmp_path, later):
    rows = [rows_of(np.int8), abs(rows_of(np.float64) / 3).astype(later), rows_of(np.int8, 50)]
    for number, some in enumerate(rows):
        np.save(tmp_path / f"{number}.npy", some)
    scores = oracle.cosines(np.vstack(rows))
    graph = build_rows(str(tmp_path / "*.npy"), 0.8)
    oracle.check(graph, scores, oracle.reaching(scores, 0.8))


@pytest.mark.parametrize("form", ["npy", "parquet"])
@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_narrow_rows_take_their_own_size_in_scratch(tmp_path, dtype, form):
    def scratch(rows):
        if form == "npy":
            np.save(tmp_path / "rows.npy", rows)
        else:
            column = pa.FixedSizeListArray.from_arrays(rows.reshape(-1), 40)
            pq.write_table(pa.table({"embedding": column}), tmp_path / "rows.parquet")
        return plan(tmp_path / f"rows.{form}", threshold=0.8, progress=False).scratch_bytes

    rows = rows_of(dtype)
    assert scratch(rows.astype("f4")) - scratch(rows) == rows.size * (4 - rows.itemsize)
