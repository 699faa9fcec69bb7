"""Runs a command as a whole process, and measures its time and peak memory."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).parents[2]
SHORT_SECONDS = 8  # A job that takes longer is run once, unless more runs are asked for.

# Linux starts a child's peak at the size of the process that spawned it. So a bare interpreter
# of a few megabytes does the spawning, and prints the figures as the last line.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, use = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", time.perf_counter() - start, use.ru_maxrss, end="")
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Measured(NamedTuple):
    seconds: float
    peak_bytes: int
    stdout: str


def measured(command: Sequence[object]) -> Measured:
    """Raises RuntimeError, with the command's stderr, if it fails."""
    words = [str(word) for word in command]
    launch = [sys.executable, "-I", "-S", "-c", _LAUNCHER, *words]
    # pip compiles what it installs. Without bytecode, each run would compile all its imports.
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(launch, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr[-4000:]}")
    stdout, _, figures = done.stdout.rpartition("\n")
    seconds, peak = figures.split()
    unit = 1 if sys.platform == "darwin" else 1024
    return Measured(float(seconds), int(peak) * unit, stdout)


def python(module: str, version: Path | None = None) -> list[object]:
    """The command that runs a module. `version` is a folder whose graphbuild it must import."""
    if version is None:
        return [sys.executable, "-m", module]
    path = os.pathsep.join(map(str, [CHECKOUT, *filter(None, sys.path)]))
    script = Path(__file__).with_name("pinned.py")
    return [sys.executable, "-I", "-S", script, version.absolute(), path, module]
