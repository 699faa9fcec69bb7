"""Checks an installed graphbuild with no extras, from an empty folder outside the checkout."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import graphbuild

package = Path(graphbuild.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert version("graphbuild") == graphbuild.__version__

kernels = Path(__file__).parent.parent / "csrc" / "cuda"
wanted = {path.name for path in kernels.rglob("*.cu*")}
assert wanted and wanted <= {path.name for path in package.rglob("*.cu*")}, wanted


def run(*words: str) -> dict:
    command = [Path(sys.executable).with_name("graphbuild"), *words, "--json", "--quiet"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


# The demo writes shards, and holds its graph against NumPy. A race may need a few runs to show.
for threads in ("2", "4", "8"):
    demo = run("demo", "-o", "demo", "--overwrite", "--threads", threads)
built = run("build", "demo/shards/*.tfrecord", "-o", "graph", "--threshold=0.9", "--threads=4")
assert built["edges"] == demo["edges"] == graphbuild.open_graph("graph").num_edges > 0
run("verify", "graph")
run("report", "graph")
run("groups", "graph", "-o", "groups.parquet")
print(f"Python {sys.version.split()[0]}: {built['edges']:,} edges, {len(wanted)} CUDA files")
