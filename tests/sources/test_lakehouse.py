"""However the files of a table with a log are named, there is a word of its deleted rows."""

import pytest

from tests.sources.formats import EVERY
from tests.sources.staging import normal, staged, write

LOGS = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/v1.metadata.json",
    "": "_metadata",
}


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("store", ["", "memory:/"])
@pytest.mark.parametrize(
    "name", ["t", "t/data", "t/data/*/*.parquet", "*/data/**/*.parquet", "files"]
)
def test_a_table_is_warned_of_once_and_all_its_rows_are_read(tmp_path, caplog, kind, store, name):
    files = [tmp_path / f"t/data/day={day}/part.parquet" for day in (0, 1)]
    for day, path in enumerate(files):
        EVERY["parquet-list"](write(path, b""), [2 * day, 2 * day + 1], normal(2, 4))
    log = write(tmp_path / "t" / LOGS[kind], b"{}")
    for path in [*files, log] * bool(store):
        pytest.importorskip("fsspec").filesystem("memory").pipe_file(str(path), path.read_bytes())
    inputs = files if name == "files" else [tmp_path / name]
    assert staged([f"{store}{path}" for path in inputs]).ids == [0, 1, 2, 3]
    assert caplog.text.count("deleted and outdated rows") == bool(kind)
    assert not kind or f"/t is a{'n' * (kind == 'Iceberg')} {kind} table" in caplog.text
