"""An index is stored data: whole after any stop, checked when read, and safe from other writers."""

import errno
import json
import os
import pickle
import shutil
import threading
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from graphbuild import GraphBuildError, InputError, build, build_index, dedup, open_index
from graphbuild.execute.threads import Threads
from graphbuild.pipeline.revision import first_to_merge
from graphbuild.segments import files as segment_files
from graphbuild.segments.manifest import MANIFEST
from graphbuild.segments.verify import verify_index
from graphbuild.storage.records import seal
from tests import inputs
from tests.segments.corpus import Corpus
from tests.stopping import killed_at

ROWS = inputs.clusters(np.random.default_rng(0), 400, 72).astype(np.float32)
QUERIES = ROWS[::20] + np.float32(0.01)
STORED = Path(__file__).with_name("format1")
forks = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


@pytest.fixture
def corpus(tmp_path):
    """Two segments, of which the first has a removed row."""
    corpus = Corpus(tmp_path, "cosine", 72)
    corpus.add([f"r{n}" for n in range(300)], ROWS[:300])
    corpus.add([f"r{n}" for n in range(299, 319)], ROWS[300:320])
    return corpus


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def ids_of(index):
    return build(index, threshold=1, progress=False).nodes()["id"].to_pylist()


@forks
@pytest.mark.slow
@pytest.mark.parametrize("change", ["add", "remove", "merge", "dedup"])
def test_a_kill_at_any_step_leaves_the_index_before_or_after(corpus, tmp_path, change):
    path, batch = corpus.index.path, (["r3", *(f"new{n}" for n in range(79))], ROWS[320:])
    actions = {
        "add": lambda: open_index(path).add(batch),
        "remove": lambda: open_index(path).remove(["r0", "r310"]),
        "merge": lambda: open_index(path).merge(),
        "dedup": lambda: dedup(batch, against=path, threshold=0.99, add=True, progress=False),
    }
    before = ids_of(path)
    shutil.copytree(path, tmp_path / "before")
    actions[change]()
    after, seen = ids_of(path), set()
    for step in count():
        shutil.rmtree(path)
        shutil.copytree(tmp_path / "before", path)
        if not killed_at(step, actions[change]):
            break
        now = ids_of(path)
        assert now in (before, after)
        seen.add(now == after)
        if step % 4 == 0:
            actions[change]()
            named = json.loads((path / MANIFEST).read_text())["segments"]
            assert ids_of(path) == after
            assert len(os.listdir(path)) == 1 + sum(len(own["files"]) for own in named)
    assert seen == {True, before == after}


@forks
@pytest.mark.slow
def test_a_stopped_index_is_absent_or_whole_and_the_same_call_finishes_it(tmp_path):
    for step in count(0, 3):
        make = lambda path=tmp_path / str(step): build_index(ROWS, output=path)  # noqa: E731
        if not killed_at(step, make):
            break
        if not (tmp_path / str(step) / MANIFEST).exists():
            with pytest.raises(InputError, match="not an index"):
                open_index(tmp_path / str(step))
        assert len(make()) == len(ROWS)
    assert step > 30


@forks
def test_a_stopped_change_does_not_let_another_index_replace_it_unasked(corpus):
    assert killed_at(25, lambda: corpus.index.add((["new"], ROWS[:1])))
    (corpus.index.path / "_work/graphbuild.journal").touch()
    with pytest.raises(InputError, match="already holds an index"):
        build_index(ROWS, output=corpus.index.path)
    assert len(corpus.index) == 319


@pytest.mark.parametrize("call", ["os.rename", "os.fsync", "shutil.move"])
def test_a_full_disk_changes_nothing_and_leaves_nothing(corpus, monkeypatch, call):
    def full(*arguments):
        if "probe" in str(arguments[0]):
            return plain(*arguments)
        raise OSError(errno.ENOSPC, "No space left on device")

    before, plain = contents(corpus.index.path), os.rename
    with monkeypatch.context() as patch, pytest.raises(GraphBuildError, match="disk is full"):
        patch.setattr(call, full)
        corpus.index.add((["new"], ROWS[:1]))
    assert contents(corpus.index.path) == before
    corpus.add(["new"], ROWS[:1])
    corpus.check_lists(QUERIES, 3)


def damages(data):
    for at in (0, len(data) // 2, len(data) - 2):
        yield data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
    yield from (data[:-2], data + b"x", None)


def test_any_damage_to_any_file_is_named_and_changes_nothing(corpus):
    path = corpus.index.path
    for name, data in contents(path).items():
        for damaged in damages(data):
            (path / name).unlink() if damaged is None else (path / name).write_bytes(damaged)
            before = contents(path)
            for use in (
                lambda: build(QUERIES, against=open_index(path), k=2),
                lambda: open_index(path).add((["new"], ROWS[:1])),
                lambda: verify_index(open_index(path)._store, Threads(2)),
            ):
                with pytest.raises(GraphBuildError, match=name):
                    use()
            assert contents(path) == before
        (path / name).write_bytes(data)


@pytest.mark.parametrize("mapped", [True, False])
@pytest.mark.parametrize("suffix", ["rows", "codes", "ids"])
def test_a_large_file_is_checked_where_it_is_read(corpus, monkeypatch, suffix, mapped):
    monkeypatch.setattr(segment_files, "SMALL_BYTES", 0)
    corpus.settings.tuning = replace(corpus.settings.tuning, map_tables=mapped)
    path = max(corpus.index.path.glob(f"*.{suffix}"), key=os.path.getsize)
    data, refused = path.read_bytes(), 0
    corpus.check_lists(QUERIES, 400)  # An index that is open sees the damage too.
    for at in range(100, len(data), 8192):
        path.write_bytes(data[:at] + bytes([data[at] ^ 64]) + data[at + 1 :])
        os.utime(path, ns=(at, at))
        try:
            corpus.check_lists(QUERIES, 400)
        except GraphBuildError as error:
            refused += path.name in str(error) and "checksum" in str(error)
        else:
            assert suffix == "codes"  # It has widths that this search does not use.
        with pytest.raises(GraphBuildError, match=path.name):
            verify_index(corpus.index._store, Threads(2))
    assert refused


def test_a_merge_mends_damaged_codes(corpus):
    for path in corpus.index.path.glob("*.codes"):
        path.write_bytes(b"")
    with pytest.raises(GraphBuildError, match="graphbuild merge"):
        build(QUERIES, against=corpus.index, k=1)
    corpus.merge()
    corpus.check_lists(QUERIES, 3)


def rewrite(path, change):
    change(manifest := json.loads((path / MANIFEST).read_text()))
    (path / MANIFEST).write_text(json.dumps(seal(manifest)))


def test_codes_of_another_version_are_not_read_and_the_next_change_renews_them(corpus):
    rewrite(corpus.index.path, lambda own: own["segments"][0].update(codes_version=0))
    max(corpus.index.path.glob("*.codes"), key=os.path.getsize).write_bytes(b"?")
    corpus.check_lists(QUERIES, 3)
    corpus.add(["new"], ROWS[:1])
    assert "own codes" in corpus.check_lists(QUERIES, 3).manifest["reason"]


def test_a_later_format_is_refused(corpus):
    rewrite(corpus.index.path, lambda own: own.update(format_version=2))
    with pytest.raises(InputError, match="newer graphbuild"):
        open_index(corpus.index.path)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
def test_an_index_of_format_1_opens_whole_and_can_be_changed(tmp_path, metric):
    """Rows 0 to 69 as float16, less r5; then r3 again and r70, in float64."""
    corpus, rows = Corpus(tmp_path, metric, 8), np.sin(np.arange(72 * 8) ** 2).reshape(72, 8)
    corpus.index = open_index(shutil.copytree(STORED / metric, tmp_path / "stored"))
    corpus.rows = {f"r{n}": rows[n].astype(np.float16) for n in range(70) if n not in (3, 5)}
    corpus.rows |= {"r3": rows[70], "r70": rows[71]}
    assert ids_of(corpus.index) == list(corpus.rows)
    assert "own codes" in corpus.check_pairs(rows[::5] + 0.01).manifest["reason"]
    corpus.add(["r0"], rows[9:10])
    corpus.check_lists(rows[::5] + 0.01, 4)


def test_an_index_of_format_1_has_its_labels():
    """The same rows, within their number modulo 2, and across "s" and that number modulo 3."""
    index = open_index(STORED / "labelled")
    graph = build(np.ones((1, 8)), against=index, threshold=-1, within=["1"], across=["s0"])
    due = {f"r{n}" for n in range(71) if n % 2 and n % 3 and n != 5}
    assert set(graph.to_arrow()["dst"].to_pylist()) == due


def test_the_lasting_files_can_be_read_as_the_manual_says(corpus):
    (first, _), path = (
        json.loads((corpus.index.path / MANIFEST).read_text())["segments"],
        corpus.index.path,
    )

    def array(kind, name):
        offset, dtype, shape = first["files"][kind]["arrays"][name]
        return np.memmap(path / first["files"][kind]["name"], dtype, "r", offset, tuple(shape))

    assert np.array_equal(array("rows", "rows"), ROWS[:300])
    assert array("ids", "ids")[slice(*array("ids", "offsets")[17:19])].tobytes() == b"r17"
    assert array("removed", "rows").tolist() == [299]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float16", "float32", "float64"])
def test_rows_keep_their_own_type(tmp_path, dtype):
    rows = (abs(np.random.default_rng(0).normal(size=(500, 64))) * 30).clip(0, 127).astype(dtype)
    rows[0, 0] = {"int8": -3, "uint8": 200}.get(dtype, rows[0, 0])
    index = build_index((range(400), rows[:400]), output=tmp_path / "index")
    index.add((range(400, 500), rows[400:]))
    index.merge()
    (path,) = index.path.glob("*.rows")
    assert path.read_bytes().startswith(rows.tobytes()) and path.stat().st_size < 1.01 * rows.nbytes


def test_no_byte_of_a_removed_row_outlasts_a_merge(corpus):
    corpus.add(["a secret name"], ROWS[399:])
    corpus.add(["other"], ROWS[398:399])
    corpus.remove(["a secret name", "r7"])
    secrets = (b"a secret name", ROWS[399].tobytes(), ROWS[7].tobytes())
    assert ROWS[7].tobytes() in b"".join(contents(corpus.index.path).values())
    corpus.merge()
    left = b"".join(path.read_bytes() for path in corpus.index.path.rglob("*"))
    assert not any(secret in left for secret in secrets) and ROWS[8].tobytes() in left


@pytest.mark.parametrize("first", [0, 5000, 1_000_000])
def test_ten_years_of_batches_leave_few_segments_and_rewrite_little(first):
    counts, written = [first] * bool(first), 0
    for _ in range(3650):
        start = first_to_merge(counts := [*counts, 1000])
        counts[start:] = [sum(counts[start:])]
        written += counts[-1]
        assert len(counts) <= 6
    assert written <= 20 * 3650 * 1000


def test_a_second_writer_is_refused_and_readers_go_on(corpus):
    with corpus.index._store.writing(corpus.settings):
        with pytest.raises(GraphBuildError, match="is writing"):
            open_index(corpus.index.path).add((["new"], ROWS[:1]))
        corpus.check_lists(QUERIES, 3)
    corpus.add(["new"], ROWS[:1])


def test_an_answer_outlives_the_files_that_a_writer_merges_away(corpus):
    graph, names = corpus.build(QUERIES, True, against=corpus.index, k=2), list(corpus.rows)
    open_index(corpus.index.path).remove(names[:200])
    assert graph.nodes()["id"].to_pylist()[len(QUERIES) :] == names
    corpus.rows = corpus.after(removed=names[:200])
    corpus.check_lists(QUERIES, 2)


@pytest.mark.parametrize("in_memory", [False, True])
def test_readers_beside_a_busy_writer_see_each_change_whole(tmp_path, in_memory):
    output = None if in_memory else tmp_path / "index"
    index, sizes = build_index((range(100), ROWS[:100]), output=output), set()

    def write():
        for start in range(100, 400, 20):
            index.add((range(start, start + 20), ROWS[start : start + 20]))
            index.merge()

    (writer := threading.Thread(target=write)).start()
    while writer.is_alive():
        graph = build(ROWS[:3], against=output or index, k=1, progress=False)
        assert graph.to_arrow()["dst"].to_pylist() == [0, 1, 2]
        sizes.add(graph.num_nodes - 3)
    assert len(index) == 400 and sizes <= set(range(100, 401, 20)) and len(sizes) > 3


def test_an_index_in_memory_pickles_with_its_rows_and_leaves_no_file(tmp_path):
    corpus = Corpus(tmp_path, "dot", 72, in_memory=True, scratch=tmp_path / "scratch")
    corpus.add(list(range(300)), ROWS[:300])
    corpus.remove([4])
    assert not os.listdir(tmp_path / "scratch") and corpus.index.path is None
    original, corpus.index = corpus.index, pickle.loads(pickle.dumps(corpus.index))
    corpus.add([4], ROWS[:1])
    corpus.check_lists(QUERIES, 3)
    assert len(original) == 299


def test_a_private_index_stays_private(corpus):
    for path in corpus.index.path.iterdir():
        path.chmod(0o600)
    corpus.add(["r1"], ROWS[:1])
    assert {path.stat().st_mode & 0o777 for path in corpus.index.path.iterdir()} == {0o600}


def test_a_folder_that_is_not_an_index_is_left_alone(tmp_path):
    build(ROWS, threshold=0.9, output=tmp_path / "graph")
    with pytest.raises(InputError, match="not an index and not empty"):
        build_index(ROWS, output=tmp_path / "graph", overwrite=True)
    build_index(ROWS, output=tmp_path / "index")
    with pytest.raises(InputError, match="not a graph and not empty"):
        build(ROWS, threshold=0.9, output=tmp_path / "index", overwrite=True)


def test_an_index_is_changed_where_nothing_can_be_renamed(tmp_path, mounted):
    corpus = Corpus(tmp_path, "cosine", 72)
    for start in (0, 90):
        corpus.add(list(range(start, start + 100)), ROWS[start : start + 100])
    corpus.check_pairs(QUERIES)
    assert len(os.listdir(corpus.index.path)) == 4
