"""Arrow, .npz, safetensors, HDF5, Faiss and word2vec files, as their own libraries write them."""

import gzip
import sys

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest

from graphbuild.tuning import Tuning
from tests.sources.staging import names, normal, refusal, staged, write

ROWS, IDS, NUMBERS = normal(40, 8), names(40), list(range(40))
KEYS = np.arange(40) * 3 + 100
SMALL = Tuning(batch_bytes=256)


def npz(path, **arrays):
    with open(path, "wb") as file:
        np.savez_compressed(file, **arrays)
    return path


def safetensors(path, **arrays):
    pytest.importorskip("safetensors.numpy").save_file(arrays, path, {"format": "np"})
    return path


def hdf5(path, **arrays):
    with pytest.importorskip("h5py").File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip")
    return path


def feather(path, **how):
    table = pa.table({"id": IDS, "v": list(ROWS)})
    with pa.ipc.new_file(path, table.schema, options=pa.ipc.IpcWriteOptions(**how)) as file:
        file.write_table(table, max_chunksize=15)
    return path


def faiss_file(path, recipe, ids=None):
    faiss = pytest.importorskip("faiss")
    index = faiss.index_factory(8, recipe)
    index.train(normal(200, 8, 1))
    index.add(ROWS) if ids is None else index.add_with_ids(ROWS, ids)
    faiss.write_index(index, str(path))
    return path


def word2vec(end=b"\n"):
    records = (f"{n} ".encode() + r.tobytes() + end for n, r in zip(IDS, ROWS, strict=True))
    return b"40 8\n" + b"".join(records)


def check(inputs, ids=NUMBERS, rows=ROWS, **options):
    result = staged(inputs, tuning=SMALL, **options)
    assert (result.ids, result.rows.tolist()) == (ids, rows.tolist())


@pytest.mark.parametrize("save", [npz, safetensors, hdf5])
def test_arrays_are_chosen_as_columns_are(save, tmp_path):
    check(save(tmp_path / "a", ID=KEYS, labels=KEYS, x=ROWS), KEYS.tolist())
    path = save(tmp_path / "b", train=ROWS, test=ROWS[:5].astype("f2"), key=KEYS)
    assert "several arrays hold vectors" in refusal(path)
    check(path, NUMBERS[:5], ROWS[:5].astype("f2"), embedding_feature="test")
    check(path, KEYS.tolist(), embedding_feature="train", id_feature="key")
    assert "40 IDs for 5 rows" in refusal(path, embedding_feature="test", id_feature="key")


def test_text_ids_are_read_from_npz_and_hdf5(tmp_path):
    check(npz(tmp_path / "a", id=IDS, x=np.asfortranarray(ROWS)), IDS)
    check(hdf5(tmp_path / "b", **{"id": np.array(IDS, object), "group/x": ROWS}), IDS)


def test_a_pickle_in_an_archive_is_never_opened(tmp_path):
    path = npz(tmp_path / "a", id=np.array(IDS, object), x=ROWS)
    assert "a pickle is never opened" in refusal(path)
    check(npz(tmp_path / "b", notes=np.array({}), x=ROWS))


def test_a_sparse_matrix_that_scipy_saved_is_read(tmp_path):
    sparse = pytest.importorskip("scipy.sparse")
    sparse.save_npz(tmp_path / "a.npz", sparse.csc_matrix(rows := ROWS * (ROWS > 0)))
    check(tmp_path / "a.npz", rows=rows)


def test_pytorchs_bfloat16_is_read_from_safetensors_and_its_pickle_is_not(tmp_path):
    torch = pytest.importorskip("torch")
    rows = torch.tensor(ROWS).bfloat16()
    pytest.importorskip("safetensors.torch").save_file({"x": rows}, tmp_path / "a")
    check(tmp_path / "a", rows=rows)
    torch.save(rows, tmp_path / "b")
    assert "a pickle that PyTorch saved" in refusal(tmp_path / "b")


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_an_arrow_file_is_read(compression, tmp_path):
    check(feather(tmp_path / "a", compression=compression), IDS)


@pytest.mark.parametrize("how", ["write_ipc", "write_ipc_stream"])
def test_polars_arrow_files_are_read(how, tmp_path):
    getattr(pytest.importorskip("polars").DataFrame({"id": IDS, "v": ROWS}), how)(tmp_path / "a")
    check(tmp_path / "a", IDS)


def test_an_arrow_batch_that_inflates_beyond_the_budget_is_refused_before_it_is_read(tmp_path):
    column = pa.FixedSizeListArray.from_arrays(np.zeros(8 << 20, np.float32), 1024)
    pa.feather.write_feather(pa.table({"v": column}), tmp_path / "a", "zstd")
    assert "Try --memory" in refusal(tmp_path / "a", memory=100 << 20)


@pytest.mark.parametrize(
    ("recipe", "ids"),
    [
        ("Flat", None),
        ("HNSW8", None),
        ("IVF4,Flat", None),
        ("IVF4,Flat", KEYS),
        ("IDMap,Flat", KEYS[::-1].copy()),
        ("IDMap2,HNSW8", KEYS),
        ("SQ8,RFlat", None),
    ],
)
def test_a_faiss_index_gives_its_vectors_and_ids(recipe, ids, tmp_path):
    check(
        faiss_file(tmp_path / "a", recipe, ids),
        NUMBERS if ids is None else ids.tolist(),
        metric="dot",
    )


def test_a_binary_faiss_index_gives_its_bits(tmp_path):
    faiss = pytest.importorskip("faiss")
    index = faiss.IndexBinaryFlat(8)
    index.add(np.packbits(ROWS > 0, axis=1))
    faiss.write_index_binary(index, str(tmp_path / "a"))
    check(tmp_path / "a", rows=np.sign(ROWS))


@pytest.mark.parametrize("recipe", ["SQ8", "IVF4,SQ4", "PCA4,Flat"])
def test_a_faiss_index_that_has_lost_its_vectors_is_refused(recipe, tmp_path):
    assert "does not keep its vectors" in refusal(faiss_file(tmp_path / "a", recipe))


@pytest.mark.parametrize(
    "data", [word2vec(), word2vec(b""), gzip.compress(word2vec())], ids=range(3)
)
def test_binary_word_vectors_are_read(data, tmp_path):
    check(write(tmp_path / "a", data), IDS)


@pytest.mark.parametrize("binary", [True, False])
def test_word_vectors_from_gensim_are_read(binary, tmp_path):
    vectors = pytest.importorskip("gensim.models").KeyedVectors(8)
    vectors.add_vectors(IDS, ROWS)
    vectors.save_word2vec_format(str(tmp_path / "a.gz"), binary=binary)
    result = staged(tmp_path / "a.gz")
    assert (result.ids, result.rows.astype(np.float32).tolist()) == (IDS, ROWS.tolist())


SAVES = {
    "npz": lambda path: npz(path, x=ROWS),
    "safetensors": lambda path: safetensors(path, x=ROWS),
    "hdf5": lambda path: hdf5(path, x=ROWS),
    "arrow": feather,
    "faiss": lambda path: faiss_file(path, "Flat"),
    "word2vec": lambda path: write(path, word2vec()),
}


@pytest.mark.parametrize("form", SAVES)
def test_a_file_that_is_cut_short_is_refused_by_name(form, tmp_path):
    data = SAVES[form](tmp_path / "a").read_bytes()
    for size in (20, len(data) // 2, len(data) - 7):
        assert refusal(write(tmp_path / "a", data[:size])).startswith(f"{tmp_path}/a")


@pytest.mark.parametrize("form", SAVES)
def test_a_url_is_read_like_a_file(form, tmp_path):
    store = pytest.importorskip("fsspec").filesystem("memory")
    store.pipe(str(tmp_path / "a"), SAVES[form](tmp_path / "a").read_bytes())
    assert staged(f"memory:/{tmp_path}/a", metric="dot").rows.tolist() == ROWS.tolist()


@pytest.mark.parametrize(
    ("form", "module", "package"), [("hdf5", "h5py", "h5py"), ("faiss", "faiss", "faiss-cpu")]
)
def test_a_missing_library_is_named_with_its_install_command(
    form, module, package, tmp_path, monkeypatch
):
    path = SAVES[form](tmp_path / "a")
    monkeypatch.setitem(sys.modules, module, None)
    assert refusal(path).endswith(f"pip install {package}")


@pytest.mark.parametrize("save", [npz, safetensors, hdf5])
def test_an_array_for_each_item_gives_the_names_as_ids(save, tmp_path):
    result = staged(save(tmp_path / "a", **dict(zip(IDS, ROWS, strict=True))))
    assert dict(zip(result.ids, result.rows.tolist(), strict=True)) == dict(
        zip(IDS, ROWS.tolist(), strict=True)
    )


def test_an_items_name_leaves_out_the_groups_that_all_share(tmp_path):
    arrays = {f"all/{name}/embedding": row[None] for name, row in zip(IDS, ROWS, strict=True)}
    assert staged(hdf5(tmp_path / "a", **arrays)).ids == sorted(IDS)


@pytest.mark.parametrize("source_name", ["embedding", "part"])
def test_a_virtual_data_set_is_read_whole_or_refused(source_name, tmp_path):
    h5py = pytest.importorskip("h5py")
    layout = h5py.VirtualLayout(ROWS.shape, ROWS.dtype)
    for start in (0, 20):
        with h5py.File(tmp_path / "whole.h5", "w") as file:
            hdf5(tmp_path / f"{start}.h5", **{source_name: ROWS[start : start + 20]})
            layout[start : start + 20] = h5py.VirtualSource(f"{start}.h5", source_name, (20, 8))
            file.create_virtual_dataset("embedding", layout)
        assert start or "has no source" in refusal(tmp_path / "whole.h5")
    check(tmp_path / "whole.h5", NUMBERS)
    store = pytest.importorskip("fsspec").filesystem("memory")
    store.pipe(str(tmp_path / "whole.h5"), (tmp_path / "whole.h5").read_bytes())
    assert "through a URL" in refusal(f"memory:/{tmp_path}/whole.h5")
    (tmp_path / "20.h5").unlink()
    assert '"20.h5" is missing' in refusal(tmp_path / "whole.h5")


def test_hdf5_links_are_followed(tmp_path):
    h5py = pytest.importorskip("h5py")
    hdf5(tmp_path / "other.h5", data=ROWS)
    links = {"a": h5py.ExternalLink("other.h5", "data"), "b": h5py.SoftLink("/data")}
    for name, link in links.items():
        with h5py.File(hdf5(tmp_path / name, data=ROWS, decoy=-ROWS), "a") as file:
            file["embedding"], file["loop"] = link, h5py.SoftLink("/")
        check(tmp_path / name, NUMBERS)
    (tmp_path / "other.h5").unlink()
    assert "any file that it links to" in refusal(tmp_path / "a")


@pytest.mark.parametrize("block", [512, 8192])
def test_hdf5_with_a_user_block_or_rows_of_variable_length_is_read(block, tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "a", "w", userblock_size=block) as file:
        file.create_dataset("v", (40,), h5py.vlen_dtype(np.float32))[:] = list(ROWS)
    with open(tmp_path / "a", "r+b") as file:
        file.write(b"Embeddings, 1 2 3\n")
    check(tmp_path / "a", NUMBERS)


def test_hdf5_that_was_never_written_or_is_matlabs_is_not_misread(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a", "w") as file:
        file.create_dataset("blank", ROWS.shape, "f4")
        file.create_dataset("v", data=ROWS.T).attrs["MATLAB_class"] = "single"
    assert "nothing was written" in refusal(tmp_path / "a", embedding_feature="blank")
    check(tmp_path / "a", NUMBERS, embedding_feature="v")


@pytest.mark.parametrize("kind", ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"])
def test_floats_of_eight_bits_have_the_values_that_pytorch_gives_them(kind, tmp_path):
    torch = pytest.importorskip("torch")
    every = torch.arange(256, dtype=torch.uint8).view(getattr(torch, f"float8_{kind}"))[:, None]
    pytest.importorskip("safetensors.torch").save_file({"v": every}, tmp_path / "a")
    wanted = every.float()[every.float().isfinite()]
    assert staged(tmp_path / "a", on_bad_record="skip").rows[:, 0].tolist() == wanted.tolist()


def test_an_arrow_stream_from_before_0_15_is_read(tmp_path):
    table, how = (
        pa.table({"id": IDS, "v": list(ROWS)}),
        pa.ipc.IpcWriteOptions(use_legacy_format=True),
    )
    with pa.ipc.new_stream(tmp_path / "a", table.schema, options=how) as file:
        file.write_table(table, max_chunksize=15)
    check(tmp_path / "a", IDS)


def test_zstandard_may_start_with_a_skippable_frame(tmp_path):
    text = "".join(",".join(map(str, row)) + "\n" for row in ROWS.tolist()).encode()
    skipped = b"\x50\x2a\x4d\x18\4\0\0\0note"
    check(write(tmp_path / "a", skipped + pa.compress(text, "zstd", asbytes=True)), NUMBERS)


def test_a_file_that_states_another_metric_is_not_searched_by_the_default(tmp_path):
    assert "--metric euclidean" in refusal(faiss_file(tmp_path / "a", "Flat"))
    check(tmp_path / "a", NUMBERS, metric="cosine")
    with pytest.importorskip("h5py").File(hdf5(tmp_path / "b", train=ROWS), "a") as file:
        file.attrs["distance"] = "euclidean"
    assert "--metric euclidean" in refusal(tmp_path / "b")
