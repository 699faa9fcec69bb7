"""The command that compares this checkout with an earlier release."""

import shutil
from pathlib import Path

import pytest

import graphbuild
from benchmarks.measure.process import measured, python
from benchmarks.release import main
from tests.benchmarks.toy import SETS


@pytest.fixture
def release(tmp_path):
    """A folder with a copy of the package, compiled modules included."""
    for folder in reversed(graphbuild.__path__):
        shutil.copytree(folder, tmp_path / "release/graphbuild", dirs_exist_ok=True)
    return tmp_path / "release"


def compare(release: Path, job: str) -> int:
    return main([str(release.parent / "data"), str(release), "--only", job, "--runs", "1"], SETS)


def test_the_same_code_gives_the_same_edges_and_a_ratio(release, capsys):
    assert compare(release, "lists/fashion/exact") == 0
    name, _, _, ratio, call_ratio, edges, _ = capsys.readouterr().out.splitlines()[-1].split(" | ")
    assert (name, edges) == ("| lists/fashion/exact", "same")
    assert float(ratio.split()[0]) > 0 and float(call_ratio.split()[0]) > 0


def test_a_release_with_other_edges_fails_the_comparison(release, capsys):
    program = release / "graphbuild/__main__.py"
    other = 'import sys\nsys.argv = ["0.9" if word == "0.85" else word for word in sys.argv]\n'
    program.write_text(other + program.read_text())
    assert compare(release, "graphs/fashion/complete") == 1
    assert "DIFFERENT" in capsys.readouterr().out


def test_a_module_from_outside_the_release_fails_the_run(release):
    (release / "graphbuild/errors.py").unlink()  # The checkout's is imported in its place.
    with pytest.raises(RuntimeError, match=r"errors\.py was imported, which is not in"):
        measured([*python("graphbuild", release), "--version"])


def test_an_unknown_job_is_refused_with_the_jobs_names(tmp_path, capsys):
    with pytest.raises(SystemExit):
        compare(tmp_path, "graph/")
    assert "graphs/sparse/recall" in capsys.readouterr().err
