"""The files of one set: their order, and those that are stale, missing or empty."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest

from tests.sources.staging import names, normal, refusal, staged, write
from tests.sources.writers import EVERY

ROWS, IDS = normal(12, 4), names(12)


@pytest.mark.parametrize("name", ["v_{}", "day_{}/v"])
def test_rows_with_no_ids_need_an_order_if_text_and_numbers_disagree(name, tmp_path):
    paths = [write(tmp_path / name.format(at), b"") for at in range(12)]
    for path, row in zip(paths, ROWS, strict=True):
        EVERY["npy"](path, None, row[None])
    as_text = np.argsort(list(map(str, paths)))
    assert staged(paths).rows.tolist() == ROWS.tolist()
    for inputs in (tmp_path, [paths[at] for at in as_text]):
        assert f"{paths[10]} comes before {paths[2]}" in refusal(inputs)
        assert staged(inputs, order="natural").rows.tolist() == ROWS.tolist()
        assert staged(inputs, order="text").rows.tolist() == ROWS[as_text].tolist()


def test_files_of_ids_need_an_order_and_rows_with_their_own_ids_do_not(tmp_path):
    for at, name in enumerate(IDS):
        EVERY["parquet-list"](tmp_path / f"p_{at}", [name], ROWS[at : at + 1])
    assert sorted(staged(tmp_path).ids) == sorted(IDS)
    assert "--order" in refusal(ROWS, ids=tmp_path)
    assert staged(ROWS, ids=tmp_path, order="natural").ids == IDS


def save_to_disk(folder, *shards):
    files = [f"data-{at:05}-of-{len(shards):05}.arrow" for at in range(len(shards))]
    state = {"_data_files": [{"filename": file} for file in files]}
    write(folder / "state.json", json.dumps(state).encode())
    for file, rows in zip(files, shards, strict=True):
        pa.feather.write_feather(pa.table({"id": IDS[rows], "v": list(ROWS[rows])}), folder / file)


def test_a_saved_data_set_is_its_current_shards_or_is_refused(tmp_path):
    save_to_disk(tmp_path, slice(4))
    save_to_disk(tmp_path, slice(4, 8), slice(8, 12))
    assert staged(tmp_path).ids == staged(sorted(tmp_path.iterdir())).ids == IDS[4:]
    for inputs in (tmp_path / "*.arrow", sorted(tmp_path.glob("*.arrow"))):
        assert "different runs" in refusal(inputs)
    (tmp_path / "data-00001-of-00002.arrow").unlink()
    assert "data-00001-of-00002.arrow: it is missing" in refusal(tmp_path)


def test_splits_are_merged_only_if_each_is_named(tmp_path):
    save_to_disk(tmp_path / "train", slice(8))
    save_to_disk(tmp_path / "test", slice(8, 12))
    write(tmp_path / "dataset_dict.json", b'{"splits": ["train", "test"]}')
    assert f"such as {tmp_path}/train" in refusal(tmp_path)
    assert staged([tmp_path / "train", tmp_path / "test"]).ids == IDS


def test_a_folder_that_lacks_a_shard_is_refused_and_a_glob_is_not(tmp_path):
    EVERY["tfrecord"](tmp_path / "x-00001-of-00002", IDS, ROWS)
    assert f"the glob '{tmp_path}/x-*-of-00002'" in refusal(tmp_path)
    assert staged(tmp_path / "x-*-of-00002").ids == IDS


@pytest.mark.parametrize("suffix", ["", ".data"])
@pytest.mark.parametrize("form", ["parquet-list", "npy", "tfrecord"])
def test_a_file_of_no_bytes_is_empty_only_where_its_format_allows(form, suffix, tmp_path):
    EVERY[form](tmp_path / f"a{suffix}", IDS, ROWS)
    write(tmp_path / f"b{suffix}", b"")
    if form == "tfrecord":
        assert staged(tmp_path).ids == IDS
    else:
        assert f"b{suffix}: it has no bytes" in refusal(tmp_path, on_bad_record="skip")
    assert "no bytes" in refusal(write(tmp_path / "c.parquet", b""))
