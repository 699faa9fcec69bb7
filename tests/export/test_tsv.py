import numpy as np
import pyarrow as pa
import pytest

from graphbuild import InputError
from graphbuild.config import Settings
from graphbuild.export.formats import export_graph
from graphbuild.export.ids import names_of
from graphbuild.native import _export
from graphbuild.tuning import Tuning
from tests.export.graphs import random_edges, stored
from tests.graph.stored import edges_of

IDS = {
    "text": [f"né {i}" + "😀" * (i % 3) for i in range(90)],
    "bytes": [b"x" * i for i in range(1, 91)],
    "integers": [-(2**63), 2**63 - 1, *range(-8, 80)],
}


@pytest.mark.parametrize("kind", IDS)
@pytest.mark.parametrize(("threads", "chunk"), [(1, Tuning.text_bytes), (3, 1000)])
def test_an_export_prints_each_edge_both_ways(tmp_path, kind, threads, chunk):
    edges = random_edges(0, 90, 700)
    graph = stored(tmp_path / "graph", edges, IDS[kind])
    export_graph(
        graph,
        tmp_path / "graph.tsv",
        "tsv",
        Settings(threads=threads, tuning=Tuning(text_bytes=chunk)),
    )
    names = [name.decode() if kind == "bytes" else name for name in IDS[kind]]
    wanted = [
        f"{names[a]}\t{names[b]}\t{weight:f}"
        for src, dst, weight in zip(*edges, strict=True)
        for a, b in ((src, dst), (dst, src))
    ]
    assert sorted((tmp_path / "graph.tsv").read_text("utf-8").splitlines()) == sorted(wanted)


def test_weights_are_printed_as_printf_prints_them_even_at_a_rounding_boundary():
    rng = np.random.default_rng(0)
    halves = (rng.integers(0, 10**6, 3000) + 0.5) / 1e6
    ties = np.arange(1, 128, 2) / 128  # Exact in binary, with a 5 as the seventh decimal.
    near = [np.nextafter(halves, 0), halves, np.nextafter(halves, 1)]
    weights = np.concatenate([*near, ties, rng.random(3000), [0, 1, 1e-9, 0.9999995]])
    weights = np.concatenate([weights, -weights])
    ends, lines = np.zeros(len(weights), np.int32), np.empty(len(weights) * 28, np.uint8)
    size = _export.format_edges(
        names_of([pa.array(["a"])]), ends, ends, weights, True, False, lines
    )
    assert lines[:size].tobytes().decode().split()[2::6] == [f"{w:f}" for w in weights]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (b"a\tb", "holds a tab"),
        (b"a\n", "holds a line break"),
        (b"\ra", "holds a line break"),
        (b"\xef\xbb\xbfa", "starts with a byte-order mark"),
        (b"\xff", "is not UTF-8"),
    ],
)
def test_an_id_that_a_tsv_cannot_hold_is_refused(tmp_path, name, cause):
    graph = stored(tmp_path / "graph", edges_of((0, 1, 0.9)), [b"fine", name])
    with pytest.raises(InputError, match=f"of node 1 {cause}"):
        export_graph(graph, tmp_path / "graph.tsv", "tsv", Settings())
    assert not list(tmp_path.glob("graph.tsv*"))


def test_the_utf8_check_agrees_with_python():
    rng = np.random.default_rng(0)
    edge_bytes = np.frombuffer(bytes.fromhex("41 80 8f 90 9f a0 bf c1 c2 e0 ed ef f0 f4 f5"), "u1")
    for _ in range(5000):
        name = rng.choice(edge_bytes, rng.integers(1, 5)).tobytes()
        valid = name.decode(errors="replace").encode() == name
        assert (not _export.find_tsv_obstacle(names_of([pa.array([name])]))[1]) == valid, name
