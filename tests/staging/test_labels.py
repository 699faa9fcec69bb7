"""Labels as people give them."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuild import InputError, build, build_index, dedup
from graphbuild.vectors.labels import _numbered
from tests.test_manual import field, masked_crc

ONES = np.ones((4, 2), np.float32)
TWO_PAIRS = [(0, 2), (1, 3)]


def table(**columns):
    return pa.table({"embedding": list(ONES), **columns})


def pairs(data, **how):
    edges = build(data, threshold=0.9, progress=False, **how).to_arrow(ids=False).to_pydict()
    return sorted(zip(edges["src"], edges["dst"], strict=True))


def example(**features):
    """A framed Example. A value is bytes, an integer below 128, or an array of floats."""

    def feature(value):
        if isinstance(value, np.ndarray):
            return field(2, field(1, value.tobytes()))
        return (
            field(1, field(1, value)) if isinstance(value, bytes) else field(3, bytes([8, value]))
        )

    entries = (field(1, name.encode()) + field(2, feature(own)) for name, own in features.items())
    data = field(1, b"".join(field(1, entry) for entry in entries))
    length = len(data).to_bytes(8, "little")
    return length + masked_crc(length) + data + masked_crc(data)


@pytest.mark.parametrize(
    "labels",
    [
        [*"abab"],
        [7, 8, 7, 8],
        np.array([0.5, 1.5, 0.5, 1.5], np.float32),
        np.array([True, False] * 2),
        [b"\xff", b""] * 2,
        np.array(["2024-01-01", "2024-01-02"] * 2, "datetime64[D]"),
        pa.array([*"abab"]).dictionary_encode(),
    ],
    ids=lambda labels: str(pa.array(labels).type),
)
def test_labels_of_any_plain_type_come_as_a_column_or_as_values(labels):
    assert pairs(table(Tag=labels), within="tag") == pairs(ONES, within=labels) == TWO_PAIRS


def test_a_few_distinct_strings_are_labels_only_if_they_name_no_columns():
    assert pairs(ONES, within=[*"abcd"]) == pairs(table(), within=[*"abcd"]) == []
    assert pairs(table(**dict.fromkeys("abcd", [1, 2] * 2)), within=[*"abcd"]) == TWO_PAIRS


def test_several_columns_form_one_key():
    data = table(a=["x", "xy", "x", "x"], b=["yz", "z", "yz", "z"])
    assert pairs(data, within=["a", "b"]) == [(0, 2)] and len(pairs(data, across=["a", "b"])) == 5


def test_labels_of_different_types_and_formats_are_compared_as_text(tmp_path):
    (tmp_path / "a.csv").write_text("id;Zip;x;y\na; 7 ;1.0;1.0\nb;007;1.0;1.0\n")
    records = [example(id=b"c%d" % n, embedding=ONES[0], zip=n) for n in (7, 8)]
    (tmp_path / "b.tfrecord.gz").write_bytes(gzip.compress(b"".join(records)))
    assert pairs(tmp_path / "a.csv", against=tmp_path / "b.tfrecord.gz", within="zip") == [(0, 2)]
    assert pairs(ONES[:2], against=ONES[2:], within=([7, 8], ["7", "8"])) == TWO_PAIRS
    assert pairs(ONES[:2], against=ONES[2:], within=[7, 8, 7.0, 8.0]) == TWO_PAIRS


def test_a_column_of_labels_is_never_a_dimension(tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": [1.0] * 4, "y": [1.0] * 4, "g": [5.0, -9.0] * 2})
    for within in ("g", frame["g"], frame["g"][::-1]):
        graph = build(frame, threshold=0.9, within=within)
        assert graph.manifest["dim"] == 2 and pairs(frame, within=within) == TWO_PAIRS
    graph = build(frame, threshold=0.9, within="g")
    graph.export("csr", tmp_path / "csr", inputs=frame)
    assert graph.verify(frame)["recall"] == 1 and np.load(tmp_path / "csr/features.npy").size == 8


def test_labels_follow_their_rows_past_bad_records_and_repeated_ids(tmp_path):
    vectors = [[1.0, 1.0], None, *[[1.0, 1.0]] * 5]
    columns = {"id": [*"abcadef"], "embedding": vectors, "g": [9, 1, 1, 2, None, 1, 2]}
    pq.write_table(pa.table(columns | {"score": range(7)}), path := tmp_path / "a.parquet")
    how = {"within": "g", "on_bad_record": "skip", "on_duplicate_id": "last", "threshold": 0.9}
    graph = build(path, **how)
    assert graph.nodes()["id"].to_pylist() == [*"caef"] and graph.num_edges == 2
    assert graph.manifest["dropped"] == {"duplicate_ids": 1, "bad_records": 2}
    assert dedup(path, prefer="score", **how)["duplicate_of"].to_pylist() == ["e", "f", None, None]
    assert graph.export("csr", tmp_path / "csr", inputs=path)["nodes"] == 4


@pytest.mark.parametrize(
    ("data", "how", "message"),
    [
        (table(g=[1] * 4), {"within": "group"}, 'no column "group"; it has "embedding", "g"'),
        (ONES, {"across": "g"}, "holds only vectors"),
        (table(g=[1, 1, None, 1]), {"within": "g"}, 'record 2: its label for within, in "g", is n'),
        (ONES, {"across": [1, np.nan, 1, 1]}, "record 1: its label for across is null"),
        (ONES, {"within": [1, 2]}, "2 labels, and there are 4 rows"),
        (ONES, {"within": 5}, "must be a column's name"),
        (ONES, {"within": True}, "has no labels for within"),
        (table(g=[[1]] * 4), {"within": "g"}, "which are no labels"),
        (table(g=[1] * 4), {"within": "g", "across": "G"}, "allows no pair"),
        (table(g=[1] * 4).to_reader(), {"within": "g"}, "can be read only once"),
    ],
)
def test_wrong_labels_get_a_message_with_the_cause(data, how, message):
    with pytest.raises(InputError, match=message):
        pairs(data, **how)


def test_an_empty_cell_and_a_missing_feature_are_nulls(tmp_path):
    (tmp_path / "a.csv").write_text("id,g,x,y\na,k,1.0,1.0\nb,,1.0,1.0\n")
    records = example(id=b"a", embedding=ONES[0], g=b"k") + example(id=b"b", embedding=ONES[0])
    (tmp_path / "a.tfrecord").write_bytes(records)
    for name in ("a.csv", "a.tfrecord"):
        with pytest.raises(InputError, match=f"{name}, record 1: its label"):
            pairs(tmp_path / name, within="g")


def test_other_labels_are_another_build(tmp_path):
    graph = build(ONES, threshold=0.9, within=[1, 2, 1, 2], output=tmp_path / "graph")
    with pytest.raises(InputError, match="already holds"):
        build(ONES, threshold=0.9, within=[1, 1, 1, 2], output=graph.path)
    with pytest.raises(InputError, match="other labels"):
        graph.verify(ONES, within=[1, 1, 1, 2])
    with pytest.raises(InputError, match="chosen by its build"):
        dedup(graph, within=[1, 1, 1, 1])
    assert dedup(graph, threshold=0.95, inputs=ONES)["keep"].to_pylist() == [1, 1, 0, 0]


def test_an_index_lets_no_search_forget_or_change_its_labels():
    data = table(id=[*"abcd"], g=[1, 2, 1, 2], h=[1] * 4)
    index, given = build_index(data, within="g"), build_index(data, within=[1, 2, 1, 2])
    assert pairs(index) == pairs(given) == pairs(build_index(index)) == TWO_PAIRS
    assert pairs(ONES[:1], against=index, within=[2]) == [(0, 2), (0, 4)]
    for call, message in (
        (lambda: pairs(ONES, against=index), "holds only vectors"),
        (lambda: pairs(data, against=given), "has no labels for within"),
        (lambda: pairs(data, against=index, within="h"), "searched within g, and not h"),
        (lambda: pairs(index, across="h"), "made without across"),
        (lambda: index.add(data.drop_columns("g")), 'no column "g"'),
        (lambda: build_index(data).add(data, within="g"), "made without within"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_keys_that_sort_as_equal_are_still_told_apart():
    keys = np.array([[3, 0], [0, 1], [3, 0], [0, 1], [5, 5]], np.uint64)
    numbers = _numbered(keys)
    assert (numbers[:2] == numbers[2:4]).all() and sorted(set(numbers)) == [0, 1, 2]
