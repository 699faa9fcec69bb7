import gzip
import secrets

import fsspec
import numpy as np
import pytest

from graphbuild import InputError
from graphbuild.config import Settings
from graphbuild.export import packer
from graphbuild.export.packer import pack_neighbors
from tests.export import records
from tests.export.graphs import random_edges, stored
from tests.sources.make_cases import floats, frame, ints

NAMES = [f"{'aZé😀'[i % 4]}{i}" for i in range(40)]
SEEDS = {name: records.features(name, i) for i, name in enumerate(NAMES[:15])}
# Two IDs are also seeds, which win. The last five have no Example.
OTHERS = {name: records.features(name, 100 + i) for i, name in enumerate(NAMES[13:35])}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    records.write(folder / "seeds", SEEDS.values())
    return folder / "seeds", records.write(folder / "others", OTHERS.values())


def random_lines(seed, count=900):
    """With repeats, self-loops and tied weights."""
    rng = np.random.default_rng(seed)
    ends, weights = rng.choice(NAMES, (2, count)).tolist(), rng.integers(-2, 9, count) / 8
    return list(zip(*ends, weights.tolist(), strict=True))


def tsv(folder, lines):
    (folder / "graph.tsv").write_text("".join(f"{a}\t{b}\t{w}\n" for a, b, w in lines), "utf-8")
    return folder / "graph.tsv"


@pytest.mark.parametrize("limit", [None, 0, 1, 3, 10**12])
@pytest.mark.parametrize("both_ways", [False, True])
@pytest.mark.parametrize(("seed", "count"), [(0, 20), (1, 900), (2, 5000)])
def test_packing_follows_nsls_rules(tmp_path, files, limit, both_ways, seed, count):
    lines, out = random_lines(seed, count), tmp_path / "out"
    done = pack_neighbors(
        *files,
        tsv(tmp_path, lines),
        out,
        Settings(),
        max_neighbors=limit,
        add_undirected_edges=both_ways,
    )
    wanted = records.packed(SEEDS, OTHERS, lines, limit, both_ways)
    assert records.read(out) == wanted
    assert done["neighbors"] == sum(name.endswith("_weight") for e in wanted for name in e)


@pytest.mark.parametrize("limit", [None, 2])
def test_a_graphs_folder_packs_in_both_directions(tmp_path, files, limit, caplog):
    edges = random_edges(0, 40, 300)
    graph = stored(tmp_path / "graph", edges, NAMES)
    pack_neighbors(*files, graph.path, tmp_path / "out", Settings(), max_neighbors=limit)
    lines = [(NAMES[a], NAMES[b], float(w)) for a, b, w in zip(*edges, strict=True)]
    assert records.read(tmp_path / "out") == records.packed(SEEDS, OTHERS, lines, limit, True)
    missing = np.count_nonzero((edges.src < 15) & (edges.dst >= 35))
    assert f"{missing} edges lead to an ID that has no Example" in caplog.text


def test_integer_ids_match_by_their_digits(tmp_path):
    seeds = {str(i): {"id": ints([i])} for i in (9, 10, -3)}
    records.write(tmp_path / "seeds", seeds.values())
    lines = [("-3", "9", 1), ("-3", "10", 1)]
    pack_neighbors(tmp_path / "seeds", "", tsv(tmp_path, lines), tmp_path / "out", Settings())
    assert records.read(tmp_path / "out") == records.packed(seeds, {}, lines)


@pytest.mark.parametrize("shards", [4, 20])
def test_shards_and_lots_change_no_example(tmp_path, files, monkeypatch, shards):
    lines = random_lines(3)
    monkeypatch.setattr(packer._Packer, "_lots", lambda _: iter([1, 6, 7, 15]))
    done = pack_neighbors(*files, tsv(tmp_path, lines), tmp_path / "out", Settings(), shards=shards)
    paths = sorted((tmp_path / "out").iterdir())
    assert done["paths"] == list(map(str, paths)) and len(paths) == shards
    found = [each for path in paths for each in records.read(path)]
    assert found == records.packed(SEEDS, OTHERS, lines)


def test_shortlists_that_pass_the_budget_are_made_in_lots(tmp_path, files, monkeypatch):
    lines, passes = random_lines(4), []
    shortlists = packer._Packer._shortlists
    monkeypatch.setattr(packer._export, "LINK_BYTES", 1_000_000)
    monkeypatch.setattr(
        packer._Packer, "_shortlists", lambda *args: passes.append(args) or shortlists(*args)
    )
    pack_neighbors(*files, tsv(tmp_path, lines), tmp_path / "out", Settings(memory=400_000_000))
    assert len(passes) > 2
    assert records.read(tmp_path / "out") == records.packed(SEEDS, OTHERS, lines)


def test_globs_gzip_and_repeated_ids_are_read(tmp_path, caplog):
    first, newer = list(SEEDS.values()), records.features(NAMES[0], 77)
    records.write(tmp_path / "seeds-0", first[:9])
    path = records.write(tmp_path / "seeds-1", [*first[9:], newer])
    path.write_bytes(gzip.compress(path.read_bytes()))
    lines = random_lines(5)
    given = str(tmp_path / "seeds-*"), "", tsv(tmp_path, lines), tmp_path / "out"
    with pytest.raises(InputError, match=r"seeds-1: .* --on-duplicate-id last"):
        pack_neighbors(*given, Settings())
    pack_neighbors(*given, Settings(on_duplicate_id="last"))
    assert records.read(tmp_path / "out") == records.packed(SEEDS | {NAMES[0]: newer}, {}, lines)
    assert "1 Examples repeat an earlier ID" in caplog.text


def test_a_feature_that_would_replace_the_edges_weight_is_refused(tmp_path):
    seeds = {name: records.features(name) | {"weight": floats([70])} for name in "ab"}
    records.write(tmp_path / "seeds", seeds.values())
    graph = tsv(tmp_path, [("a", "b", 0.5)])
    with pytest.raises(InputError, match='a feature called "weight"'):
        pack_neighbors(tmp_path / "seeds", "", graph, tmp_path / "out", Settings())
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", ["tsv", "folder"])
def test_everything_may_lie_in_an_object_store(tmp_path, files, kind):
    store, bucket = fsspec.filesystem("memory"), f"memory://{secrets.token_hex(4)}"
    edges = random_edges(0, 15, 40)
    lines = [(NAMES[a], NAMES[b], float(w)) for a, b, w in zip(*edges, strict=True)]
    store.pipe(f"{bucket}/seeds", files[0].read_bytes())
    if kind == "tsv":
        store.pipe(f"{bucket}/graph", tsv(tmp_path, lines).read_bytes())
    else:
        stored(f"{bucket}/graph", edges, NAMES)
    urls = (f"{bucket}/seeds", "", f"{bucket}/graph", f"{bucket}/out")
    pack_neighbors(*urls, Settings(), add_undirected_edges=True)
    (tmp_path / "out").write_bytes(store.cat(f"{bucket}/out"))
    store.rm(bucket, recursive=True)
    assert records.read(tmp_path / "out") == records.packed(SEEDS, {}, lines, both_ways=True)


def test_a_graph_whose_ids_match_no_example_is_an_error(tmp_path, files):
    for graph in (tsv(tmp_path, [(0, 1, 1)]), stored(tmp_path / "g", random_edges(0, 9, 9), 9)):
        with pytest.raises(InputError, match=r"no ID in the graph.* such as '0'.* such as 'a0'"):
            pack_neighbors(*files, graph, tmp_path / "out", Settings())
        assert not list(tmp_path.glob("out*"))


def test_an_empty_graph_keeps_every_seed_and_warns(tmp_path, files, caplog):
    pack_neighbors(*files, tsv(tmp_path, []), tmp_path / "out", Settings())
    assert records.read(tmp_path / "out") == records.packed(SEEDS, {}, [])
    assert "No labelled Example has a neighbour" in caplog.text


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-3], "record 14: the file ends inside"),
        (lambda data: data[:20] + b"?" + data[21:], "record 0: its checksum is wrong"),
        (lambda data: b"id,label\n1,cat\n2,dog\n", "record 0: not a TFRecord file"),
        (lambda data: data + frame([b"\xff\xff"]), "record 15: not a tf.train.Example"),
        (lambda data: gzip.compress(data)[:-12], r"record \d+: the compressed data is truncated"),
        (lambda data: b"", "no labelled Example"),
    ],
)
def test_bad_examples_are_named_and_leave_no_output(tmp_path, files, spoil, message):
    (tmp_path / "seeds").write_bytes(spoil(files[0].read_bytes()))
    with pytest.raises(InputError, match=f"seeds.*{message}"):
        pack_neighbors(
            tmp_path / "seeds", "", tsv(tmp_path, random_lines(0)), tmp_path / "out", Settings()
        )
    assert not list(tmp_path.glob("out*"))


def test_mistaken_arguments_are_explained(tmp_path, files):
    graph, out = tsv(tmp_path, random_lines(0, 60)), tmp_path / "out"
    pack_neighbors(*files, graph, tmp_path / "packed", Settings())
    for arguments, options, message in [
        (
            (*files, graph, out),
            {"id_feature_name": "key"},
            'no feature "key"; it has "id", "words"',
        ),
        ((tmp_path / "packed", "", graph, out), {}, "already packed"),
        ((*files, tmp_path / "absent", out), {}, "no TSV file or graph here"),
        ((*files, files[1], out), {}, "not a text file"),
        ((np.ones((2, 2)), "", graph, out), {}, "Only files"),
        ((*files, graph, graph), {"overwrite": True}, "is or holds an input"),
        ((*files, graph, files[0]), {"overwrite": True}, "is or holds an input"),
        ((*files, graph, out), {"max_neighbors": -1}, "max_nbrs is -1"),
        ((*files, graph, out), {"max_neighbors": 2.5}, "max_nbrs is 2.5"),
        ((*files, graph, out), {"shards": 0}, "shards is 0"),
    ]:
        own = {name: options.pop(name) for name in {"overwrite", "id_feature_name"} & {*options}}
        with pytest.raises(InputError, match=message):
            pack_neighbors(*arguments, Settings(**own), **options)
    assert not list(tmp_path.glob("out*"))
