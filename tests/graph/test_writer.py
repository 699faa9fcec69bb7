import errno
import itertools
import os
import pickle
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.dataset
import pytest

from graphbuild import GraphBuildError, InputError, open_graph
from graphbuild.config import Settings
from graphbuild.execute.threads import Threads
from graphbuild.graph.edges import Edges
from graphbuild.graph.verify import verify_stored
from graphbuild.graph.writer import GraphWriter
from graphbuild.tuning import Tuning
from tests.graph.stored import (
    SETTINGS,
    begun,
    edges_of,
    expected,
    found,
    listing,
    random_tasks,
    store,
    vectors_for,
)
from tests.stopping import killed_at

WHOLE = ["edges", "manifest.json", "nodes.parquet"]
OLD, NEW = random_tasks(1), random_tasks(2, tasks=2)
OTHER = {"similarity_threshold": 0.4}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "graph"


def failing(error, after=()):
    yield from after
    raise error


def interrupted(output, tasks, **options):
    with pytest.raises(KeyboardInterrupt):
        store(output, {**tasks, "last": failing(KeyboardInterrupt)}, **options)


def test_a_graph_is_three_names_and_other_readers_see_its_edges(out):
    graph = store(out, OLD, summary={"method": "lsh", "recall": np.float64(0.5), "x": np.nan})
    assert sorted(os.listdir(out)) == WHOLE
    assert (graph.num_nodes, graph.num_edges, graph.method, graph.recall) == (200, 300, "lsh", 0.5)
    assert open_graph(out).manifest == graph.manifest
    table = pyarrow.dataset.dataset(out / "edges").to_table()
    assert sorted(zip(*table.to_pydict().values(), strict=True)) == expected(OLD) == found(graph)


def test_a_task_with_no_edges_writes_no_part(out):
    graph = store(out, {"none": [], "empty": [edges_of()], "one": [edges_of((0, 1, 0.5))]})
    assert len(os.listdir(out / "edges")) == 1
    assert found(graph) == [(0, 1, 0.5)]


@pytest.mark.parametrize("nodes", [0, 5])
def test_an_empty_graph_is_readable_by_duckdb_and_arrow(out, nodes):
    duckdb = pytest.importorskip("duckdb")
    graph = store(out, {"none": []}, ids=nodes)
    result = duckdb.sql(f"SELECT * FROM '{out}/edges/*.parquet'")
    assert (result.columns, result.fetchall()) == (["src", "dst", "weight"], [])
    assert pyarrow.dataset.dataset(out / "edges").to_table().shape == (0, 3)
    assert found(graph) == found(graph, ids=True) == []
    assert graph.nodes().shape == (nodes, 2)
    verify_stored(graph, Threads(1))


def test_small_batches_are_merged_and_a_large_task_spans_parts(out):
    [[edges]] = random_tasks(3, tasks=1, edges=1000).values()
    tasks = {"t": [Edges(*(column[n : n + 5] for column in edges)) for n in range(0, 1000, 5)]}
    graph = store(out, tasks, tuning=Tuning(row_group_edges=100, part_bytes=1000))
    assert len(graph.manifest["parts"]) > 2
    assert {len(batch) for batch in graph.edges()} == {25}
    assert found(graph) == expected(tasks)


def test_a_task_that_runs_many_times_at_once_counts_once(out):
    with GraphWriter(out, Settings()) as writer:
        vectors = vectors_for(writer, 200)
        checkpoint = begun(writer, vectors)
        copy = pickle.loads(pickle.dumps(checkpoint.parts()))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda task: copy.write(task, OLD[task], {}), [*OLD] * 4))
        writer.commit(vectors, copy, copy.finished(), {"settings": SETTINGS})
    assert found(open_graph(out)) == expected(OLD)


def test_spill_is_read_back_and_never_published(out):
    with GraphWriter(out, Settings()) as writer:
        vectors = vectors_for(writer, 200)
        checkpoint = begun(writer, vectors)
        spill = checkpoint.parts()
        done = spill.write("t", [edges_of((3, 1, 0.25))], tally := {"join": 1.0})
        assert spill.finished() == {"t": done}
        assert set(done.tally) == set(tally) == {"join", "encode", "write"}
        assert expected({"t": spill.read(done)}) == [(3, 1, 0.25)]
        spill.clear()
        assert spill.finished() == {}
        spill.write("t", [edges_of((3, 1, 0.25))], {})
        assert writer.commit(vectors, checkpoint.parts(), {}, {"settings": SETTINGS})["edges"] == 0


def test_a_resume_redoes_only_unfinished_and_damaged_tasks(out):
    tasks = random_tasks(4, tasks=6)
    interrupted(out, dict(list(tasks.items())[:5]))
    with pytest.raises(InputError, match="unfinished build"):
        open_graph(out)
    flipped, cut, gone, torn, _ = sorted(out.rglob("*.parquet"))
    data = bytearray(flipped.read_bytes())
    data[100] ^= 1
    flipped.write_bytes(data)
    os.truncate(cut, 10)
    gone.unlink()
    os.truncate(torn.with_name(torn.name.replace("-0.parquet", ".json")), 10)
    assert found(store(out, tasks, ran=(ran := []))) == expected(tasks)
    assert len(ran) == 5


def test_saved_state_survives_a_resume_unless_it_is_torn(out):
    for run in range(3):
        with GraphWriter(out, Settings()) as writer:
            checkpoint = begun(writer, vectors_for(writer, 200))
            assert checkpoint.load("plan") == [None, b"plan", None][run]
            checkpoint.save("plan", b"plan")
            checkpoint.parts().write("t", [], {})
        if run == 1:
            os.truncate(next(out.rglob("plan.state")), 34)


@pytest.mark.parametrize(
    ("digest", "settings", "message"),
    [("new", SETTINGS, "inputs have changed"), ("digest", OTHER, "was 0.5 and is now 0.4")],
)
def test_changed_inputs_or_settings_are_explained_and_never_mixed_in(
    out, caplog, digest, settings, message
):
    interrupted(out, OLD)
    with GraphWriter(out, Settings()) as writer:
        checkpoint = begun(writer, vectors_for(writer, 200, digest), settings)
        assert checkpoint.parts().finished() == {}
    assert message in caplog.text


def test_a_stray_task_of_an_earlier_run_cannot_touch_the_next_graph(out):
    with GraphWriter(out, Settings()) as writer:
        checkpoint = begun(writer, vectors_for(writer, 200), OTHER)
        stray = checkpoint.parts()

    def batches():
        with pytest.raises(FileNotFoundError):
            stray.write("t1", OLD["t1"], {})
        yield from NEW["t0"]

    assert found(store(out, {**NEW, "t0": batches()})) == expected(NEW)


def test_a_graph_is_replaced_only_with_overwrite_and_once_the_new_one_is_whole(out):
    store(out, OLD)
    (out / "notes.txt").write_text("mine")
    before = listing(out)
    with pytest.raises(InputError, match="--overwrite"):
        GraphWriter(out, Settings())
    assert listing(out) == before
    interrupted(out, NEW, overwrite=True)
    assert found(open_graph(out)) == expected(OLD)
    with pytest.raises(InputError, match="--overwrite"):
        GraphWriter(out, Settings())
    assert found(store(out, NEW, overwrite=True, ran=(ran := []))) == expected(NEW)
    assert ran == []
    assert sorted(os.listdir(out)) == [*WHOLE, "notes.txt"]


@pytest.mark.parametrize(
    "name", ["thesis.tex", "manifest.json", "edges/a.parquet", "_work/job", "_work", ".git/HEAD"]
)
def test_a_folder_that_is_not_a_graph_is_left_alone(out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text('{"format_version": 1}')
    before = listing(out)
    with pytest.raises(InputError, match="not a graph"):
        GraphWriter(out, Settings(overwrite=True))
    assert listing(out) == before


def test_an_output_or_scratch_that_cannot_be_a_folder_is_refused(tmp_path, out):
    (file := tmp_path / "file").write_text("mine")
    for output, scratch in [(file, None), (file / "below", None), ("", None), (out, file)]:
        with pytest.raises(InputError):
            GraphWriter(output, Settings(overwrite=True, scratch=scratch))
    assert listing(tmp_path) == {"file": b"mine"}


@pytest.mark.parametrize("started", [False, True])
def test_a_build_that_fails_on_bad_input_leaves_no_litter(tmp_path, started):
    with (
        pytest.raises(InputError),
        GraphWriter(tmp_path / "a/b", Settings(scratch=tmp_path / "c/d")) as writer,
    ):
        vectors = vectors_for(writer, 200)
        if started:
            checkpoint = begun(writer, vectors)
            checkpoint.parts()
        raise InputError("bad")
    assert listing(tmp_path) == {}


def test_a_second_build_is_refused_and_the_first_is_unharmed(out):
    def batches():
        with pytest.raises(GraphBuildError, match="another build"):
            GraphWriter(out, Settings(overwrite=True))
        yield from OLD["t2"]

    assert found(store(out, {**OLD, "t2": batches()})) == expected(OLD)


def test_a_full_disk_is_explained_and_the_build_resumes(out):
    full = failing(OSError(errno.ENOSPC, "No space left on device"), OLD["t2"])
    with pytest.raises(GraphBuildError, match=r"disk is full.*same command"):
        store(out, {**OLD, "t2": full})
    assert os.listdir(out) == ["_work"]
    assert found(store(out, OLD, ran=(ran := []))) == expected(OLD)
    assert ran == ["t2"]


def test_every_published_file_is_synced_before_the_first_rename_into_place(out, monkeypatch):
    synced, at_rename = set(), []
    fsync, rename = os.fsync, os.rename

    def watched_rename(source, target):
        if Path(target).parent == out:
            at_rename.append((Path(target).name, set(synced)))
        rename(source, target)

    monkeypatch.setattr(os, "fsync", lambda fd: (synced.add(os.fstat(fd).st_ino), fsync(fd)))
    monkeypatch.setattr(os, "rename", watched_rename)
    store(out, OLD)
    assert [name for name, _ in at_rename] == ["edges", "nodes.parquet", "manifest.json"]
    assert {path.stat().st_ino for path in out.rglob("*")} <= at_rename[0][1]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("replacing", [False, True])
@pytest.mark.parametrize(
    ("disk", "stop"),
    [("plain", signal.SIGKILL), ("plain", signal.SIGINT), ("mounted", signal.SIGKILL)],
)
def test_a_stop_before_any_step_is_finished_by_the_same_command(
    tmp_path, request, disk, stop, replacing
):
    if disk == "mounted":
        request.getfixturevalue("mounted")
    store(tmp_path / "old", OLD, settings=OTHER)
    out, scratch = tmp_path / "graph", tmp_path / "scratch"
    scratch.mkdir()

    def build(ran=None):
        return store(out, NEW, overwrite=replacing, scratch=scratch, ran=ran)

    states = []
    for step in itertools.count():
        if replacing:
            shutil.copytree(tmp_path / "old", out)
        if not killed_at(step, build, stop):
            break
        state = "absent"
        if (out / "manifest.json").exists():
            verify_stored(graph := open_graph(out), Threads(1))
            state = "old" if found(graph) == expected(OLD) else "new"
            assert state == "old" or found(graph) == expected(NEW)
        states.append(state)
        build(ran := [])
        assert not (replacing and state == "absent" and ran), "the old graph went too early"
        assert replacing or state == "absent" or not ran
        assert found(open_graph(out)) == expected(NEW)
        verify_stored(open_graph(out), Threads(1))
        assert (sorted(os.listdir(out)), os.listdir(scratch)) == (WHOLE, [])
        shutil.rmtree(out)
    # Ctrl-C waits for the last renames, so it never leaves neither graph in place.
    gap = ["absent"] * (stop == signal.SIGKILL or not replacing)
    assert [state for state, _ in itertools.groupby(states)] == ["old"] * replacing + gap + ["new"]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("change", ["another scratch folder", "output deleted"])
def test_the_scratch_files_of_a_killed_run_are_found(tmp_path, out, change):
    def die():
        vectors_for(GraphWriter(out, Settings(scratch=scratch)), 200)
        os.kill(os.getpid(), signal.SIGKILL)

    scratch = tmp_path / "scratch"
    with GraphWriter(tmp_path / "neighbour", Settings(scratch=scratch)) as neighbour:
        assert killed_at(-1, die)
        assert len(os.listdir(scratch)) == 2
        if change == "output deleted":
            shutil.rmtree(out)
        store(out, OLD, scratch=scratch if change == "output deleted" else None)
        assert list(scratch.iterdir()) == [neighbour.scratch]


def test_on_a_mounted_store_scratch_is_local_and_a_lease_keeps_others_out(out, mounted):
    with GraphWriter(out, Settings(tuning=Tuning(lease_seconds=0.02))) as writer:
        assert out not in writer.scratch.parents
        with pytest.raises(GraphBuildError, match=f"another build .process {os.getpid()}"):
            GraphWriter(out, Settings())
    assert not out.exists()


def test_a_build_whose_lease_ran_out_cannot_publish(out, mounted):
    with GraphWriter(out, Settings(tuning=Tuning(lease_seconds=1000))) as stalled:
        vectors = vectors_for(stalled, 200)
        checkpoint = begun(stalled, vectors)
        late = checkpoint.parts()
        late.write("t0", NEW["t0"], {})
        with GraphWriter(out, Settings(tuning=Tuning(lease_seconds=0.01))) as successor:
            begun(successor, vectors_for(successor, 200))
            with pytest.raises(GraphBuildError, match="took this output over"):
                stalled.commit(vectors, late, late.finished(), {"settings": SETTINGS})
    assert found(store(out, NEW)) == expected(NEW)
