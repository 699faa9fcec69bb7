"""An update gives the graph of a fresh build, from the work that the changes need."""

import json
import logging
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import graphbuild
from graphbuild import GraphBuildError, InputError
from graphbuild.backends.cpu import CpuBackend
from graphbuild.config import Settings
from graphbuild.search.changes import longest_ascent
from graphbuild.tuning import Tuning
from tests import inputs, oracle
from tests.backends.cuda.emulator import emulated_backend
from tests.contract.test_metrics import METRICS, reaching, share_found

SMALL = Tuning(cells=5, group_rows=33, smallest_task=2e4, tasks=6, row_group_edges=97)


class Rows:
    """A set of rows with IDs, which changes at random from a pool of vectors."""

    def __init__(self, rng, pool, count):
        self.rng, self.pool, self.made = rng, pool, count
        self.ids, self.rows = np.arange(count), self.drawn(count)

    def drawn(self, count):
        return self.pool[self.rng.integers(len(self.pool), size=count)]

    def change(self, share, shuffle=0.0):
        rng, count = self.rng, len(self.ids)
        kept, added = rng.random(count) >= share * rng.random(), rng.binomial(count + 9, share)
        kept[0] = True
        ids, rows = self.ids[kept], self.rows[kept]
        edited = np.flatnonzero(rng.random(len(ids)) < share * rng.random())
        rows[edited] = self.drawn(len(edited))
        at = rng.integers(len(ids) + 1, size=added)
        ids = np.insert(ids, at, self.made + np.arange(added))
        rows, self.made = np.insert(rows, at, self.drawn(added), axis=0), self.made + added
        order = np.arange(len(ids))
        moved = np.flatnonzero(rng.random(len(ids)) < shuffle)
        order[moved] = rng.permutation(moved)
        self.ids, self.rows = ids[order], rows[order]

    @property
    def given(self):
        return [f"row-{number}" for number in self.ids], self.rows

    @property
    def by_id(self):
        return {number: row.tobytes() for number, row in zip(self.ids, self.rows, strict=True)}


def counted(before, after):
    both = [(old, new, key) for old, new in zip(before, after, strict=True) for key in old | new]
    return {
        "added": sum(key not in old for old, _, key in both),
        "removed": sum(key not in new for _, new, key in both),
        "changed": sum(
            key in old and key in new and old[key] != new[key] for old, new, key in both
        ),
        "kept": sum(old.get(key) == new.get(key) for old, new, key in both),
        "full_build": None,
    }


def tied_scores(metric, rows, middle):
    """A matrix product may round the scores of two copies differently, so each is scored once."""
    distinct, back = np.unique(rows, axis=0, return_inverse=True)
    once = oracle.scores_of(metric, np.vstack([distinct, distinct]))[
        : len(distinct), len(distinct) :
    ]
    scores = once[np.ix_(back.ravel(), back.ravel())]
    return np.where(oracle.scores_of(metric, rows, middle) > -np.inf, scores, -np.inf)


def check_updates(build_rows, seed, **settings):
    rng, metric = np.random.default_rng(seed), METRICS[seed % 3]
    shape = (inputs.ties, inputs.clusters, inputs.isotropic, inputs.ties)[seed % 4]
    pool = shape(rng, 400, int(rng.choice([3, 17]))).astype(rng.choice(["f4", "f8"]))
    pool[:2] = 0
    sets = [Rows(rng, pool, int(rng.integers(3, 150))) for _ in range(1 + (seed % 5 == 4))]
    k, share = (int(rng.choice([1, 5, 200])) if seed % 2 else None), rng.choice([0.5, 0.9])
    every = np.sort(oracle.scores_of(metric, pool), axis=None)
    every, old, before = every[every > -np.inf], None, None
    for step in range(4):
        least = float(every[int(len(every) * share)]) if not k or seed % 4 == 3 else None
        threshold = -least if least is not None and metric == "euclidean" else least
        against = sets[1].given if sets[1:] else None
        rule = {"metric": metric, "k": k, "against": against, "tuning": SMALL, **settings}
        new = build_rows(sets[0].given, threshold, previous=old, **rule)
        rows = np.vstack([some.rows for some in sets])
        middle = len(sets[0].ids) if sets[1:] else None
        scores = tied_scores(metric, rows, middle)
        due = scores > -np.inf if least is None else reaching(metric, rows, scores, least)
        if k:
            true, found = oracle.lists(np.where(due, scores, -np.inf)[:middle], k), new.to_knn()[0]
            assert np.array_equal(np.where(found < 0, -1, found + (middle or 0)), true), step
            share_found(new, metric, rows, scores, due)
        else:
            assert share_found(new, metric, rows, scores, due) == 1, step
        if old:
            fresh = build_rows(sets[0].given, threshold, **rule)
            assert new.nodes() == fresh.nodes() and new.recall_low == 1
            assert all(map(np.array_equal, oracle.stored(new)[:2], oracle.stored(fresh)[:2]))
            assert new.manifest["update"] == counted(before, [some.by_id for some in sets])
        old, before = new, [some.by_id for some in sets]
        for some in sets:
            some.change(rng.choice([0, 0.05, 0.3]), rng.choice([0, 0, 0.05, 1]))
        share += (1 - share) * rng.choice([0, 0, 0.5])
        k = k and max(1, k + int(rng.choice([0, 0, -2, 3])))


@pytest.mark.parametrize("seed", range(20))
def test_each_update_in_a_run_equals_a_fresh_build_and_float64(build_rows, seed):
    check_updates(build_rows, seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 3, 4])
def test_a_gpu_updates_alike(build_rows, seed):
    check_updates(build_rows, seed, backend=emulated_backend())


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_dask_workers_update_alike(build_rows, seed):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        check_updates(build_rows, seed, scheduler=cluster.scheduler_address, device="cpu")


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((150, 16))[rng.integers(150, size=9000)]
    return Rows(rng, (centres + 0.4 * rng.standard_normal(centres.shape)).astype("f4"), 2000)


@pytest.fixture
def notices(caplog):
    logger = logging.getLogger("graphbuild")
    logger.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, "graphbuild"):
        yield caplog
    logger.removeHandler(caplog.handler)


@pytest.mark.parametrize("rule", [{"threshold": 0.85}, {"threshold": None, "k": 5}])
def test_an_update_scores_only_about_the_pairs_of_the_rows_that_changed(build_rows, rows, rule):
    old = build_rows(rows.given, **rule)
    rows.change(0.01)
    new = build_rows(rows.given, previous=old.path, **rule)
    assert 0 < new.manifest["candidates"] < old.manifest["candidates"] / 4
    config = Settings(similarity_threshold=rule["threshold"], k=rule.get("k"), previous=old)
    forecast = graphbuild.plan(rows.given, config)
    assert forecast.reason == new.manifest["reason"] and "added" in forecast.reason
    assert forecast.edges == pytest.approx(new.num_edges, rel=0.02)


def true_recall(graph, rows, k):
    scores = oracle.cosines(rows.rows)
    if not k:
        return oracle.check_subset(graph, scores, oracle.reaching(scores, 0.85))
    return (
        (oracle.lists(scores, k)[:, :, None] == graph.to_knn()[0][:, None]).sum() / len(scores) / k
    )


@pytest.mark.parametrize("k", [None, 5])
def test_the_recall_stays_at_its_target_through_many_updates(build_rows, rows, k):
    rule = {"k": k, "recall": 0.9, "method": "cells", "tuning": Tuning(cells=60)}
    graph = None
    for _ in range(5):
        graph = build_rows(rows.given, None if k else 0.85, previous=graph, **rule)
        recall = true_recall(graph, rows, k)
        assert graph.recall_low >= 0.9 and 0.9 <= recall < 1 and graph.method == "cells"
        assert graph.recall == pytest.approx(recall, abs=0.02)
        rows.change(0.05)
    assert graph.manifest["update"]["full_build"] is None


def test_an_update_whose_recall_falls_short_is_built_again(build_rows, rows):
    rule = {"recall": 0.8, "method": "cells", "tuning": Tuning(cells=60)}
    old = build_rows(rows.given, 0.85, **rule)
    due = np.triu(oracle.reaching(oracle.cosines(rows.rows), 0.85))
    due[oracle.stored(old)[:2]] = False
    kept = np.unique(np.argwhere(due)[:40])  # Many of the pairs that are left were missed.
    rows.ids, rows.rows = rows.ids[kept], rows.rows[kept]
    new = build_rows(rows.given, 0.85, previous=old, **rule)
    assert "fell short" in new.manifest["update"]["full_build"]
    assert true_recall(new, rows, None) >= 0.8


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ({"threshold": 0.9}, {}, "looser threshold"),
        ({"metric": "dot"}, {}, "its metric is dot"),
        ({"center": True}, {"center": True}, "--center"),
        ({"k": 3, "mutual": True}, {"k": 3, "mutual": True}, "--mutual"),
        ({"max_neighbors": 3}, {}, "--max-neighbors"),
        ({"k": 3}, {}, "has --k"),
        ({}, {"against": np.eye(3, 16)}, "second set"),
        ({"lsh_splits": 4}, {}, "it is approximate"),
        ({"lsh_splits": 12}, {"recall": 0.99}, "under the target"),
        ({}, {"lsh_splits": 4}, "set by hand"),
    ],
)
def test_what_cannot_be_carried_over_is_built_in_full_with_a_notice(
    build_rows, rows, notices, before, after, cause
):
    given, after = rows.rows[:400], {"threshold": 0.85, **after}
    old = build_rows(given, **{"threshold": 0.85, **before})
    new, fresh = (build_rows(given, previous=previous, **after) for previous in (old, None))
    assert cause in new.manifest["update"]["full_build"] and cause in notices.text
    assert all(map(np.array_equal, oracle.stored(new), oracle.stored(fresh)))


def test_rows_without_ids_are_matched_by_number_whatever_their_type(build_rows, rows, notices):
    old, later = build_rows(rows.rows[:300], 0.85), rows.rows[:320].astype(np.float64)
    later[7, 0] += 1e-12
    new = build_rows(later, 0.85, previous=old, progress=True)
    assert list(new.manifest["update"].values()) == [20, 0, 1, 299, None]
    assert "IDs are the row numbers" in notices.text


def test_a_graph_from_an_older_release_gives_a_full_build(build_rows, rows):
    stored = sorted(Path(__file__).parents[1].glob("graph/format*/manifest.json"))
    stored = [manifest for manifest in stored if "fingerprints_file" not in manifest.read_text()]
    made = [build_rows(rows.rows[:50], 0.85, previous=manifest.parent) for manifest in stored]
    assert made and all("no fingerprints" in g.manifest["update"]["full_build"] for g in made)


@pytest.mark.parametrize("fault", ["missing", "another's", "not in the manifest"])
def test_fingerprints_count_only_with_their_checksum(build_rows, rows, tmp_path, fault):
    old, other = (build_rows(some, 0.85) for some in np.split(rows.rows[:600], 2))
    shutil.copy(other.path / "fingerprints.bin", old.path)
    if fault == "missing":
        (old.path / "fingerprints.bin").unlink()
        assert old.save(tmp_path / "copy").num_edges == old.num_edges
    elif fault == "not in the manifest":
        del old.manifest["fingerprints_file"]
    new = build_rows(rows.rows[300:600], 0.85, previous=old)
    assert "fingerprints" in new.manifest["update"]["full_build"]
    assert all(map(np.array_equal, oracle.stored(new), oracle.stored(other)))


@pytest.mark.parametrize("k", [None, 3])
@pytest.mark.parametrize("name", ["nodes.parquet", "edges/part-00000.parquet"])
def test_a_damaged_earlier_graph_gives_an_error_and_no_graph(build_rows, rows, tmp_path, name, k):
    old = build_rows(rows.rows[:300], 0.85, k=k)
    data = bytearray((old.path / name).read_bytes())
    data[len(data) // 2] ^= 1
    (old.path / name).write_bytes(data)
    with pytest.raises(GraphBuildError, match=f"{name} cannot be read"):
        build_rows(rows.rows[:310], 0.85, k=k, previous=old.path)
    assert not (tmp_path / "graph-1" / "manifest.json").exists()


class Stopping(CpuBackend):
    """Stops at the first join after a task of the update has finished."""

    def __init__(self, output):
        super().__init__()
        self.output = output

    def join(self, space, tiles, tally):
        if list(self.output.glob("_work/*/*.parts/*.json")):
            raise KeyboardInterrupt
        return super().join(space, tiles, tally)


@pytest.mark.parametrize("k", [None, 3])
def test_a_stopped_update_in_place_leaves_the_old_graph_and_resumes(build_rows, rows, k):
    old = build_rows(rows.given, 0.85, k=k, tuning=SMALL)
    before = {path: path.read_bytes() for path in old.path.rglob("*") if path.is_file()}
    rows.change(0.02)
    config = Settings(similarity_threshold=0.85, k=k, previous=old.path, tuning=SMALL, threads=1)
    with pytest.raises(InputError, match="--overwrite"):
        graphbuild.build_graph_from_config(rows.given, old.path, config)
    config.overwrite = True
    with pytest.raises(KeyboardInterrupt):
        stopping = replace(config, backend=Stopping(old.path))
        graphbuild.build_graph_from_config(rows.given, old.path, stopping)
    assert all(path.read_bytes() == data for path, data in before.items())
    new = graphbuild.build_graph_from_config(rows.given, old.path, config)
    assert 0 < new.manifest["tasks_resumed"] < new.manifest["tasks"]
    fresh = build_rows(rows.given, 0.85, k=k)
    assert all(map(np.array_equal, oracle.stored(new)[:2], oracle.stored(fresh)[:2]))
    assert json.loads((old.path / "manifest.json").read_text())["update"]["added"] > 0


def test_the_longest_ascent_is_as_long_as_any():
    for seed in range(40):
        values = np.random.default_rng(seed).permutation(seed % 9)
        kept = values[longest_ascent(values)]
        longer = combinations(values, len(kept) + 1)
        assert (np.diff(kept) > 0).all() and not any((np.diff(some) > 0).all() for some in longer)
