"""Runs a command as a whole process, and measures its time and peak memory."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

# Linux starts a child's peak at the size of the process that spawned it. So a bare interpreter
# of a few megabytes does the spawning, and prints the figures as the last line.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", time.perf_counter() - start, usage.ru_maxrss, end="")
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Measured(NamedTuple):
    seconds: float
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
    seconds, peak = figures.split()
    return Measured(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024), stdout)


def build(inputs: object, output: object, threshold: float, *options: object) -> dict[str, Any]:
    """What `graphbuild build --json` prints, with the process's own `seconds` and `peak_bytes`."""
    command = [sys.executable, "-m", "graphbuild", "build", inputs, "-o", output]
    os.sync()  # The last run's dirty pages are not this run's cost.
    run = measured([*command, "--threshold", threshold, "--json", *options])
    return {**json.loads(run.stdout), "seconds": run.seconds, "peak_bytes": run.peak_bytes}
