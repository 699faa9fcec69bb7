"""Each command, from its arguments to what it prints and leaves on disk."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import graphbuild
from graphbuild.native import _export
from graphbuild.sources.formats.example_writer import write_examples
from graphbuild.storage.records import seal

ROWS = np.random.default_rng(0).standard_normal((300, 6)).astype(np.float32)
UNIT = ROWS / np.linalg.norm(ROWS.astype(np.float64), axis=1, keepdims=True)
LINKED = (UNIT @ UNIT.T >= 0.8) & ~np.eye(len(ROWS), dtype=bool)
EDGES = int(LINKED.sum()) // 2
BUILD = "build in.tfrecord -o graph --threshold 0.8"


@pytest.fixture(autouse=True)
def shard(tmp_path):
    write_examples(tmp_path / "in.tfrecord", [f"n{row}" for row in range(len(ROWS))], ROWS)


def test_build_and_info_print_the_promised_keys(cli):
    built = cli(f"{BUILD} --json").json
    common = {"nodes": 300, "edges": EDGES, "method": "exact"}
    common |= {"recall": 1, "recall_low": 1, "recall_high": 1}
    assert built.items() >= {**common, "tasks_resumed": 0}.items() and built["tasks"] >= 1
    info = cli("info graph --json").json
    assert info.items() >= common.items()
    assert info["bytes"] == sum(part.stat().st_size for part in Path("graph/edges").iterdir())
    assert f"Edges   {EDGES:,}," in cli("info graph").out


def test_plan_prints_the_promised_keys_and_writes_nothing(cli):
    forecast = cli("plan in.tfrecord -o graph --threshold 0.8 --json").json
    assert forecast.keys() >= {"nodes", "edges", "method", "disk_bytes", "memory_bytes", "seconds"}
    assert forecast["edges"] == pytest.approx(EDGES, rel=0.25)
    assert "0.8" in cli("plan in.tfrecord --threshold 0.8").out
    assert os.listdir() == ["in.tfrecord"]


def test_messages_go_to_stderr_and_quiet_hides_them(cli):
    assert cli(BUILD).err
    quiet = cli(f"{BUILD} --overwrite --quiet")
    assert (quiet.status, quiet.err) == (0, "") and "Built graph" in quiet.out


def test_the_summary_shows_what_was_dropped(cli):
    write_examples("more.tfrecord", ["n0", "n1", "bad"], ROWS[:3] * [[1], [1], [np.nan]])
    assert cli(f"{BUILD} more.tfrecord").status == 2
    ran = cli(f"{BUILD} more.tfrecord --on-duplicate-id first --on-bad-record skip")
    assert "Dropped  2 duplicate IDs, 1 bad record\n" in ran.out


def test_the_summary_gives_each_finding_with_its_remedy(cli):
    write_examples("zero.tfrecord", ["nothing"], np.zeros((1, 6)))
    assert "is zero" in cli(f"{BUILD} zero.tfrecord").out
    assert "look for empty inputs" in cli("info graph").out


def test_an_output_ending_in_tsv_gets_nsls_tsv(cli):
    assert cli("build in.tfrecord -o graph.tsv --threshold 0.8 --json").json["edges"] == EDGES
    assert len(Path("graph.tsv").read_text().splitlines()) == 2 * EDGES


def test_rounds_without_splits_get_a_warning(cli):
    assert "Warning: --lsh-rounds does nothing" in cli(f"{BUILD} --lsh-rounds 5").err


def test_a_path_that_is_not_utf8_is_printed_without_a_crash(cli):
    ran = cli(["build", "in.tfrecord", "--threshold", "0.8", "-o", os.fsdecode(b"caf\xe9")])
    assert ran.status == 0 and "Built caf" in ran.out


def test_verify_passes_a_whole_graph_and_fails_a_flipped_byte(cli):
    cli(BUILD)
    assert cli("verify graph --inputs in.tfrecord --json").json["recall"] == 1
    part = max(Path("graph/edges").iterdir(), key=os.path.getsize)
    data = bytearray(part.read_bytes())
    data[len(data) // 2] ^= 1
    part.write_bytes(data)
    ran = cli("verify graph")
    assert ran.status == 1 and part.name in ran.err


def test_verify_fails_a_complete_graph_that_the_audit_finds_wanting(cli):
    cli(BUILD)
    manifest = json.loads(Path("graph/manifest.json").read_text())
    manifest["settings"]["similarity_threshold"] = 0.7  # The graph lacks the edges below 0.8.
    Path("graph/manifest.json").write_text(json.dumps(seal(manifest)))
    ran = cli("verify graph --inputs in.tfrecord")
    assert ran.status == 1 and "Edges are missing" in ran.err


def test_export_groups_and_pack_nbrs_hand_the_graph_on(cli):
    cli(BUILD)
    for format in ("tsv", "csr", "graphbolt"):
        extra = {"csr": "--gcn-norm", "graphbolt": "--inputs in.tfrecord"}.get(format, "")
        ran = cli(f"export graph --format {format} -o {format} {extra} --threads 1")
        assert f"{EDGES:,} edges" in ran.out, ran.err
    assert len(np.load("csr/indices.npy")) == 2 * EDGES + len(ROWS)
    assert cli("export graph --format tsv -o tsv").status == 2
    assert cli("export graph --format tsv -o tsv --overwrite").status == 0

    assert "300 nodes in" in cli("groups graph -o groups.parquet").out
    assert pq.read_table("groups.parquet").num_rows == 300

    ran = cli("pack-nbrs in.tfrecord --graph graph --max-nbrs 2 --shards 2 -o packed")
    assert f"300 Examples with {np.minimum(LINKED.sum(1), 2).sum()} neighbours" in ran.out


def test_report_replaces_its_own_page_but_no_other_file(cli):
    cli(BUILD)
    assert [cli("report graph").status for _ in range(2)] == [0, 0]
    assert "Forecast and outcome" in Path("report.html").read_text(encoding="utf-8")
    before = Path("in.tfrecord").read_bytes()
    assert cli("report graph -o in.tfrecord").status == 2
    assert Path("in.tfrecord").read_bytes() == before


def install(folder, name, version):
    """Makes a package's metadata, as pip leaves it."""
    (info := folder / f"{name}-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


def test_demo_leaves_nothing_unless_asked(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [sys.executable, "-m", "graphbuild", "demo", "--json"]
    edges = json.loads(subprocess.check_output(command))["edges"]
    assert edges > 0 and os.listdir() == ["in.tfrecord"]
    assert cli("demo -o kept").status == 0
    assert cli("info kept/graph --json").json["edges"] == edges
    assert cli("demo -o kept").status == 2


def test_doctor_describes_the_machine(cli):
    found = cli("doctor --json").json
    assert found["packages"]["numpy"] == np.__version__
    assert found["instruction_set"] in found["instruction_sets"]
    assert found["threads"] >= 1 and found["problems"] == []


def test_doctor_finds_the_faiss_clash(cli, monkeypatch, tmp_path):
    for name in ("faiss_cpu", "faiss_gpu"):
        install(tmp_path, name, "1.0")
    monkeypatch.syspath_prepend(tmp_path)
    ran = cli("doctor")
    assert ran.status == 1 and "pip uninstall faiss-cpu faiss-gpu" in ran.out


def test_doctor_still_answers_when_a_compiled_module_does_not_load(cli):
    shutil.copytree(Path(graphbuild.__file__).parent, "graphbuild")
    Path("graphbuild/native", Path(_export.__file__).name).write_bytes(b"")
    # Without `site`, the import hook of an editable install cannot supply the sound module.
    command = [sys.executable, "-S", "-m", "graphbuild", "doctor"]
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | paths)
    assert done.returncode == 1 and "graphbuild.native._export does not load" in done.stdout


def test_doctor_knows_the_remedy_for_a_new_pyarrow_beside_an_old_numpy(cli, monkeypatch, tmp_path):
    install(tmp_path, "numpy", "1.26.4")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    ran = cli("doctor")
    assert ran.status == 1 and "pip install 'pyarrow<22'" in ran.out
