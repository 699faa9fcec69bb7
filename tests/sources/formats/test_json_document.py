"""JSON documents, as vector stores, embedding services and pandas write them."""

import gzip
import json

import numpy as np
import pytest

from graphbuild.sources.side_column import read_column
from tests.sources.staging import names, normal, refusal, staged, write

ROWS, IDS, NUMBERS = normal(9, 4).astype(np.float64), names(9), list(range(9))
VECTORS = ROWS.tolist()
PAIRS = list(zip(IDS, VECTORS, strict=True))
RECORDS = [{"id": id, "tags": [{"name": "a"}, {"name": "b"}], "embedding": v} for id, v in PAIRS]
POINTS = [{"id": id, "payload": {"title": id}, "vector": {"text": v}} for id, v in PAIRS]
DOCUMENTS = {
    "records": (RECORDS, IDS),
    "qdrant": ({"result": {"points": POINTS, "next": None}, "time": 0.5}, IDS),
    "openai": (
        {"id": "r", "data": [{"index": at, "embedding": v} for at, v in enumerate(VECTORS)]},
        NUMBERS,
    ),
    "cohere": ({"id": "r", "embeddings": {"float": VECTORS}, "texts": IDS}, NUMBERS),
    "ollama": ({"model": "m", "embeddings": VECTORS, "total_duration": 7}, NUMBERS),
    "chroma": ({"ids": IDS, "embeddings": VECTORS, "included": ["embeddings"]}, IDS),
    "pinecone": ({"vectors": {id: {"id": id, "values": v} for id, v in PAIRS}, "usage": {}}, IDS),
    "matrix": (VECTORS, NUMBERS),
    "by ID": (dict(PAIRS), IDS),
    "by ID, nested": ({"model": "m", "vectors": dict(PAIRS)}, IDS),
    "objects by ID": ({id: {"text": "t", "embedding": v} for id, v in PAIRS}, IDS),
    "columns": (
        {"id": NUMBERS[::-1], **{f"d{at}": list(ROWS[:, at]) for at in range(4)}},
        NUMBERS[::-1],
    ),
    "in a list of one": ([{"data": RECORDS}], IDS),
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("form", DOCUMENTS)
def test_a_document_is_read_as_its_one_table(form, indent, tmp_path):
    document, ids = DOCUMENTS[form]
    result = staged(write(tmp_path / "a", json.dumps(document, indent=indent).encode()))
    assert (result.ids, result.rows.tolist()) == (ids, VECTORS)


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table"])
@pytest.mark.parametrize("is_wide", [False, True])
def test_what_pandas_writes_is_read(orient, is_wide, tmp_path):
    pandas, rows = pytest.importorskip("pandas"), normal(9, 8, dtype=np.float64).round(4)
    frame = pandas.DataFrame(rows if is_wide else {"v": rows.tolist()}).assign(id=NUMBERS[::-1])
    frame.rename(columns=str).to_json(tmp_path / "a", orient=orient)
    result = staged(tmp_path / "a")
    assert (result.ids, result.rows.tolist()) == (NUMBERS[::-1], rows.tolist())


@pytest.mark.parametrize("indent", [None, 2])
def test_a_folder_may_have_a_file_for_each_record_or_page(indent, tmp_path):
    pages = [*RECORDS[:2], {"points": RECORDS[2:8]}, {"points": RECORDS[8:]}, {"points": []}, []]
    for at, page in enumerate(pages):
        write(tmp_path / f"{at}.json", json.dumps(page, indent=indent).encode())
    result = staged(tmp_path)
    assert (result.ids, result.rows.tolist()) == (IDS, VECTORS)


@pytest.mark.parametrize("beside", [[], [[0.5, 1], [2, 3]], [{"start": 1}, {"start": 2}]])
def test_a_lone_record_is_one_row_whatever_lists_it_has(beside, tmp_path):
    row = [at + 0.5 for at in range(8)]
    for fields in ({"embedding": row}, {f"d{at}": value for at, value in enumerate(row)}):
        path = write(tmp_path / "a", json.dumps({"id": "a", "more": beside, **fields}).encode())
        assert staged(path, embedding_feature="d*" if "d0" in fields else None).rows.tolist() == [
            row
        ]


def test_a_documents_records_may_have_a_line_each(tmp_path):
    text = '{"data": [' + ",\n".join(map(json.dumps, RECORDS)) + "]}"
    assert staged(write(tmp_path / "a", text.encode())).ids == IDS


def test_indented_values_may_follow_each_other_and_be_compressed(tmp_path):
    text = "\n".join(json.dumps(point, indent=2) for point in POINTS)
    path = write(tmp_path / "a", gzip.compress(text.encode()))
    assert staged(path).rows.tolist() == VECTORS
    assert read_column(path, "payload.title").to_pylist() == IDS


def test_a_vocabulary_may_have_the_words_id_and_embedding(tmp_path):
    words = ["id", "embedding", *IDS[2:]]
    path = write(tmp_path / "a", json.dumps(dict(zip(words, VECTORS, strict=True))).encode())
    assert staged(path).ids == words


@pytest.mark.parametrize("rows", [RECORDS, dict(PAIRS)], ids=["records", "by ID"])
def test_of_two_tables_one_must_be_named(rows, tmp_path):
    path = write(tmp_path / "a", json.dumps({"train": rows, "test": POINTS[:3]}).encode())
    assert '--embedding-feature "train"' in refusal(path)
    assert staged(path, embedding_feature="train").ids == IDS
    assert staged(path, embedding_feature="test.vector.text").ids == IDS[:3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(RECORDS)[:-9], "not valid JSON"),
        ('{"a": [1, 2], "b": [2, 3], "a": [3, 4]}', 'the key "a" twice'),
        (json.dumps([*RECORDS, {"id": "x"}]), "record 9: the embedding is null"),
        (json.dumps([*RECORDS, 5]), "record 9: "),
        ('{"a": ' * 5000 + "1" + "}" * 5000, "nested too deeply"),
        ("[" * 5000 + "1" + "]" * 5000, "a: "),
        (('{"embedding": ' + "[" * 900 + "1" + "]" * 900 + "}\n") * 2, "a: "),
    ],
    ids=range(7),
)
def test_a_broken_document_is_refused(text, cause, tmp_path):
    assert cause in refusal(write(tmp_path / "a", text.encode()))


def test_a_document_beyond_the_budget_is_refused_before_it_is_parsed(tmp_path):
    path = write(tmp_path / "a", json.dumps([[0.5] * 100] * 20_000).encode())
    assert "--memory" in refusal(path, memory=100 << 20)
