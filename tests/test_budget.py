"""Peak memory stays inside the budget and the forecast; defaults respect a container."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

from graphbuild import InputError, budget, limits

MEASURED = """
import sys
from graphbuild.cli import main
try:
    main(sys.argv[1:])
finally:
    print(open("/proc/self/status").read(), file=sys.stderr)
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def measured(folder, rows, *options):
    np.save(folder / "rows.npy", rows)
    command = ["build", folder / "rows.npy", "-o", folder / "graph", "--json", *options]
    ran = subprocess.run([sys.executable, "-c", MEASURED, *command], capture_output=True, text=True)
    assert ran.stdout, ran.stderr
    return json.loads(ran.stdout), 1024 * int(re.search(r"VmHWM:\s*(\d+)", ran.stderr)[1])


@linux
@pytest.mark.parametrize("method", [[], ["--lsh-splits=8", "--lsh-rounds=2"]], ids=str)
def test_one_giant_bucket_stays_within_budget(tmp_path, method):
    rows = 1 + 1e-4 * np.random.default_rng(0).standard_normal((10_000, 16), np.float32)
    graph, peak = measured(tmp_path, rows, "--threshold=0.9", "--memory=330MB", *method)
    assert graph["edges"] == 10_000 * 9_999 // 2  # 600 MB, were they held.
    assert peak <= graph["forecast"]["memory_bytes"] <= 330e6


@linux
def test_vectors_larger_than_the_budget_are_joined_from_disk(tmp_path):
    rng = np.random.default_rng(0)
    originals = rng.standard_normal((90_000, 12), np.float32)
    rows = np.repeat(originals, 2, axis=0) @ rng.standard_normal((12, 448), np.float32)
    graph, peak = measured(tmp_path, rows, "--threshold=0.99999", "--memory=280MB")
    assert graph["edges"] == len(originals)
    assert peak <= graph["forecast"]["memory_bytes"] <= 280e6 < rows.nbytes


def test_a_budget_below_the_floor_is_refused_before_any_input_is_read(build_rows):
    with pytest.raises(InputError, match=r"50 MB is too small.*Try --memory 300MB"):
        build_rows("no such file", 0.9, memory="50MB")


def test_a_tight_budget_runs_fewer_threads():
    assert budget.Budget.plan(10**9, 64, False, 10**6, 200).threads == 9
    assert budget.Budget.plan(10**11, 64, False, 10**6, 200).threads == 64


@linux
def test_defaults_respect_a_containers_limits(tmp_path, monkeypatch):
    files = {
        ("", "cpu.max"): [["max", "100000"], ["50000", "100000"]],
        ("", "memory.max"): [["1000000000"], ["max"]],
        ("", "memory.stat"): [["anon", "300000000", "file", "600000000"]],
    }
    monkeypatch.setattr(limits, "_cgroup_values", lambda *name: files.get(name, []))
    assert limits.default_threads() == 1
    assert budget.default_memory() == 500_000_000
    assert limits.available_memory() == 700_000_000
