"""The native encoder against four readers that share no code with it, or with each other."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from graphbuild.graph import encoding
from graphbuild.graph.edges import Edges
from graphbuild.native import _graph

# Around a miniblock, a block and a page.
COUNTS = [1, 2, 32, 33, 34, 128, 129, 130, 257, 1027, 65_535, 65_536, 65_537, 140_001]


def node_columns(rng, count, dtype):
    top = np.iinfo(dtype)
    yield np.full(count, 7)
    yield rng.choice([0, top.max], count)
    yield np.arange(count)
    yield np.repeat(rng.integers(0, 10**6, count // 50 + 1), 50)[:count]
    yield np.cumsum(rng.integers(0, 900, count)) % 100_003
    yield np.where(np.arange(count) == count - 1, top.max, np.arange(count))  # One plain page.
    yield rng.integers(top.min, top.max, count, endpoint=True)


def weight_columns(rng, count):
    yield np.ones(count)
    yield rng.uniform(-1, 1, count)
    yield rng.choice([0.0, -0.0, 1e-45, -1, 1], count)
    for low in (0.5, 0.8, 0.9, 0.95):
        yield rng.uniform(low, 1, count)


def written(path, batches, dtype, row_group_edges=1 << 19):
    with open(path, "wb") as file:
        encoder = encoding.Encoder(file.write, np.dtype(dtype), row_group_edges)
        for batch in batches:
            encoder.add(batch)
        encoder.finish()
    return path


def by_arrow(path):
    return [column.to_numpy() for column in pq.read_table(path).columns]


def by_duckdb(path):
    return list(pytest.importorskip("duckdb").read_parquet(str(path)).fetchnumpy().values())


def by_polars(path):
    return [column.to_numpy() for column in pytest.importorskip("polars").read_parquet(path)]


def by_fastparquet(path):
    with open(path, "rb") as file:
        frame = pytest.importorskip("fastparquet").ParquetFile(file).to_pandas()
    return [frame[name].to_numpy() for name in frame]


READERS = [by_arrow, by_duckdb, by_polars, by_fastparquet]


def assert_same_bits(columns, batches):
    for column, pieces in zip(columns, zip(*batches, strict=True), strict=True):
        wanted = np.concatenate(pieces)
        assert column.dtype == wanted.dtype
        np.testing.assert_array_equal(column.view(np.uint32), wanted.view(np.uint32))


def varied_batches(dtype):
    rng = np.random.default_rng(0)
    for count in COUNTS:
        nodes = [column.astype(dtype) for column in node_columns(rng, count, dtype)]
        for src, dst, weight in zip(nodes, nodes[::-1], weight_columns(rng, count), strict=True):
            yield Edges(src, dst, weight.astype(np.float32))


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_every_value_is_read_back_bit_for_bit(tmp_path, read, dtype):
    batches = list(varied_batches(dtype))
    assert_same_bits(read(written(tmp_path / "part.parquet", batches, dtype)), batches)


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_steps_of_every_width_are_read_back(tmp_path, read, dtype):
    rng, batches = np.random.default_rng(1), []
    for width in range(8 * np.dtype(dtype).itemsize - 1):
        nodes = rng.integers(0, 2**width, 1100, dtype, endpoint=True)
        batches.append(Edges(nodes, np.sort(nodes), rng.random(len(nodes), np.float32)))
    assert_same_bits(read(written(tmp_path / "part.parquet", batches, dtype)), batches)


@pytest.mark.parametrize(
    ("kind", "dtype"), [(_graph.Encoder32, np.int32), (_graph.Encoder64, np.int64)]
)
def test_portable_code_gives_the_same_bytes_and_both_stay_within_their_bound(kind, dtype):
    encoders = kind(portable=True), kind()
    for batch in varied_batches(dtype):
        bound, results = kind.bound(len(batch.src)), set()
        for encoder in encoders:
            room = np.full(bound + 64, 0xAA, np.uint8)
            results.add(room[: encoder.row_group(*batch, room[:bound])].tobytes())
            assert (room[bound:] == 0xAA).all()
        assert len(results) == 1


def test_a_large_batch_becomes_row_groups_of_equal_size(tmp_path):
    nodes = np.arange(201, dtype=np.int32)
    path = written(tmp_path / "p", [Edges(nodes, nodes, np.ones(201, np.float32))], np.int32, 100)
    metadata = pq.read_metadata(path)
    assert [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)] == [67] * 3


def test_columns_that_do_not_fit_are_refused():
    nodes, weights, room = (
        np.arange(9, dtype=np.int32),
        np.ones(9, np.float32),
        np.empty(10**4, "u1"),
    )
    for arguments in [
        (nodes, nodes[:8], weights, room),
        (nodes[:0], nodes[:0], weights[:0], room),
        (nodes, nodes, weights, room[:50]),
        (nodes, nodes.astype(np.int64), weights, room),
        (nodes[::2], nodes[:5], weights[:5], room),
    ]:
        with pytest.raises((ValueError, TypeError)):
            _graph.Encoder32().row_group(*arguments)
