import gzip
import inspect
import math
import zlib

import numpy as np
import pytest

from graphbuild import InputError, nsl
from graphbuild.sources.formats.example_writer import write_examples
from tests.export import records
from tests.sources.make_cases import floats, text


def lines_of(path):
    return sorted(path.read_text("utf-8").splitlines())


def nsl_lines(ids, vectors, threshold, splits, rounds, seed):
    units = vectors.astype(np.float64)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    cosines, random = units @ units.T, np.random.RandomState(seed)
    met = np.full(cosines.shape, not splits)
    for _ in range(rounds if splits else 0):
        bits = units @ (random.rand(splits, units.shape[1]) * 2 - 1).T > 0
        met |= (bits[:, None] == bits).all(axis=2)
    pairs = np.argwhere(met & (cosines >= threshold))
    return sorted(f"{ids[a]}\t{ids[b]}\t{cosines[a, b]:f}" for a, b in pairs if a != b)


@pytest.mark.parametrize(
    ("threshold", "splits", "rounds"), [(0.8, 0, 2), (-1, 0, 0), (0.7, 3, 1), (0.8, 70, 9)]
)
def test_the_tsv_is_what_nsls_algorithm_gives(tmp_path, threshold, splits, rounds):
    rng = np.random.default_rng(splits)
    vectors = (rng.normal(size=(4, 9)).repeat(30, 0) + rng.normal(0, 0.1, (120, 9))).astype("f4")
    ids, out = [f"n{i}" for i in range(120)], tmp_path / "graph.txt"
    write_examples(tmp_path / "in", ids, vectors, "key", "vector")
    out.write_text("an earlier graph")
    done = nsl.build_graph([tmp_path / "in"], out, threshold, "key", "vector", splits, rounds, 5)
    wanted = nsl_lines(ids, vectors, threshold, splits, rounds, 5)
    assert done is None and wanted and lines_of(out) == wanted
    assert sorted(path.name for path in tmp_path.iterdir()) == ["graph.txt", "in"]


def test_the_last_of_an_id_counts_and_incomplete_records_are_skipped(tmp_path, caplog):
    rows = [("a", [0, 1]), ("b", [1, 0]), ("a", [2, 0])]
    examples = [{"id": text(name), "embedding": floats(row)} for name, row in rows]
    records.write(tmp_path / "in", [{"id": text("b")}, *examples, {"embedding": floats([1, 0])}])
    config = nsl.GraphBuilderConfig()
    nsl.build_graph_from_config([tmp_path / "in"], tmp_path / "out", config)
    assert lines_of(tmp_path / "out") == ["a\tb\t1.000000", "b\ta\t1.000000"]
    assert "1 record with a duplicate ID" in caplog.text
    assert caplog.text.count("Skipped 1 record") == 2
    assert config == nsl.GraphBuilderConfig()


def test_six_decimals_come_from_a_float64_score(tmp_path):
    near_halves = (np.arange(900_000, 900_100) + 0.501) / 1e6
    cosine = next(c for c in near_halves if f"{c:f}" != f"{np.float32(c):f}")
    nsl.build_graph(np.array([[1, 0], [cosine, math.sqrt(1 - cosine**2)]]), tmp_path / "out")
    assert lines_of(tmp_path / "out") == [f"0\t1\t{cosine:f}", f"1\t0\t{cosine:f}"]


@pytest.mark.parametrize("options", [{"lsh_splits": -1}, {"lsh_splits": 1, "lsh_rounds": 0}])
def test_bad_lsh_settings_raise_before_any_path_is_looked_at(options):
    with pytest.raises(ValueError, match="lsh_"):
        nsl.build_graph([], None, **options)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress])
def test_a_forgotten_output_does_not_cost_the_last_shard(tmp_path, compress):
    for name in "ab":
        write_examples(tmp_path / name, [name], np.ones((1, 2)))
    before = compress((tmp_path / "b").read_bytes())
    (tmp_path / "b").write_bytes(before)
    with pytest.raises(InputError, match="left alone"):
        nsl.build_graph([tmp_path / "a"], tmp_path / "b")
    assert (tmp_path / "b").read_bytes() == before


def test_arguments_have_nsls_names_order_and_defaults():
    def shown(function):
        parameters = inspect.signature(function).parameters.values()
        usual = (p for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD)
        return " ".join(str(p.replace(annotation=p.empty)) for p in usual)

    assert shown(nsl.build_graph) == (
        "embedding_files output_graph_path similarity_threshold=0.8 id_feature_name='id' "
        "embedding_feature_name='embedding' lsh_splits=0 lsh_rounds=2 random_seed=None"
    )
    assert shown(nsl.pack_nbrs) == (
        "labeled_examples_path unlabeled_examples_path graph_path output_training_data_path "
        "add_undirected_edges=False max_nbrs=None id_feature_name='id'"
    )
    assert shown(nsl.build_graph_from_config) == (
        "embedding_files output_graph_path graph_builder_config"
    )
