"""Runs a command as a whole process, and measures its time and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

SHORT_SECONDS = 10  # A build under this runs three times, and the median counts.

# Linux starts a child's peak at the size of the process that spawned it. So a bare interpreter
# of a few megabytes does the spawning, and prints the figures as the last line.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, use = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", time.perf_counter() - start, use.ru_utime + use.ru_stime, use.ru_maxrss, end="")
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    stdout: str


def measured(command: Sequence[object], env: Mapping[str, str] | None = None) -> Measured:
    """Raises RuntimeError, with the command's stderr, if it fails."""
    words = [str(word) for word in command]
    launch = [sys.executable, "-I", "-S", "-c", _LAUNCHER, *words]
    done = subprocess.run(launch, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr[-4000:]}")
    stdout, _, figures = done.stdout.rpartition("\n")
    seconds, cpu_seconds, peak = figures.split()
    unit = 1 if sys.platform == "darwin" else 1024
    return Measured(float(seconds), float(cpu_seconds), int(peak) * unit, stdout)


def graphbuild(command: str, *words: object, release: Path | None = None) -> dict[str, Any]:
    """The process's `seconds`, `cpu_seconds` and `peak_bytes`, and as `printed` its JSON.

    `release` is a folder into which another version was installed, to run in place of this one.
    """
    # pip compiles what it installs. Without bytecode, each run would compile all its imports.
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    program = [sys.executable, "-m", "graphbuild", command]
    if release:
        env["PYTHONPATH"] = str(release)  # And -P, so that it comes before the current folder.
        program.insert(1, "-P")
    run = measured([*program, "--device", "cpu", "--json", *words], env)
    figures = run._asdict()
    return {"printed": json.loads(figures.pop("stdout")), **figures}


@contextmanager
def built(
    shards: Path, *options: object, release: Path | None = None
) -> Iterator[tuple[dict[str, Any], Path]]:
    """A build's figures over what it printed, and its graph, in a folder beside the shards."""
    for shard in shards.iterdir() if shards.is_dir() else [shards]:
        with open(shard, "rb") as file:
            while file.read(1 << 24):
                pass  # Peers start with their rows in memory, and we from the page cache.
    with tempfile.TemporaryDirectory(dir=shards.parent) as folder:
        runs: list[dict[str, Any]] = []
        while not runs or (len(runs) < 3 and runs[0]["seconds"] < SHORT_SECONDS):
            graph = Path(folder, f"graph-{len(runs)}")
            os.sync()  # The last run's dirty pages are not this run's cost.
            runs.append(graphbuild("build", shards, "-o", graph, *options, release=release))
        median = sorted(runs, key=lambda run: run["seconds"])[len(runs) // 2]
        peak = max(run["peak_bytes"] for run in runs)
        yield median.pop("printed") | median | {"peak_bytes": peak}, graph
