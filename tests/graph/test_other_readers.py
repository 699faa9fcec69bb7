"""Other people's Parquet readers, on their default settings, find every value of a graph."""

import os
import signal
import sys

import numpy as np
import pytest

from graphbuild import GraphBuilderConfig, build_graph_from_config
from tests import oracle
from tests.graph.stored import store
from tests.graph.test_encoding import varied_batches

THRESHOLD = 0.9


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.chdir(tmp_path_factory.mktemp("spark"))
        builder = sql.SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
        session = builder.config("spark.driver.host", "127.0.0.1").getOrCreate()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Spark's would outlast its session.
    assert session.version.startswith("3.5.")
    assert session.conf.get("spark.sql.parquet.enableVectorizedReader") == "true"
    yield session
    session.stop()


@pytest.fixture(params=["spark", "duckdb", "polars", "pandas", "fastparquet"])
def read(request):
    """Gives the columns of a file, or of a folder of parts, by name."""
    name = request.param
    library = request.getfixturevalue("spark") if name == "spark" else pytest.importorskip(name)

    def columns(path):
        files = str(path / "*.parquet" if path.is_dir() else path)
        if name == "spark":
            rows = library.read.parquet(str(path))
            return dict(zip(rows.columns, zip(*rows.collect(), strict=True), strict=True))
        if name == "duckdb":
            return library.read_parquet(files).fetchnumpy()
        if name == "polars":
            return library.read_parquet(files).to_dict()
        if name == "pandas":
            return dict(library.read_parquet(path))
        return dict(library.ParquetFile(os.fspath(path)).to_pandas())

    return lambda path: {key: np.asarray(values) for key, values in columns(path).items()}


def in_order(src, dst, weight):
    order = np.lexsort((weight, dst, src))
    return np.stack([src[order], dst[order], weight[order]])


def test_a_built_graph_is_read_as_float64_has_it(tmp_path, read):
    """Shuffled clusters give long runs of ends that jump back, as the reference job does."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((12, 16))[rng.integers(12, size=2400)]
    rows += 0.25 * rng.standard_normal(rows.shape)
    ids = [f"pöint {number}" for number in range(len(rows))]
    against = ids[1300:], rows[1300:]
    config = GraphBuilderConfig(similarity_threshold=THRESHOLD, against=against, progress=False)
    graph = build_graph_from_config((ids[:1300], rows[:1300]), tmp_path, config)

    scores = oracle.cosines(rows, side_start=1300)
    oracle.check(graph, scores, oracle.reaching(scores, THRESHOLD))
    assert graph.num_edges > 65_536  # More than a page.
    assert np.array_equal(in_order(**read(tmp_path / "edges")), in_order(*oracle.stored(graph)))
    nodes = {name: column.tolist() for name, column in read(tmp_path / "nodes.parquet").items()}
    assert nodes == {"node": [*range(2400)], "id": ids, "side": [0] * 1300 + [1] * 1100}


def test_ends_of_any_size_are_read_whichever_encoding_their_page_has(tmp_path, read):
    batches = [batch for batch in varied_batches(np.int32) if len(batch.src) < 2000]
    mixed = [batch for batch in varied_batches(np.int32) if len(batch.src) == 65_537][-2:]
    tasks = {str(number): [batch] for number, batch in enumerate(batches + mixed)}
    store(tmp_path, tasks)
    written = map(np.concatenate, zip(*batches, *mixed, strict=True))
    assert np.array_equal(in_order(**read(tmp_path / "edges")), in_order(*written))
