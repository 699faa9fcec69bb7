"""One rule chooses the ID and the embedding, whatever holds the table."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphbuild
from graphbuild.config import checked
from graphbuild.sources.options import ReadOptions
from tests.sources.staging import names, normal, refusal, staged

ROWS, IDS, NUMBERS = normal(12, 3).astype(np.float64), names(12), list(range(12))
VECTORS, WIDE = ROWS.tolist(), {f"d{at}": ROWS[:, at].tolist() for at in range(3)}


def arrow(path, columns):
    with pa.ipc.new_stream(path, pa.table(columns).schema) as file:
        file.write_table(pa.table(columns), max_chunksize=5)
    return path


def csv(path, columns):
    pytest.importorskip("pandas").DataFrame(columns).to_csv(path)
    return path


def json_lines(path, columns):
    path.write_text("".join(json.dumps(row) + "\n" for row in pa.table(columns).to_pylist()))
    return path


HOLDERS = {
    "parquet": lambda path, columns: pq.write_table(pa.table(columns), path) or path,
    "arrow": arrow,
    "csv": csv,
    "json-lines": json_lines,
    "table": lambda path, columns: pa.table(columns),
    "stream": lambda path, columns: pa.table(columns).to_reader(5),
    "pandas": lambda path, columns: pytest.importorskip("pandas").DataFrame(columns),
    "polars": lambda path, columns: pytest.importorskip("polars").DataFrame(columns),
}


@pytest.fixture(params=HOLDERS)
def table(request, tmp_path):
    return lambda columns, name="a": HOLDERS[request.param](tmp_path / name, columns)


@pytest.mark.parametrize(
    ("columns", "options", "ids"),
    [
        ({"other": ROWS[::-1].tolist(), "embedding": VECTORS, "id": IDS}, {}, IDS),
        ({"ID": IDS, "score": NUMBERS, "text": ["[1] A, 2"] * 12, "vec": VECTORS}, {}, IDS),
        ({"key": IDS, "vec": list(map(str, VECTORS))}, {}, NUMBERS),
        (
            {"id": NUMBERS, "key": IDS, "a": VECTORS[::-1], "b": VECTORS},
            {"id_feature": "key", "embedding_feature": "b"},
            IDS,
        ),
        ({**WIDE, "Id": NUMBERS[::-1], "text": IDS, "flag": [True] * 12}, {}, NUMBERS[::-1]),
        ({"Unnamed: 0": NUMBERS[::-1], **WIDE}, {}, NUMBERS),
    ],
    ids=range(6),
)
def test_the_rule_chooses_the_columns(table, columns, options, ids):
    result = staged(table(columns), **options)
    assert (result.ids, result.rows.tolist()) == (ids, VECTORS)


def test_the_choice_is_logged_once_and_a_likely_label_is_warned_of(table, caplog):
    staged([table({"label": NUMBERS, **WIDE}, name) for name in "ab"])
    said, warned = (record.getMessage() for record in caplog.records)
    assert (
        "the ID is the row number and the embedding is the 4 " in said and '"label" to "d2"' in said
    )
    assert 'includes "label", which may be an ID or a label' in warned


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"a": VECTORS, "b": VECTORS}, {}, 'hold vectors: "a", "b". Choose one, as in --emb'),
        ({"ID": IDS, "Id": IDS, "v": VECTORS}, {}, 'are named "ID" and "Id"'),
        ({"v": VECTORS}, {"id_feature": "id"}, ' "id"; it has '),
        (WIDE, {"embedding_feature": "embedding"}, ' "embedding"; it has '),
        ({"id": IDS, "text": IDS}, {}, "holds vectors or numbers"),
    ],
    ids=range(5),
)
def test_a_table_that_leaves_no_one_choice_is_refused(table, columns, options, cause):
    assert cause in refusal(table(columns), **options)


def test_later_shards_are_read_by_the_first_ones_names(table):
    other = {"d2": WIDE["d2"], "ID": names(12, 12), "d0": WIDE["d0"], "d1": WIDE["d1"]}
    result = staged([table({"id": IDS, **WIDE}), table(other, "b")])
    assert (result.ids, result.rows.tolist()) == (names(24), VECTORS * 2)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({"v": VECTORS}, {"w": VECTORS}, "that were chosen in"),
        ({"v": VECTORS}, {"id": NUMBERS, "v": VECTORS}, '"id", and'),
        (WIDE, {**WIDE, "d3": WIDE["d0"]}, '"d3", and'),
    ],
    ids=range(3),
)
def test_a_shard_that_would_be_read_otherwise_is_refused(table, first, second, cause):
    assert cause in refusal([table(first), table(second, "b")])


def test_each_side_has_a_choice_of_its_own(table):
    result = staged(table({"id": IDS, "v": VECTORS}), table(WIDE, "b"))
    assert (result.ids, result.rows.tolist()) == (IDS + list(map(str, NUMBERS)), VECTORS * 2)


def test_a_name_that_was_left_unset_stays_so_after_pickling():
    config = checked(pickle.loads(pickle.dumps(graphbuild.GraphBuilderConfig())))
    options = ReadOptions.of(config)
    given = {"id_feature": options.id_feature, "embedding_feature": options.embedding_feature}
    assert staged(pa.table({"v": VECTORS}), **given).ids == NUMBERS
