"""Tables, columns and tensors in memory."""

import uuid

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest

import graphbuild
from graphbuild.tuning import Tuning
from tests.sources.staging import names, normal, refusal, staged

ROWS, IDS, NUMBERS = normal(40, 6), names(40), list(range(40))
TABLE = pa.table({"id": IDS, "v": list(ROWS)})
SMALL = Tuning(batch_rows=7)


def check(inputs, ids=NUMBERS, rows=ROWS, **options):
    result = staged(inputs, tuning=SMALL, **options)
    assert (result.ids, result.rows.tolist()) == (ids, rows.tolist())


@pytest.fixture
def pandas():
    return pytest.importorskip("pandas")


COLUMNS = {
    "lists": ROWS.tolist,
    "tuples": lambda: tuple(map(tuple, ROWS.tolist())),
    "vectors": lambda: list(ROWS),
    "strided vectors": lambda: list(np.asfortranarray(ROWS)),
    "mixed vectors": lambda: [
        row.astype(("f4", "f8", ">f4")[at % 3]) for at, row in enumerate(ROWS)
    ],
    "batch axis": lambda: ROWS[:, None],
    "arrow": lambda: pa.chunked_array([list(ROWS[:9]), list(ROWS[9:])]),
    "pandas": lambda: pytest.importorskip("pandas").Series(list(ROWS), index=NUMBERS[::-1]),
    "pandas of batches": lambda: pytest.importorskip("pandas").Series(list(ROWS[:, None])),
    "polars": lambda: pytest.importorskip("polars").Series(ROWS),
    "csr": lambda: pytest.importorskip("scipy.sparse").csr_matrix(ROWS),
    "coo": lambda: pytest.importorskip("scipy.sparse").coo_array(ROWS),
    "gradients": lambda: pytest.importorskip("torch").tensor(ROWS, requires_grad=True),
    "tensors": lambda: list(pytest.importorskip("torch").tensor(ROWS, requires_grad=True)),
}


@pytest.mark.parametrize("form", COLUMNS)
def test_vectors_come_in_any_container_with_or_without_ids(form):
    check(COLUMNS[form]())
    check((IDS, COLUMNS[form]()), IDS)


def test_bfloat16_tensors_are_read_exactly():
    torch = pytest.importorskip("torch")
    rows = torch.tensor(ROWS).bfloat16()
    check((torch.arange(40), rows), rows=rows)
    check(list(rows), rows=rows)


def test_two_vectors_are_two_rows_and_two_matrices_two_inputs():
    for rows in (ROWS[:2].tolist(), list(ROWS[:2]), [ROWS[:1], ROWS[1:2].tolist()]):
        check(rows, [0, 1], ROWS[:2])
    check([(pa.array(IDS[:9]), ROWS[:9]), (pa.array(IDS[9:]), ROWS[9:])], IDS)


@pytest.mark.parametrize(
    ("row", "cause"),
    [(None, "is null"), (np.nan, "is null"), ([1.0], "has 1 values"), ([None] * 6, "holds a null")],
)
def test_a_bad_cell_is_a_bad_record(row, cause, pandas):
    frame = pandas.DataFrame({"v": [*ROWS[:9], row, *ROWS[10:]]})
    assert f"the table, record 9: the embedding {cause}" in refusal(frame)
    check(frame, NUMBERS[:9] + NUMBERS[10:], np.delete(ROWS, 9, 0), on_bad_record="skip")


def test_a_pandas_index_gives_the_ids_if_it_has_a_name_or_holds_text(pandas, tmp_path):
    frame = TABLE.to_pandas().rename(columns={"id": "key"})
    for indexed, ids in [
        (frame.set_index("key"), IDS),
        (frame.set_index("key").rename_axis(None), IDS),
        (frame.set_index("key", drop=False), IDS),
        (frame.set_axis(pandas.RangeIndex(5, 45, name="doc")), list(range(5, 45))),
        (frame.set_axis(NUMBERS[::-1]), NUMBERS),
    ]:
        indexed.to_parquet(tmp_path / "a")
        for inputs in (indexed, indexed["v"], tmp_path / "a"):
            check(inputs, ids)
    levels = frame.assign(day=1).set_index(["day", "key"])
    assert "--id-feature key" in refusal(levels)
    check(levels, IDS, id_feature="key")
    check(TABLE.to_pandas().astype({"id": "category"})[::-1], IDS[::-1], ROWS[::-1])
    assert "different orders" in refusal((frame["key"], frame["v"][::-1]))


def test_a_hive_partition_of_an_arrow_data_set_is_no_dimension(tmp_path):
    table = pa.table({**dict(zip("abcdef", ROWS.T, strict=True)), "year": [2024] * 40})
    pa.dataset.write_dataset(
        table, tmp_path, format="parquet", partitioning=["year"], partitioning_flavor="hive"
    )
    check(pa.dataset.dataset(tmp_path, partitioning="hive"))


def test_a_wide_frame_may_repeat_names_and_mix_types(pandas):
    halves = pandas.DataFrame(ROWS[:, :3]), pandas.DataFrame(ROWS[:, 3:]).astype("Float64")
    check(pandas.concat(halves, axis=1).assign(id=IDS), IDS, embedding_feature="*")


def test_every_call_reads_a_frame_by_the_same_rule(pandas, tmp_path):
    frame = pandas.DataFrame(ROWS).assign(id=np.arange(40) + 100)
    graph = graphbuild.build_graph_from_config(frame, tmp_path / "a")
    assert (graph.manifest["dim"], graph.nodes()["id"].to_pylist()) == (6, list(frame.id))
    assert graphbuild.plan(frame).as_dict()["dim"] == 6


@pytest.mark.parametrize(
    "stream",
    [
        lambda: TABLE.to_batches()[0],
        lambda: pa.dataset.dataset(TABLE),
        lambda: pytest.importorskip("duckdb").connect().from_arrow(TABLE),
    ],
)
def test_any_arrow_stream_is_read(stream):
    check(stream(), IDS)


def test_a_stream_that_was_used_up_is_refused():
    check(reader := TABLE.to_reader(9), IDS)
    assert "can be read only once" in refusal(reader)


def test_a_hugging_face_data_set_is_read_in_memory_and_from_its_folder(tmp_path, caplog):
    datasets = pytest.importorskip("datasets")
    data = datasets.Dataset.from_dict({"id": IDS, "v": ROWS}).select(NUMBERS[::-1])
    data.save_to_disk(tmp_path, num_shards=3)
    for inputs in (data, data.with_format("numpy"), data.to_iterable_dataset(), tmp_path):
        check(inputs, IDS[::-1], ROWS[::-1])
    check((data["id"], data["v"]), IDS[::-1], ROWS[::-1])
    assert "state.json" in caplog.text
    assert "Choose a split" in refusal(datasets.DatasetDict(train=data))


@pytest.mark.parametrize("convert", [list, np.uint64, lambda ids: pa.array(ids, pa.uint64())])
def test_one_id_beyond_int64_makes_them_all_text(convert):
    ids = [*NUMBERS[1:], 2**64 - 1]
    check((convert(ids), ROWS), list(map(str, ids)))
    assert 'duplicate ID "5"' in refusal((convert([*ids[:-2], 5, 2**63]), ROWS), tuning=SMALL)


def test_uuids_are_their_usual_text():
    ids = [uuid.UUID(int=row) for row in NUMBERS]
    check((ids, ROWS), list(map(str, ids)))


def test_a_word_among_a_frames_dimensions_and_a_row_of_totals_are_refused(pandas):
    frame = pandas.DataFrame(ROWS).assign(name=IDS)
    odd = frame.astype({5: object})
    odd.loc[30, 5] = "oops"
    assert "record 30: " in refusal(odd)
    frame.loc[40] = [*ROWS.sum(axis=0), "Total"]
    assert "a Total" in refusal(frame)
