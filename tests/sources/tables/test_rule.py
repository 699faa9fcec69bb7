"""One rule chooses the ID and the embedding, whatever holds the table."""

import json
import re
import shlex

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuild import InputError
from tests.sources.staging import names, normal, refusal, staged

ROWS, IDS, NUMBERS = normal(12, 3).astype(np.float64), names(12), list(range(12))
VECTORS, WIDE = ROWS.tolist(), {f"d{at}": ROWS[:, at].tolist() for at in range(3)}
LONG = normal(12, 11).astype(np.float64)
FAMILY = {f"e{at}": LONG[:, at].tolist() for at in range(11)}
FLOATS = dict(zip("xyz", WIDE.values(), strict=True))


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


def test_the_choice_is_logged_once(table, caplog):
    staged([table(WIDE, name) for name in "ab"])
    (said,) = caplog.messages
    assert "the ID is the row number and the embedding is the 3 " in said


@pytest.mark.parametrize("options", [{}, {"embedding_feature": "E*"}])
def test_a_numbered_family_is_read_by_its_numbers_and_without_its_neighbours(table, options):
    columns = {"year": NUMBERS, "price": WIDE["d0"], **dict(sorted(FAMILY.items())), "id": IDS}
    result = staged(table(columns), **options)
    assert (result.ids, result.rows.tolist()) == (IDS, LONG.tolist())


@pytest.mark.parametrize(
    ("columns", "cause", "rows"),
    [
        ({"label": NUMBERS, **FLOATS}, '"label" may be', ROWS),
        ({**WIDE, "price": WIDE["d0"]}, "only some", ROWS),
        ({"word": IDS, **FLOATS}, 'beside "word"', ROWS),
        ({**FAMILY, **{f"t{at}": WIDE["d0"] for at in range(8)}}, "several series", LONG),
        (
            {k: v for k, v in FAMILY.items() if k != "e5"},
            'gap or a repeat after "e4"',
            np.delete(LONG, 5, 1),
        ),
    ],
    ids=range(5),
)
def test_what_may_be_metadata_is_refused_with_advice_that_works(table, columns, cause, rows):
    message = refusal(table(columns))
    assert cause in message
    flag, value = re.search(r"--(\w+)-feature (\S+?)[.,]?(?: |$)", message).groups()
    result = staged(table(columns), **{f"{flag}_feature": shlex.split(value)[0]})
    assert result.rows.tolist() == rows.tolist()


def test_a_column_with_another_role_is_no_dimension(table, tmp_path):
    assert staged(table({**FLOATS, "Rank": WIDE["d0"]}), aside=("rank",)).rows.tolist() == VECTORS
    (folder := tmp_path / "_score=0.5").mkdir()
    pq.write_table(pa.table({**FLOATS, "_score": [0.5] * 12}), folder / "part.parquet")
    (tmp_path / "a").unlink(missing_ok=True)
    assert staged(tmp_path).rows.tolist() == VECTORS


def test_a_dimension_that_is_null_in_every_first_row_is_not_dropped(table):
    assert re.search('record 0|"e10"', refusal(table({**FAMILY, "e10": [None] * 12})))


NESTED = {
    "an object": lambda row, at: {"_source": {"title": "t", "embedding": row, "n": at}},
    "lists of one": lambda row, at: {"body": {"data": [{"index": 0, "embedding": row}], "n": at}},
    "its only vectors": lambda row, at: {"embedding": {"values": row, "n": at}, "other": [at, 1]},
    "a list of one vector": lambda row, at: {"embeddings": [row], "seconds": at},
    "beside a list of one number": lambda row, at: {"sort": [at], "v": row},
    "a typed array": lambda row, at: {"embedding": dict(zip("012", row, strict=True)), "n": at},
}


@pytest.mark.parametrize("form", NESTED)
@pytest.mark.parametrize("holder", sorted(set(HOLDERS) - {"csv"}))
def test_the_embedding_and_a_named_id_may_lie_at_any_depth(holder, form, tmp_path):
    records = [
        {**NESTED[form](row, at), "meta": {"key": [IDS[at]]}} for at, row in enumerate(VECTORS)
    ]
    columns = {name: [record[name] for record in records] for name in records[0]}
    result = staged(HOLDERS[holder](tmp_path / "a", columns), id_feature="meta.key")
    assert (result.ids, result.rows.tolist()) == (IDS, VECTORS)


@pytest.mark.parametrize("holder", sorted(set(HOLDERS) - {"csv"}))
def test_a_list_of_several_embeddings_is_never_cut_to_its_first(holder, tmp_path):
    data = [[{"embedding": row}] * (1 + (at == 7)) for at, row in enumerate(VECTORS)]
    assert "record 7: " in refusal(HOLDERS[holder](tmp_path / "a", {"data": data}))


def test_whole_numbers_stored_as_floats_are_ids(table):
    ids = staged(table({"id": [100.0 + at for at in NUMBERS], "v": VECTORS})).ids
    assert ids == list(range(100, 112)) and type(ids[0]) is int


def test_a_row_of_totals_is_no_node(table):
    columns = {"id": [*IDS, "Total"], **{k: [*own, sum(own)] for k, own in WIDE.items()}}
    try:
        assert staged(table(columns)).ids == IDS
    except InputError as error:
        assert "Total" in str(error)
    assert len(staged(table({**columns, "d0": [*WIDE["d0"], 99.5]})).ids) == 13


@pytest.mark.parametrize("holder", ["parquet", "csv", "pandas"])
def test_columns_are_matched_by_name_across_formats_and_sets(table, holder, tmp_path):
    other = HOLDERS[holder](tmp_path / "b", {k.upper(): FLOATS[k] for k in "zxy"})
    assert staged(table(FLOATS), other).rows.tolist() == VECTORS * 2
    assert staged([table(FLOATS), other]).rows.tolist() == VECTORS * 2
    assert "has not" in refusal(table(dict(zip("xyw", WIDE.values(), strict=True))), other)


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
