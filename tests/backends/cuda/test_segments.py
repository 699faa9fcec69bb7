"""A kept index stays on the GPU between searches."""

import gc
import pickle

import numpy as np
import pyarrow as pa
import pytest

import graphbuild
from graphbuild.backends import open_backend
from graphbuild.backends.protocol import KeptSegment
from tests.backends.cuda.cases import clustered, units
from tests.backends.cuda.emulator import EmulatedCuda, emulated_gpu
from tests.oracle import stored

ROWS = clustered(1560, 200, topics=150)


@pytest.fixture
def card(machine):
    card = EmulatedCuda()
    machine.open = lambda index: emulated_gpu(card, index)
    open_backend("cuda")
    gc.collect()
    gc.disable()  # A replaced segment's memory must come back without the collector's help.
    yield card
    gc.enable()


def frame(start, stop):
    ids = np.arange(start, stop)
    return pa.table({"id": ids, "embedding": list(ROWS[ids]), "tenant": ids % 3})


def search(card, corpus, queries, live, within=None, **goal):
    """Checks a search against float64, and returns the bytes that it copied."""
    before, settings = card.copied, {"device": "cuda", "progress": False, "threads": 1}
    graph = graphbuild.build(frame(*queries), against=corpus, **settings, **goal)
    scores = units(ROWS[slice(*queries)]) @ units(ROWS[live]).T
    if within:
        scores[np.arange(*queries)[:, None] % 3 != live % 3] = -np.inf
    bars = goal.get("threshold") or np.sort(scores)[:, [-goal["k"]]]
    true, (src, dst, weights) = np.nonzero(scores >= bars), stored(graph)
    order = np.lexsort((dst, src))
    assert np.array_equal([src[order], dst[order] - len(scores)], true)
    assert np.allclose(weights[order], scores[true], atol=1e-6) and len(src)
    return card.copied - before


@pytest.mark.parametrize("goal", [{"k": 3}, {"threshold": 0.8}], ids=str)
@pytest.mark.parametrize("within", [None, "tenant"])
def test_only_the_first_search_and_new_rows_upload_anything(card, tmp_path, goal, within):
    settings = {"device": "cpu", "progress": False, "within": within}
    corpus = graphbuild.build_index(frame(0, 1400), output=tmp_path / "corpus", **settings)
    live, goal = np.arange(1400), goal | {"within": within}
    assert search(card, corpus, (1500, 1510), live, **goal) > ROWS[live].nbytes
    assert search(card, corpus, (1510, 1527), live, **goal) < ROWS[live].nbytes / 6
    corpus.add(frame(1400, 1500))
    assert search(card, corpus, (1500, 1512), np.arange(1500), **goal) < ROWS[live].nbytes / 3
    corpus.remove(list(range(0, 1500, 7)))
    search(card, corpus, (1500, 1560), np.flatnonzero(np.arange(1500) % 7), **goal)
    assert ROWS[:1200].nbytes < card.used < 2 * ROWS.nbytes
    del corpus
    gc.collect()
    assert card.used == 0


def test_an_index_that_does_not_fit_is_searched_all_the_same(card):
    corpus = graphbuild.build_index(frame(0, 1400), device="cpu", progress=False)
    card.free_bytes = 1 << 20
    search(card, corpus, (1500, 1510), np.arange(1400), k=3)


def test_a_dask_worker_is_not_sent_the_segment():
    assert pickle.loads(pickle.dumps(KeptSegment(lambda: 0, None, 0, 0, 0))) is None
