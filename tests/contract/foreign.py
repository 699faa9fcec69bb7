"""Back ends whose joins run in driver.cpp: NEON under qemu, AVX-512 through SIMDe, and ASan."""

import os
import shutil
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.protocol import CellRule, KeyRule
from graphbuild.graph.edges import Edges
from graphbuild.vectors.table import Table

HERE = Path(__file__).parent
SOURCE = HERE.parents[1] / "csrc" / "cpu"
SIMDE = Path("/usr/include/simde/x86/avx512.h")
# The compiler and its flags, the kernels' name, and what runs the program.
TOOLS = {
    "neon-qemu": (
        ["aarch64-linux-gnu-g++", "-static", "-march=armv8.2-a+dotprod"],
        "neon",
        ["qemu-aarch64", "-cpu", "max"],
    ),
    "avx512-simde": (
        ["g++", "-Wno-psabi", "-DSIMDE_ENABLE_NATIVE_ALIASES", "-include", str(SIMDE)],
        "avx512",
        [],
    ),
    "portable-asan": (
        ["g++", "-fsanitize=address,undefined", "-fwrapv", "-fno-sanitize-recover=all"],
        "portable",
        [],
    ),
}


class ForeignBackend(CpuBackend):
    def __init__(self, name, folder):
        super().__init__()
        compiler, isa, runner = TOOLS[name]
        needs = [shutil.which(tool[0]) for tool in (compiler, runner) if tool]
        if not all(needs) or (isa == "avx512" and not SIMDE.exists()):
            pytest.skip(f"{name} needs g++-aarch64-linux-gnu, qemu-user and libsimde-dev")
        flags = ["-std=c++17", "-O1", f"-I{SOURCE}", f"-DKERNELS={isa}_kernels"]
        names = ("join", "filter", "postings", "scorer", "meetings", f"isa_{isa}")
        files = [HERE / "driver.cpp", *(SOURCE / f"{name}.cpp" for name in names)]
        objects = [folder / f"{file.stem}.o" for file in files]

        def translate(file, target):
            command = compiler if "isa" in file.stem or isa != "avx512" else ["g++"]
            subprocess.run([*command, *flags, "-c", file, "-o", target], check=True)

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(translate, files, objects))
        linked = subprocess.run([*compiler, *objects, "-o", folder / "driver"])
        if linked.returncode and "asan" in name:
            pytest.skip("this compiler has no sanitizers")
        self.name, self._command = name, [*runner, folder / "driver"]

    def _join(self, space, tiles, tally):
        rule = tiles.rule
        centroids, *bounds = vars(
            rule if type(rule) is CellRule else CellRule(None, -1, 0)
        ).values()
        keys = (rule.keys, rule.words, rule.round) if type(rule) is KeyRule else (None, 0, 0)
        limit, metric = space.usual.limit(tiles.threshold), space.metric
        job = [
            struct.pack("?", False),
            *map(_table, (space.rows, space.codes)),
            *map(_groups, (tiles.left, tiles.right)),
            *map(_array, (tiles.first, tiles.last)),
            struct.pack("<q??di", tiles.step, tiles.directed, tiles.scored, tiles.threshold, limit),
            struct.pack("<Qdd", tiles.best, space.scale, space.error),
            _array(centroids) + struct.pack("<qq?", *bounds),
            _table(keys[0]) + struct.pack("<ii", *keys[1:]),
            _table(getattr(rule, "early", None)),
            _table(space.fine and space.fine.codes),
            struct.pack("<i", space.usual.fine_limit(tiles.threshold) if space.fine else 0),
            struct.pack("<dd", *(space.fine or (None, 0, 0))[1:]),
            struct.pack("<qd", metric.kernel, metric.unit),
            struct.pack("<ddd", metric.absolute_error, metric.relative_error, metric.usual.unit),
            _array(tiles.floors) + struct.pack("<Q", tiles.shortlist),
            *map(_array, (metric.shortness, metric.kinds)),
            _table(labels := space.labels and space.labels.keys),
            struct.pack("??", labels and space.labels.within, labels and space.labels.across),
        ]
        edges = np.frombuffer(self._run(job), "i4,i4,f4")
        yield Edges(*(edges[column].copy() for column in edges.dtype.names))

    def meet(self, members, tiles):
        codes, lists = members[:2]
        job = [
            struct.pack("<?QQ", True, len(lists), len(tiles.starts) - 1),
            _array(codes) + _array(lists) + struct.pack("<ii", codes.shape[1], lists.shape[1]),
            _array(members.slots) + _array(members.lengths),
            struct.pack("<fii", members.right_angle, members.rest, members.rest_weight),
            struct.pack("<Iii", members.stamp % 4, tiles.leaf, tiles.fan),
            _array(tiles.members) + _array(tiles.starts),
        ]
        lists[:] = np.frombuffer(self._run(job), np.int64).reshape(lists.shape)
        return 0

    def _run(self, job):
        settings = {"env": {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}, "check": True}
        ran = subprocess.run(self._command, input=b"".join(job), stdout=subprocess.PIPE, **settings)
        return ran.stdout


def _array(array):
    if array is None:
        return struct.pack("<q", -1)
    return struct.pack("<q", array.nbytes) + array.tobytes()


def _table(table):
    if table and table.file is not table:  # The driver reads no narrow type.
        path = table.path.with_name(f"wide-{table.token}-{threading.get_ident()}")
        table.read(0, table.count).tofile(path)
        table = Table(path, table.dtype, table.count, table.width)
    if table is None:
        return _array(None)
    shape = struct.pack("<qqq", table.count, table.width, table.dtype.itemsize)
    return _array(np.frombuffer(bytes(table.path), np.uint8)) + shape


def _groups(groups):
    arrays = b"".join(map(_array, (groups.nodes, groups.starts, groups.cells)))
    copies = b"".join(map(_table, (groups.codes, groups.rows, groups.fine)))
    return arrays + struct.pack("<q", len(groups)) + copies
