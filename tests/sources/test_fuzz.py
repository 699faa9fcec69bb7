"""Seeded fuzzing: of the native decoder under ASan and UBSan, and of each format's whole path."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from graphbuild.errors import InputError
from graphbuild.sources.records.faults import Fault
from tests.sources import make_cases as wire
from tests.sources.staging import normal, staged, write
from tests.sources.writers import EVERY, frame

HERE = Path(__file__).parent
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-D_GLIBCXX_ASSERTIONS"]


def tensor(dtype, shape, content):
    axes = b"".join(wire.field(2, b"\x08" + wire.varint(size)) for size in shape)
    return wire.blob(b"\x08" + wire.varint(dtype) + wire.field(2, axes) + wire.field(4, content))


def corpus():
    firsts = (next(iter(files.values())) for _, files in wire.encodings())
    records = [data[12 : 12 + int.from_bytes(data[:8], "little")] for data in firsts]
    sizes = {3: 4, 4: 1, 5: 2, 6: 1, 9: 8, 14: 2, 17: 2, 19: 2, 22: 4, 23: 8}
    records += [wire.row("a", tensor(t, [4], bytes(range(4 * n)))) for t, n in sizes.items()]
    records += [wire.row("a", tensor(1, [2, 2], bytes(16)))]
    records += [wire.example(id=wire.floats([1]), embedding=wire.floats([1]))]
    return frame([*records * 40, wire.row("a", tensor(4, [65537], bytes(65537)))])


def fuzz(folder, compiler, runner, rounds):
    if not all(shutil.which(tool[0]) for tool in (compiler, runner) if tool):
        pytest.skip(f"needs {compiler[0]} {' '.join(runner)}")
    program, empty = folder / "fuzz", write(folder / "empty.cpp", b"int main() {}")
    if subprocess.run([*compiler, empty, "-o", program], capture_output=True).returncode:
        pytest.skip("this compiler has no sanitizers")
    source = ["-std=c++17", f"-I{HERE.parents[1] / 'csrc'}", HERE / "fuzz.cpp"]
    subprocess.run([*compiler, *source, "-o", program], check=True)
    files = write(folder / "corpus", corpus()), folder / "scratch"
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=16"}
    command = [*runner, program, *files, "0", str(rounds)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    counts = list(map(int, done.stdout.split()))
    # Sound records, every fault that the decoder knows, and copied rows.
    assert len(counts) == Fault.CUT_SHORT + 2
    assert all(counts), counts


@pytest.mark.slow
def test_the_decoder_survives_fuzzing_under_the_sanitizers(tmp_path):
    fuzz(tmp_path, ["g++", "-O0", *SANITIZE], [], 10_000)


@pytest.mark.slow
def test_the_decoder_and_its_checksum_instruction_work_on_arm(tmp_path):
    fuzz(tmp_path, ["aarch64-linux-gnu-g++", "-O0", "-static"], ["qemu-aarch64"], 2000)


@pytest.mark.parametrize("form", ["gzip", "parquet-list", "parquet-fixed", "parquet-spark", "npy"])
def test_a_damaged_file_is_read_or_refused_by_name(form, tmp_path):
    rng, refused = np.random.default_rng(0), 0
    sound = EVERY[form](tmp_path / "data", list(range(8)), normal(8, 2)).read_bytes()
    for trial in range(100):
        data = np.frombuffer(sound, np.uint8).copy()
        data[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
        path = write(tmp_path / "data", data.tobytes())
        try:
            rows = staged(path, threads=1, on_bad_record=["error", "skip"][trial % 2]).rows
            assert np.isfinite(rows).all()
        except InputError as error:
            assert str(error).startswith(str(path))
            refused += 1
    assert refused > 10
