"""nodes.parquet has an encoder of its own, so other programs' readers check it."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuild.execute.budget import Budget
from graphbuild.execute.threads import Threads
from graphbuild.native import _io
from graphbuild.sources.records.ids import Ids, Kind
from graphbuild.sources.records.options import ReadOptions
from graphbuild.sources.resolve import resolve
from graphbuild.staging.stage import stage
from graphbuild.tuning import Tuning
from tests.sources.staging import normal, staged

READERS = {
    "pyarrow": lambda path: [tuple(row.values()) for row in pq.read_table(path).to_pylist()],
    "duckdb": lambda path: pytest.importorskip("duckdb").read_parquet(str(path)).fetchall(),
    "polars": lambda path: pytest.importorskip("polars").read_parquet(path).rows(),
}
NAMES = {
    "integer": lambda n: -(n**5),
    "text": lambda n: "\xe9" * n,
    "binary": lambda n: b"\xff%d" % n,
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
@pytest.mark.parametrize("count", [0, 1, 2, 128, 129, 130, 700])
def test_other_readers_find_each_node_its_id_and_its_side(read, name, count, tmp_path):
    ids = list(map(name, range(count)))
    sides = resolve((ids, normal(count, 2))), resolve((ids * 2, normal(2 * count, 2)))
    options = ReadOptions(on_duplicate_id="last", tuning=Tuning(batch_rows=258, page_bytes=1))
    stage(*sides, options, tmp_path, Threads(2), Budget(2**30, 2))
    path = tmp_path / "nodes.parquet"
    assert read(path) == [(node, given, node // count) for node, given in enumerate(ids * 2)]


def test_the_columns_have_their_documented_types():
    assert staged(normal(2, 2)).nodes.schema.types == [pa.int32(), pa.int64()]
    types = staged((["a"], normal(1, 2)), (["b"], normal(1, 2))).nodes.schema.types
    assert types == [pa.int32(), pa.string(), pa.int8()]


def test_integer_ids_become_text_beside_a_side_with_strings():
    numbers = [-(2**63), 7]
    assert staged((["a"], normal(1, 2)), (numbers, normal(2, 2))).ids == ["a", str(-(2**63)), "7"]


def test_node_numbers_past_32_bits_are_written_within_the_bound():
    encoder, ids = _io.NodesEncoder(Kind.INTEGER, True, False), Ids.of_integers(np.arange(300))
    data, summary = encoder.row_group(2**40, ids.offsets, ids.data, 0, 4)
    assert len(data) <= encoder.bound(300, len(ids.data))
    file = b"PAR1" + data.tobytes() + encoder.footer([summary], "test").tobytes()
    nodes = pq.read_table(pa.BufferReader(file))["node"]
    assert nodes.to_pylist() == list(range(2**40, 2**40 + 300))
