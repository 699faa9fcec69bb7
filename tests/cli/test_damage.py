"""No command turns a damaged graph, or damaged work, into a result."""

import json
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

from graphbuild import GraphBuildError, open_graph
from graphbuild.export import edge_lists, formats, packer
from graphbuild.search.runner import Runner
from graphbuild.sources.formats.example_writer import write_examples
from tests.execute.builds import SMALL_TASKS, THRESHOLD, clustered
from tests.graph.stored import expected, found, random_tasks, store

BUILD = f"build rows.tfrecord --threshold {THRESHOLD} --json"
READERS = {
    "export bad --format tsv -o out": "edges nodes",
    "export bad --format csr -o out": "edges",
    "export bad --format pyg --inputs rows.tfrecord -o out": "edges nodes",
    "dedup bad -o out": "edges nodes",
    "pairs bad": "edges nodes",
    "groups bad -o out": "edges nodes",
    "report bad -o out": "edges nodes",
    "pack-nbrs rows.tfrecord --graph bad -o out": "edges nodes",
    "verify bad": "edges nodes",
    "info bad": "",
}


def flip(path, share=0.5):
    data = bytearray(path.read_bytes())
    data[int(share * (len(data) - 1))] ^= 4
    path.write_bytes(data)


def cut(path):
    os.truncate(path, path.stat().st_size - 1)


@pytest.fixture
def rows(cli):
    cli.tuning = SMALL_TASKS
    write_examples("rows.tfrecord", [f"n{row}" for row in range(600)], clustered(600))


def refused(ran, name):
    assert ran.status == 1 and name in ran.err and not ran.out, ran
    return True


@pytest.mark.parametrize("line", READERS)
def test_every_reader_names_the_damaged_file_and_writes_nothing(cli, rows, line):
    cli(f"{BUILD} -o good")
    files = {"edges": "edges/part-00001.parquet", "nodes": "nodes.parquet"}
    damages = [lambda path, share=share: flip(path, share) for share in (0, 0.3, 0.97, 1)]
    for name in map(files.get, READERS[line].split()):
        for damage in (*damages, cut, os.unlink):
            damage(shutil.copytree("good", Path("bad")) / name)
            assert refused(cli(line), name)
            shutil.rmtree("bad")

    manifest = json.loads(Path("good/manifest.json").read_text())
    last = manifest["parts"].pop()
    manifest["edges"] -= last["edges"]
    (shutil.copytree("good", Path("bad")) / "manifest.json").write_text(json.dumps(manifest))
    assert refused(cli(line), "manifest.json")
    assert sorted(os.listdir()) == ["bad", "good", "rows.tfrecord"]


def test_no_batch_of_a_damaged_part_reaches_python(tmp_path, monkeypatch):
    graph = store(tmp_path, random_tasks(1, tasks=1))
    batches = graph.edges(batch_size=10)
    next(batches)
    os.utime(part := tmp_path / "edges/part-00000.parquet", (0, 0))
    with pytest.raises(GraphBuildError, match="changed while it was being read"):
        next(batches)
    flip(part)
    for read in (lambda: next(graph.edges()), graph.to_scipy):
        with pytest.raises(GraphBuildError, match=r"part-00000\.parquet.*checksum"):
            read()


def test_a_remote_part_is_checked_too(tmp_path):
    memory = pytest.importorskip("fsspec").filesystem("memory")
    graph = store(f"memory:/{tmp_path}", random_tasks(1))
    data = memory.cat_file(name := f"{tmp_path}/edges/part-00001.parquet")
    memory.pipe_file(name, data[:99] + bytes([data[99] ^ 1]) + data[100:])
    with pytest.raises(GraphBuildError, match=r"part-00001\.parquet.*checksum"):
        found(graph)


def after(monkeypatch, owner, name, action):
    """Calls `action` once, with the first call's arguments, when that call has returned."""
    plain = getattr(owner, name)

    def watched(*arguments, **options):
        monkeypatch.setattr(owner, name, plain)
        result = plain(*arguments, **options)
        action(*arguments)
        return result

    monkeypatch.setattr(owner, name, watched)


@pytest.mark.parametrize("damage", [os.unlink, cut, flip])
@pytest.mark.parametrize(
    ("output", "large"),
    [
        ("-o out", False),
        ("-o out", True),
        ("-o out.tsv", False),
        ("-o out --max-neighbors 5", False),
    ],
)
def test_a_part_that_is_harmed_after_its_task_stops_the_build_and_is_redone(
    cli, rows, monkeypatch, output, large, damage
):
    if large:
        cli.tuning = replace(SMALL_TASKS, read_back_bytes=0)
    edges = cli(f"{BUILD} {output.replace('out', 'good')}").json["edges"]

    def harm(*_):
        time.sleep(0.02)  # A tick of the clock that files are stamped by.
        damage(min(Path().rglob("*.parts/*.parquet")))

    after(monkeypatch, Runner, "run", harm)
    assert refused(cli(f"{BUILD} {output}"), "-0.parquet")
    assert not any(Path().glob("out/manifest.json")) and not Path("out.tsv").exists()
    again = cli(f"{BUILD} {output}").json
    assert again["edges"] == edges and 0 < again["tasks_resumed"] < again["tasks"]


def test_a_task_whose_record_vanishes_is_published_all_the_same(cli, rows, monkeypatch):
    edges = cli(f"{BUILD} -o good").json["edges"]
    after(
        monkeypatch, Runner, "run", lambda *_: [p.unlink() for p in Path().rglob("*.parts/*.json")]
    )
    assert cli(f"{BUILD} -o out").json["edges"] == edges


@pytest.mark.parametrize("output", ["out", "out.tsv"])
def test_staged_ids_that_are_harmed_are_not_published(cli, rows, monkeypatch, output):
    after(monkeypatch, Runner, "run", lambda *_: flip(next(Path().rglob("nodes.parquet"))))
    assert refused(cli(f"{BUILD} -o {output}"), "nodes.parquet")


def test_a_record_that_is_altered_is_not_believed(tmp_path):
    tasks = random_tasks(1)
    with pytest.raises(TypeError):
        store(tmp_path, {**tasks, "last": None})
    for record in tmp_path.rglob("*.parts/*.json"):
        record.write_text(record.read_text().replace('"t0"', '"t9"'))
    assert found(store(tmp_path, tasks, ran=(ran := []))) == expected(tasks)
    assert ran == ["t0"]


@pytest.mark.parametrize("damage", [os.unlink, flip])
@pytest.mark.parametrize(
    "renamed", ["part-00000.parquet", "ready", "edges", "nodes.parquet", "manifest.json"]
)
def test_a_part_that_is_harmed_between_a_stop_and_the_next_run_is_redone(
    tmp_path, monkeypatch, renamed, damage
):
    tasks, rename = random_tasks(1), os.rename

    def stopping(source, target):
        rename(source, target)
        if Path(target).name == renamed:
            raise OSError("the machine went down")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="went down"):
        patch.setattr(os, "rename", stopping)
        store(tmp_path, tasks)
    damage(next(tmp_path.rglob("part-00000.parquet")))
    store(tmp_path, tasks)
    assert found(open_graph(tmp_path)) == expected(tasks)
    assert sorted(os.listdir(tmp_path)) == ["edges", "manifest.json", "nodes.parquet"]


@pytest.mark.parametrize("damage", [os.unlink, cut])
@pytest.mark.parametrize(
    ("line", "owner", "step", "name"),
    [
        ("export good --format csr -o out", formats, "_write_arrays", "indptr.npy"),
        ("export good --format pyg -o out.pt", formats, "_write_arrays", "edge_weight.npy"),
        ("export good --format tsv -o out", edge_lists, "check_edge_count", "draft/out"),
        (
            "pack-nbrs rows.tfrecord --graph good --shards 2 -o out",
            packer._Packer,
            "write",
            "*-00000-of-*",
        ),
    ],
)
def test_an_export_publishes_only_what_it_wrote(
    cli, rows, monkeypatch, line, owner, step, name, damage
):
    cli(f"{BUILD} -o good")
    after(monkeypatch, owner, step, lambda *_: damage(next(Path().rglob(name))))
    assert refused(cli(line), "deleted or changed")
    assert sorted(os.listdir()) == ["good", "rows.tfrecord"]
