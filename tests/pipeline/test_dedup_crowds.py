"""`dedup` among crowds of near-copies, against a plain loop over float64 scores."""

import json
import re
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphbuild
from graphbuild.backends import open_backend
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.protocol import SCORED
from graphbuild.config import Settings
from graphbuild.pipeline.dedup import dedup_to
from graphbuild.pipeline.inputs import with_indexes
from graphbuild.tuning import Tuning
from tests import oracle
from tests.backends.cuda.emulator import emulated_backend
from tests.contract.test_labels import allowed
from tests.pipeline.test_dedup import METRICS, check, plain_loop, threshold_of

SMALL = Tuning(
    dedup_crowding=2, dedup_block=5, dedup_copies=3, group_rows=16, cells=3, smallest_task=1e5
)
SEEDS = [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 40))]


def mixture(rng, metric, dim=6):
    """Lone rows, crowds of any radius, a chain, copies and zeros; and the score of some pair."""
    centres = rng.normal(size=(5, dim))
    crowds = [
        centre + rng.choice([1e-4, 0.05, 0.2]) * rng.normal(size=(rng.integers(5, 90), dim))
        for centre in centres
    ]
    steps = rng.choice([0.02, 0.2], (12, 1)).repeat(10, axis=0) * rng.normal(size=(120, dim))
    parts = [*crowds, centres[0] + steps.cumsum(axis=0), rng.normal(size=(100, dim))]
    rows = np.vstack([parts[at] for at in rng.permutation(len(parts))]).astype(np.float32)
    for _ in range(6):
        rows[rng.integers(len(rows), size=6)] = rows[rng.integers(len(rows))]
    rows[rng.integers(len(rows), size=2)] = 0
    scores = oracle.scores_of(metric, rows)
    return rows, np.quantile(scores[scores > -np.inf], rng.uniform(0.86, 0.95), method="lower")


def run(folder, data, threshold, prefer=None, add=False, **settings):
    settings = {"threads": 2, "overwrite": True, "tuning": SMALL, **settings}
    data, config = with_indexes(data, Settings(similarity_threshold=threshold, **settings))
    dedup_to(folder / "keep.parquet", data, config, prefer, add=add)
    return pq.read_table(folder / "keep.parquet")


def crowded(caplog):
    found = re.search(r"for ([\d,]+) rows?: in crowds", caplog.text)
    return int(found[1].replace(",", "")) if found else 0


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", SEEDS)
def test_crowds_among_other_rows_give_a_plain_loops_result(tmp_path, caplog, seed, metric):
    rng = np.random.default_rng([seed, METRICS.index(metric)])
    rows, least = mixture(rng, metric)
    prefer = [None, rng.integers(4, size=len(rows)), rng.normal(size=len(rows))][seed % 3]
    tuning = replace(SMALL, dedup_edges=[8, 1000][seed % 2], map_tables=seed % 4 < 2)
    table = run(tmp_path, rows, threshold_of(least, metric), prefer, metric=metric, tuning=tuning)
    scores = oracle.scores_of(metric, rows)
    check(table, metric, rows, scores, plain_loop(scores, least, prefer))
    assert 0 < crowded(caplog) < len(rows)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("rules", ["within", "across", "within across", "sparse"])
def test_crowds_keep_to_labels_and_may_be_sparse(tmp_path, caplog, rules, metric):
    rng = np.random.default_rng([len(rules), METRICS.index(metric)])
    (rows, least), names = mixture(rng, metric), rules.removesuffix("sparse").split()
    labels = {name: rng.choice(3, len(rows), p=[0.6, 0.35, 0.05]) for name in names}
    data = rows if labels else pytest.importorskip("scipy.sparse").csr_array(rows)
    prefer, scores = rng.normal(size=len(rows)), allowed(oracle.scores_of(metric, rows), **labels)
    table = run(tmp_path, data, threshold_of(least, metric), prefer, metric=metric, **labels)
    check(table, metric, rows, scores, plain_loop(scores, least, prefer))
    assert crowded(caplog)


@pytest.mark.parametrize("where", ["emulated GPU", "Dask"])
def test_crowds_are_decided_the_same_on_any_device(tmp_path, caplog, where):
    rows, least = mixture(np.random.default_rng(0), "cosine")
    with ExitStack() as stack:
        if where == "Dask":
            client = pytest.importorskip("distributed").Client
            how = {"processes": False, "threads_per_worker": 1, "dashboard_address": None}
            how = {"scheduler": stack.enter_context(client(n_workers=2, **how))}
        else:
            how = {"backend": emulated_backend()}
        table = run(tmp_path, rows, float(least), **how)
    check(table, "cosine", rows, scores := oracle.cosines(rows), plain_loop(scores, least))
    assert 0 < crowded(caplog) < len(rows)


@pytest.mark.parametrize("metric", METRICS)
def test_crowds_that_are_added_in_batches_give_what_one_call_would(tmp_path, caplog, metric):
    rows, least = mixture(np.random.default_rng(METRICS.index(metric)), metric)
    index, found = graphbuild.build_index(metric=metric), []
    for ids in np.array_split(np.arange(len(rows)), 2):
        table = run(
            tmp_path, (ids, rows[ids]), threshold_of(least, metric), add=True, against=index
        )
        found += table["duplicate_of"].to_pylist()
    assert found == plain_loop(oracle.scores_of(metric, rows), least)
    assert len(index) == found.count(None) and crowded(caplog)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kept_index", [False, True])
def test_under_a_recall_target_a_crowd_gets_its_best_matches(tmp_path, caplog, metric, kept_index):
    rng = np.random.default_rng(METRICS.index(metric))
    rows, least = mixture(rng, metric)
    rows = rng.permutation(rows)
    scores = oracle.scores_of(metric, rows, 200)
    due = [
        at if oracle.reaching(scores[row, 200 + at], least) else None
        for row, at in enumerate(scores[:200, 200:].argmax(axis=1))
    ]
    second = graphbuild.build_index(rows[200:], metric=metric) if kept_index else rows[200:]
    np.save(first := tmp_path / "first.npy", rows[:200])
    table = run(
        tmp_path, first, threshold_of(least, metric), metric=metric, against=second, recall=0.9999
    )
    check(table, metric, rows, scores, due, first=200)
    assert 0 < crowded(caplog) < 200


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("rule", [None, "within", "across"])
def test_near_copies_on_both_sides_get_their_best_matches(tmp_path, caplog, metric, rule):
    rng = np.random.default_rng([METRICS.index(metric), len(rule or "")])
    rows, least = mixture(rng, metric)
    noise = rng.choice([0, 1e-5, 1e-3, 0.03], (500, 1)) * rng.normal(size=(500, rows.shape[1]))
    rows = rng.permutation(np.vstack([rows, rng.normal(size=rows.shape[1]) + noise]))
    labels = {rule: rng.choice(2, len(rows), p=[0.8, 0.2])} if rule else {}
    scores = allowed(oracle.scores_of(metric, rows, 400), **labels)
    due = [
        at if oracle.reaching(scores[row, 400 + at], least) else None
        for row, at in enumerate(scores[:400, 400:].argmax(axis=1))
    ]
    first, second = (
        pa.table({"embedding": list(rows[own]), **{name: labels[name][own] for name in labels}})
        for own in (slice(400), slice(400, None))
    )
    how = {"metric": metric, "against": second, **{name: name for name in labels}}
    tuning = replace(SMALL, dedup_block=2, dedup_crowding=0.2)
    table = run(tmp_path, first, threshold_of(least, metric), tuning=tuning, **how)
    check(table, metric, rows, scores, due, first=400)
    assert crowded(caplog) or metric == "dot"


@pytest.fixture
def scored(monkeypatch):
    """The pairs that each of the CPU's joins has scored."""
    counts, backend = [], open_backend("cpu")

    def join(space, tiles, tally):
        yield from CpuBackend.join(backend, space, tiles, own := {})
        counts.append(own[SCORED])
        tally.update({key: tally.get(key, 0) + value for key, value in own.items()})

    monkeypatch.setattr(backend, "join", join)
    return counts


@pytest.mark.parametrize("shape", ["one crowd", "late crowds", "chain"])
def test_a_row_of_a_crowd_scores_few_pairs_however_large_the_crowd(scored, shape):
    rng, count = np.random.default_rng(0), 40_000
    rows = rng.normal(size=(count, 32))
    if shape == "chain":  # Each row reaches some thousands.
        rows = rows[0] + 0.01 * rows.cumsum(axis=0)
    else:
        sizes = [count] if shape == "one crowd" else [*[1] * 4000, 1000, 5000, 30_000]
        rows = rows[: len(sizes)].repeat(sizes, axis=0) + 0.01 * rng.normal(size=rows.shape)
    table = graphbuild.dedup(rows, threshold=0.9, device="cpu")
    assert count / 2 < sum(scored) < 50 * count
    kept = table["keep"].to_numpy()
    assert not oracle.reaching(oracle.cosines(rows[kept]), 0.9).any()
    assert kept[table["duplicate_of"].drop_null().to_numpy()].all()


def test_a_row_scores_few_of_the_near_copies_in_a_second_set(scored):
    rng, count = np.random.default_rng(0), 5000
    centre = rng.normal(size=32)
    first, second = (
        np.vstack([rng.normal(size=(count, 32)), centre + 0.01 * rng.normal(size=(count, 32))])
        for _ in range(2)
    )
    table = graphbuild.dedup(first, against=second, threshold=0.9, device="cpu")
    assert count < sum(scored) < 100 * count
    best = count + oracle.scores_from("cosine", first, np.arange(-50, 0), second[count:]).argmax(1)
    assert table["duplicate_of"].to_pylist()[-50:] == best.tolist()


def test_a_crowd_is_searched_exactly_under_a_recall_target_and_still_shows_its_cone():
    rows = np.random.default_rng(0).normal(1, 0.01, (5000, 16))
    table = graphbuild.dedup(rows, threshold=0.9, recall=0.9)
    summary = json.loads(table.schema.metadata[b"graphbuild.dedup"])
    assert (summary["kept"], summary["recall"], summary["pairs_left"]) == (1, 1, 0)
    assert [note["kind"] for note in summary["diagnostics"]] == ["narrow_cone"]
