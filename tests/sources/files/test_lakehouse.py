"""However the files of a table with a log are named, its deleted rows are no nodes."""

import json
import struct
import sys
import zlib

import pyarrow as pa
import pytest

from tests.sources.staging import normal, refusal, staged, write
from tests.sources.writers import EVERY

LOGS = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/v1.metadata.json",
}


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("store", ["", "memory:/"])
@pytest.mark.parametrize(
    "name", ["t", "t/data", "*/data/**/*.parquet", "t/data/day=0/part.parquet"]
)
def test_a_table_whose_log_is_not_read_is_refused(tmp_path, monkeypatch, kind, store, name):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    part = EVERY["parquet-list"](
        write(tmp_path / "t/data/day=0/part.parquet", b""), [0], normal(1, 4)
    )
    for path in [part, write(tmp_path / "t" / LOGS[kind], b"{}")] * bool(store):
        pytest.importorskip("fsspec").filesystem("memory").pipe_file(str(path), path.read_bytes())
    assert f"/t is a{'n' * (kind == 'Iceberg')} {kind} table" in refusal(
        f"{store}{tmp_path / name}"
    )


def test_a_delta_table_is_its_current_rows(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    rows = pa.table({"id": range(9), "day": ["a b"] * 4 + ["c"] * 5, "v": list(normal(9, 4))})
    deltalake.write_deltalake(tmp_path, rows, partition_by=["day"])
    (table := deltalake.DeltaTable(tmp_path)).delete("id = 2")
    for inputs in (tmp_path, tmp_path / "*/*.parquet", sorted(tmp_path.glob("*/*.parquet"))):
        assert sorted(staged(inputs).ids) == [0, 1, 3, 4, 5, 6, 7, 8]
    (tmp_path / table.file_uris()[0]).unlink()
    assert "is missing" in refusal(tmp_path)


def test_a_delta_table_is_refused_once_it_has_a_deletion_vector(tmp_path):
    rows, how = pa.table({"v": list(normal(9, 4))}), {"delta.enableDeletionVectors": "true"}
    pytest.importorskip("deltalake").write_deltalake(tmp_path, rows, configuration=how)
    assert len(staged(tmp_path).ids) == 9
    log = map(json.loads, (tmp_path / LOGS["Delta"]).read_text().splitlines())
    added = next(action["add"] for action in log if "add" in action)
    bitmap = struct.pack("<IQIIIHHIH", 1681511377, 1, 0, 12346, 1, 0, 0, 16, 3)  # Of row 3.
    framed = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    place = write(tmp_path / "deletion_vector_0.bin", framed).as_uri()
    vector = {"storageType": "p", "pathOrInlineDv": place, "offset": 1, "cardinality": 1}
    masked = added | {"deletionVector": vector | {"sizeInBytes": len(bitmap)}}
    commit = "\n".join(map(json.dumps, [{"remove": added}, {"add": masked}]))
    write(tmp_path / f"_delta_log/{1:020}.json", commit.encode())
    assert "it has deletion vectors" in refusal(tmp_path)
