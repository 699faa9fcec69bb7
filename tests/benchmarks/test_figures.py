"""The command that measures the published figures."""

import json

import pytest

from benchmarks.figures import kept_index, page
from benchmarks.figures.command import main, measure_missing
from benchmarks.figures.measurements import measurements
from benchmarks.measure.index import index_jobs
from benchmarks.measure.job import Bench
from benchmarks.measure.machine import machine
from benchmarks.measure.matching import matching_jobs
from tests.benchmarks.toy import SETS, TEXTS

README = "Before.\n<!-- figures -->\nOld.\n<!-- /figures -->\nAfter.\n"
STAGES = ("read", "fingerprint", "plan", "center", "cells", "join", "audit", "write")
RUN = {
    "seconds": 12.0,
    "other_seconds": 20.0,
    "making": {"seconds": 1.0, "other_seconds": 2.0},
    "memory": 10**9,
    "machine": machine(1),
    "edges": 5_000_000,
    "rows": 800_000,
    "dim": 200,
    "threshold": 0.9,
    "true_recall": 0.99,
    "pairs_left": 0,
    "peak_bytes": 10**9,
    "disk_bytes": 10**9,
    "peer": "Peer",
    "stage_seconds": dict.fromkeys(STAGES, 1.0),
    "forecast": {"edges": 5_000_000, "seconds": 10.0},
}


@pytest.fixture
def results(tmp_path):
    """A made-up result for every measurement."""
    names = measurements(SETS, Bench(tmp_path, 1), 0, "python", {})
    return {"machine": machine(1), "runs": dict.fromkeys(names, RUN)}


def run_command(checkout, results, *words):
    """Runs the command over earlier results, and returns its new ones."""
    (checkout / "docs").mkdir()
    for name in ("README.md", "docs/kept-index.md", "docs/matching.md"):
        (checkout / name).write_text(README)
    (saved := checkout / "docs/performance.json").write_text(json.dumps(results))
    options = f"--checkout {checkout} --threads 1 --runs 1 --peer-seconds 0"
    assert main([str(checkout / "data"), *options.split(), *words], SETS) == 0
    return json.loads(saved.read_text())["runs"]


def test_the_command_measures_what_is_missing_and_rewrites_both_pages(tmp_path, results):
    del results["runs"]["growth/small/recall"]
    runs = run_command(tmp_path, results)
    assert [name for name in runs if runs[name] != RUN] == ["growth/small/recall"]
    assert "| 540 | 12GB |" in (tmp_path / "docs/performance.md").read_text()
    readme = (tmp_path / "README.md").read_text()
    assert readme == README.replace("Old.\n", page.headline(results))
    assert "| 1 query | 12 | Faiss flat | 20 | 1.67 (3) |" in (
        (tmp_path / "docs/kept-index.md").read_text()
    )


def test_only_measures_one_section_again_with_its_peers(tmp_path, results):
    pytest.importorskip("faiss")
    runs = run_command(tmp_path, results, "--only", "reference")
    assert [name for name in runs if runs[name] != RUN] == [
        page.REFERENCE,
        f"{page.REFERENCE}/peer",
    ]


def test_another_machines_results_are_not_mixed_in(tmp_path, results):
    with pytest.raises(SystemExit, match="--fresh"):
        run_command(tmp_path, results | {"machine": "another"})


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in index_jobs(SETS) if "later" not in name])
def test_each_job_of_a_kept_index_runs_and_passes_its_own_checks(tmp_path, name):
    for library in ("faiss", "sklearn"):
        pytest.importorskip(library)
    assert index_jobs(SETS)[name](Bench(tmp_path, 1, runs=1))["seconds"] > 0


@pytest.mark.slow
def test_each_job_of_matching_runs_and_passes_its_own_checks(tmp_path):
    for library in ("sklearn", "sparse_dot_topn"):
        pytest.importorskip(library)
    for job in matching_jobs(SETS, TEXTS).values():
        assert job(Bench(tmp_path, 1, runs=1))["other_seconds"] > 0


def test_a_failed_run_gives_no_figure_and_the_rest_are_saved():
    runs, saved = {}, []
    wanted = {"wrong": lambda: 1 / 0, "right": lambda: RUN}
    assert measure_missing(wanted, runs, lambda: saved.append(list(runs))) == ["wrong"]
    assert saved == [["right"]]


def test_the_page_says_where_a_peer_wins(results):
    assert "No peer is faster" in page.markdown(results)
    results["runs"]["lists/tokens/recall/faiss"] = RUN | {"seconds": 1.0, "peer": "Faiss"}
    text = " ".join(page.markdown(results).split())
    assert "wins:** Faiss at approximate lists of 800,000 rows of `tokens`." in text
    results["runs"]["index/lines/one"] = RUN | {"other_seconds": 1.0}
    assert "Faiss flat beside a kept index (1 query)" in " ".join(page.markdown(results).split())


def test_the_page_and_the_headline_stay_short(results):
    assert len(page.markdown(results).split()) <= 1550
    assert len(page.headline(results).split()) <= 110


def test_the_page_can_be_written_whichever_result_is_missing(results):
    runs = results["runs"]
    for partial in [{}, *({name: RUN for name in runs if name != absent} for absent in runs)]:
        assert "$" not in page.markdown(results | {"runs": partial})
        assert page.headline(results | {"runs": partial}) and kept_index.figures(partial)
