"""Peak memory stays inside the budget and the forecast; defaults respect a container."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.sparse import csr_array, save_npz

from graphbuild import InputError
from graphbuild.config import Settings
from graphbuild.execute import budget, limits
from graphbuild.pipeline.resources import open_resources, read_inputs
from tests.inputs import curved
from tests.sources.writers import tfrecord

MEASURED = """
import sys
from graphbuild.cli import main
try:
    main(sys.argv[1:])
finally:
    print(open("/proc/self/status").read(), file=sys.stderr)
"""

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def within(line, megabytes):
    """Asserts that it keeps to the budget, or refuses within it and names one that it keeps to."""
    for advised in (False, True):
        command = [
            sys.executable,
            "-c",
            MEASURED,
            *line.split(),
            f"--memory={megabytes}MB",
            "--json",
        ]
        ran = subprocess.run(command, capture_output=True, text=True)
        peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", ran.stderr)[1])
        assert peak <= megabytes * 1e6
        if ran.stdout:
            assert peak <= json.loads(ran.stdout).get("forecast", {}).get("memory_bytes", peak)
            return megabytes
        assert not advised, ran.stderr
        megabytes = int(re.search(r"Try --memory (\d+)MB", ran.stderr)[1])


def table(ids, dim):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((len(ids), 8), np.float32) @ rng.standard_normal(
        (8, dim), np.float32
    )
    return pa.table({"id": ids, "embedding": pa.FixedSizeListArray.from_arrays(rows.ravel(), dim)})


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


@linux
@pytest.mark.slow
@pytest.mark.parametrize("memory", [300, 900])
def test_shortlists_stay_within_the_budget_and_the_forecast(tmp_path, memory):
    rows = curved(200_000, 128, 8)  # With K = 60, the shortlists and codes take 150 MB.
    graph, peak = measured(tmp_path, rows, "--k=60", "--recall=0.97", f"--memory={memory}MB")
    assert "leaves" in graph["stage_seconds"]
    assert peak <= graph["forecast"]["memory_bytes"] <= memory * 1e6


@linux
def test_the_large_pages_that_duckdb_writes_stay_within_budget(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pytest.importorskip("duckdb").from_arrow(table(np.arange(50_000), 512)).write_parquet("x")
    assert 280 < within("build x -o graph --threshold 0.99", 280) <= 600


@linux
@pytest.mark.slow
def test_a_large_footer_stays_within_budget(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(table(np.arange(50_000), 8), "x", row_group_size=1)
    assert within("build x -o graph --threshold 0.99", 280) <= 900


@linux
@pytest.mark.slow
def test_long_ids_stay_within_budget_and_the_advice_of_each_export_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = [f"{row:08d}" + "x" * 10_000 for row in range(15_000)]
    pq.write_table(table(ids, 8), "x", use_dictionary=False, write_batch_size=64)
    assert within("build x -o graph --threshold 0.995", 250) == 250
    assert within("groups graph -o groups", 190) == 190
    assert 190 < within("export graph --format tsv -o tsv", 190) <= 400
    assert within("export graph --format csr --inputs x -o csr", 150) <= 300


@linux
@pytest.mark.slow
def test_sparse_rows_that_share_no_column_stay_within_budget(tmp_path, monkeypatch):
    """Their entries take 290 MB, and no rows could have a larger vocabulary."""
    monkeypatch.chdir(tmp_path)
    for part in range(12):
        columns, starts = np.arange(2_000_000) * 12 + part, np.arange(0, 2_000_001, 2000)
        rows = csr_array((np.ones(2_000_000, np.float32), columns, starts), (1000, 2**25))
        save_npz(f"{part:02d}.npz", rows, compressed=False)
    assert within("build *.npz -o graph --threshold 0.5", 290) == 290


@linux
@pytest.mark.slow
@pytest.mark.parametrize("form", ["parquet", "tfrecord"])
def test_kept_rows_and_edges_by_id_are_written_within_budget(tmp_path, monkeypatch, form):
    """The vectors alone take 330 MB."""
    monkeypatch.chdir(tmp_path)
    rows = table([f"row-{row}" for row in range(80_000)], 1024)
    if form == "parquet":
        rows = rows.append_column("label", [np.arange(len(rows)) % 9000])
        pq.write_table(rows, "x", use_dictionary=False, row_group_size=5000)
        assert within("build x -o graph --threshold 0 --within label", 300) == 300
        assert within("export graph --format parquet -o edges", 200) == 200
    else:
        vectors = rows["embedding"].chunk(0).values.to_numpy().reshape(-1, 1024)
        tfrecord(tmp_path / "x", rows["id"].to_pylist(), vectors)
    assert within("dedup x -o keep --threshold 0.999 --kept kept", 300) == 300
    assert os.path.getsize("kept") > 250e6


def test_a_budget_below_the_floor_is_refused_before_any_input_is_read(build_rows):
    with pytest.raises(InputError, match=r"50 MB is too small.*Try --memory 300MB"):
        build_rows("no such file", 0.9, memory="50MB")


@pytest.mark.parametrize(("memory", "threads"), [(10**9, 10), (10**11, 64)])
def test_a_tight_budget_runs_fewer_threads(tmp_path, memory, threads):
    settings = Settings(memory=memory, threads=64, device="cpu")
    with open_resources(settings, tmp_path) as resources:
        assert resources.executor.threads == threads
        _, left = read_inputs(np.ones((10**6, 1), np.float32), settings, resources)
    assert left.executor.threads == left.budget.threads == (9 if threads < 64 else 64)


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


@linux
def test_a_cgroup_that_throttles_is_a_limit_too(monkeypatch):
    files = {("", "memory.max"): [["max"]], ("", "memory.high"): [["1200000000"]]}
    files["", "memory.stat"] = [["anon", "200000000"]]
    monkeypatch.setattr(limits, "_cgroup_values", lambda *name: files.get(name, []))
    assert (budget.default_memory(), limits.available_memory()) == (600_000_000, 1_000_000_000)


@pytest.mark.parametrize(
    ("job", "threads", "mebibytes"),
    [
        ({"CPUS_PER_TASK": 1, "CPUS_ON_NODE": 8, "MEM_PER_NODE": 1024}, 1, 1024),
        ({"CPUS_ON_NODE": 3, "MEM_PER_CPU": 400}, 3, 1200),
        ({"CPUS_PER_TASK": 2, "GPUS_ON_NODE": 2, "MEM_PER_GPU": 700}, 2, 1400),
        ({"CPUS_PER_TASK": "", "MEM_PER_NODE": 0}, 8, None),
    ],
)
def test_defaults_respect_a_slurm_jobs_share(monkeypatch, job, threads, mebibytes):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8), raising=False)
    monkeypatch.setattr(limits, "_cgroup_values", lambda *name: [])
    machine = limits.machine_memory()
    os.environ.update({f"SLURM_{name}": str(value) for name, value in job.items()})
    assert limits.default_threads() == threads
    assert limits.machine_memory() == (mebibytes << 20 if mebibytes else machine)


@linux
@pytest.mark.slow
def test_an_index_four_times_the_budget_is_made_searched_and_changed_within_it(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = np.lib.format.open_memmap("rows.npy", "w+", np.float32, (600_000, 512))
    mixing = rng.standard_normal((12, 512), np.float32)
    for start in range(0, len(rows), 50_000):
        rows[start : start + 50_000] = rng.standard_normal((50_000, 12), np.float32) @ mixing
    np.save("ids.npy", np.arange(len(rows)))
    np.save("batch.npy", rows[:500] + np.float32(0.1))
    np.save("batch-ids.npy", -np.arange(500))
    for line in (
        "index rows.npy --ids ids.npy -o corpus",
        "build batch.npy --against corpus --k 10 -o lists",
        "dedup batch.npy --ids batch-ids.npy --against corpus --threshold 0.9999 --add",
        "build batch.npy --against corpus --threshold 0.9 -o graph",
    ):
        assert within(line, 300) == 300
