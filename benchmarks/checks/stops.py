"""Stops builds and exports at random moments, runs each again, and checks its output.

    python -m benchmarks.checks.stops [--stops 300] [--rows 6000] [--seed 0] [--folder DIR]

A stop is SIGKILL, SIGTERM or Ctrl-C. Half come at a random time. The others come just before a
random one of the command's changes to the disk, since publishing and clean-up are too brief for
a clock to hit. Half of the commands replace an older output.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.checks.kills import require
from benchmarks.datasets import synthetic, write_shards
from benchmarks.measure.fingerprint import fingerprint
from benchmarks.measure.markdown import table

# Each is run with {threshold} and {graph} of the old output first, and then with the new one's.
COMMANDS = {
    "build": "build ../rows.tfrecord --threshold {threshold} -o out",
    "build, capped": "build ../rows.tfrecord --threshold {threshold} --max-neighbors 9 -o out",
    "build, LSH": "build ../rows.tfrecord --threshold {threshold} --lsh-splits 4 -o out",
    "build, TSV": "build ../rows.tfrecord --threshold {threshold} -o out.tsv",
    "export tsv": "export ../{graph} --format tsv -o out",
    "export csr": "export ../{graph} --format csr -o out",
    "export graphbolt": "export ../{graph} --format graphbolt --inputs ../rows.tfrecord -o out",
    "export .pt": "export ../{graph} --format pyg -o out.pt",
    "groups": "groups ../{graph} -o out",
    "pack-nbrs": "pack-nbrs ../rows.tfrecord --graph ../{graph} --max-nbrs 2 --shards 3 -o out",
}
OLD, NEW = {"threshold": 0.97, "graph": "old"}, {"threshold": 0.95, "graph": "new"}
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)

# Runs a command, and signals it before its n-th change to the disk. Prints how many there were.
_PROGRAM = """
import itertools, os, sys
from graphbuild.cli import main
n, signal, changes = int(sys.argv[1]), int(sys.argv[2]), itertools.count()
def hook(event, args):
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    writes = writes or event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir")
    if writes and next(changes) == n:
        os.kill(os.getpid(), signal)
sys.addaudithook(hook)
status = main(sys.argv[3:])
print(next(changes))
sys.exit(status)
"""


def start(line: str, folder: Path, change: int = -1, stop: int = 0) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-B", "-c", _PROGRAM, str(change), str(int(stop)), *line.split(), "-q"],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(line: str, folder: Path) -> int:
    """Returns how many changes to the disk it made."""
    process = start(line, folder)
    printed, messages = process.communicate()
    require(process.returncode == 0, f"`{line}` succeeds:\n{messages}")
    return int(printed.split()[-1])


def content(folder: Path) -> object:
    """The content of the output in `folder`, or None if there is no output."""
    outputs = [path for path in folder.glob("out*") if path.suffix != ".partial"]
    if not outputs or (outputs[0] / "_work").exists() > (outputs[0] / "manifest.json").exists():
        return None
    if (outputs[0] / "manifest.json").exists():
        return fingerprint(outputs[0]), (outputs[0] / "nodes.parquet").read_bytes()
    files = sorted(outputs[0].iterdir()) if outputs[0].is_dir() else outputs
    return [(file.name, file.read_bytes()) for file in files] or None


def is_tidy(folder: Path) -> bool:
    return len(os.listdir(folder)) == 1 and not any(folder.rglob("_work"))


class Job:
    """One command, with the outputs, the duration and the changes of unbroken runs."""

    def __init__(self, root: Path, name: str) -> None:
        self.name, self.line = name, COMMANDS[name].format(**NEW)
        self.folder, self.before = root / "trial", root / f"before {name}"
        self.before.mkdir()
        finish(COMMANDS[name].format(**OLD), self.before)
        self._reset(replacing=True)
        started = time.monotonic()
        self.changes = finish(f"{self.line} --overwrite", self.folder)
        self.seconds = time.monotonic() - started
        self.old, self.new = content(self.before), content(self.folder)
        require(None is not self.old != self.new, "the old output differs from the new")

    def trial(self, rng: random.Random) -> str | None:
        """What the stop left; or None if it came too late to end the command."""
        replacing, stop, by_clock = rng.random() < 0.5, rng.choice(SIGNALS), rng.random() < 0.5
        line = self.line + " --overwrite" * replacing
        self._reset(replacing)
        process = start(line, self.folder, -1 if by_clock else rng.randrange(self.changes), stop)
        if by_clock:
            time.sleep(rng.random() * self.seconds)
            process.send_signal(stop)
        process.communicate()
        if process.returncode == 0:
            return None
        left = content(self.folder)
        require(left in (None, self.old, self.new), f"`{line}` leaves a whole output or none")
        # With its last file removed a command is over, and without --overwrite it is not repeated.
        over = left == self.new and is_tidy(self.folder)
        if replacing or not over:
            finish(line, self.folder)
        require(content(self.folder) == self.new, f"`{line}` ends in the right output")
        require(is_tidy(self.folder), f"`{line}` leaves no litter: {[*self.folder.rglob('*')]}")
        return "exiting" if over else "cleaning up" if left == self.new else "working"

    def _reset(self, replacing: bool) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        if replacing:
            shutil.copytree(self.before, self.folder)
        self.folder.mkdir(exist_ok=True)


def trials(
    root: Path, rows: int, names: list[str], stops: int, seed: int
) -> Iterator[tuple[str, str]]:
    """Yields each stop's command and moment; raises AssertionError at the first broken promise."""
    vectors = synthetic.embeddings(synthetic.RECIPES["dense"], rows)
    write_shards(vectors, root / "shards", 1)
    next((root / "shards").iterdir()).rename(root / "rows.tfrecord")
    for graph in (OLD, NEW):
        finish("build rows.tfrecord --threshold {threshold} -o {graph}".format(**graph), root)
    jobs, rng = [Job(root, name) for name in names], random.Random(seed)
    for number in range(stops):
        job = jobs[number % len(jobs)]
        while (moment := job.trial(rng)) is None:
            pass
        yield job.name, moment


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stops", type=int, default=300)
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path)
    args = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    with tempfile.TemporaryDirectory(dir=args.folder) as name:
        root = Path(name).absolute()
        counts = Counter(trials(root, args.rows, list(COMMANDS), args.stops, args.seed))
    moments = ("working", "cleaning up", "exiting")
    lines = [[name, *(str(counts[name, moment]) for moment in moments)] for name in COMMANDS]
    print(table(["Stopped while", *moments], lines))
    print(f"\nAll {args.stops} stops ended in the right output.")


if __name__ == "__main__":
    main()
