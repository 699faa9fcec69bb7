"""Small builds of many tasks, which can be held midway while a test breaks something.

Run as a program, this is the `graphbuild` command with such builds.
"""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np

from graphbuild import cli
from graphbuild.execute.cancel import heartbeat
from graphbuild.progress import Progress
from graphbuild.tuning import Tuning

THRESHOLD = 0.9
SMALL_TASKS = Tuning(smallest_task=1, tasks=16)


def clustered(rows=3000):
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((40, 24))
    return (centres[rng.integers(40, size=rows)] + rng.normal(0, 0.35, (rows, 24))).astype("f4")


def true_pairs(vectors):
    units = vectors / np.linalg.norm(vectors.astype(np.float64), axis=1, keepdims=True)
    src, dst = np.nonzero(np.triu(units @ units.T >= THRESHOLD - 1e-12, 1))
    return list(zip(src.tolist(), dst.tolist(), strict=True))


def pairs(graph):
    ends = ((batch["src"].to_pylist(), batch["dst"].to_pylist()) for batch in graph.edges())
    return sorted(pair for src, dst in ends for pair in zip(src, dst, strict=True))


class Held(subprocess.Popen):
    """A build that waits, with a third of its edge-finding done, until it is let go."""

    def __init__(self, inputs, output, *options):
        words = ["build", inputs, "-o", output, "--threshold", THRESHOLD, "--json", *options]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        super().__init__([sys.executable, __file__, *map(str, words)], text=True, **pipes)
        self.messages = ""
        self.read_until("midway")

    def read_until(self, text):
        while text not in self.messages:
            self.messages += (line := self.stderr.readline())
            assert line, self.messages

    def go(self):
        self.stdin.close()

    def result(self):
        self.go()
        self.messages += self.stderr.read()
        assert self.wait() == 0, self.messages
        return json.loads(self.stdout.read())


def hold_workers(gate):
    """Dask's workers go on without the client, so the later tasks wait where they run."""
    from graphbuild.execute.futures import DaskExecutor

    def gating(self, run, tasks, progress=None, costs=None):
        if not progress or progress.label != "Joining":
            return submit(self, run, tasks, progress, costs)
        later = tasks[np.searchsorted(np.cumsum(costs), sum(costs) / 3, "right") + 1 :]

        def gated(task):
            while task in later and gate.exists():
                heartbeat()
                time.sleep(0.01)
            return run(task)

        return submit(self, gated, tasks, progress, costs)

    gate.touch()
    submit, DaskExecutor.map = DaskExecutor.map, gating


def main():
    lock, advance = threading.Lock(), Progress.advance
    gate = Path(sys.argv[2]).with_name(f".gate-{os.getpid()}")
    if "--scheduler" in sys.argv:
        hold_workers(gate)

    def holding(self, work=1, edges=0):
        advance(self, work, edges)
        with lock:
            if self.edges and self.done > self.total / 3 and not sys.stdin.closed:
                print("midway", file=sys.stderr, flush=True)
                with sys.stdin:
                    sys.stdin.read()
                gate.unlink(missing_ok=True)

    with mock.patch.object(Progress, "advance", holding):
        return cli.main(tuning=SMALL_TASKS)


if __name__ == "__main__":
    sys.exit(main())
