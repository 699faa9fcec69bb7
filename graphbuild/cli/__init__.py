"""The `graphbuild` command: arguments and printing only.

Commands import what they need when they run, so `--help` loads neither NumPy nor Arrow.
"""

import atexit
import gc
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from graphbuild.cli import build, dedup, demo, doctor, exports, index, info, pairs, report, verify
from graphbuild.cli.command import Command, Outcome, parse
from graphbuild.markup import inert
from graphbuild.pipeline.program import fail, run
from graphbuild.progress import log, showing
from graphbuild.tuning import Tuning

COMMANDS = (
    build.BUILD,
    build.PLAN,
    dedup.DEDUP,
    index.INDEX,
    index.ADD,
    index.REMOVE,
    index.MERGE,
    pairs.PAIRS,
    info.INFO,
    verify.VERIFY,
    report.REPORT,
    exports.EXPORT,
    exports.GROUPS,
    exports.PACK_NBRS,
    demo.DEMO,
    doctor.DOCTOR,
)


def main(
    argv: Sequence[str] | None = None,
    *,
    tuning: Tuning | None = None,
    commands: Sequence[Command] = COMMANDS,
) -> int:
    """Returns 0 on success, 2 for bad usage or input, and 1 otherwise."""
    if "numpy" not in sys.modules:
        # We thread over tasks ourselves; OpenBLAS's own pool would only spin beside them.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        atexit.register(gc.freeze)  # Collecting at exit would take a tenth of a short command.
    return run(lambda: _run(commands, sys.argv[1:] if argv is None else argv, tuning or Tuning()))


def _run(commands: Sequence[Command], argv: Sequence[str], tuning: Tuning) -> int:
    command, args = parse(commands, argv)
    args.tuning = tuning
    try:
        with _own_process(), showing(not args.quiet):
            outcome = command.run(args)
        return _print(outcome, args.json)
    except KeyboardInterrupt:
        resumes = command in (build.BUILD, dedup.DEDUP)
        return fail(1, "Stopped." + " Run the same command to carry on." * resumes)


@contextmanager
def _own_process() -> Iterator[None]:
    """Makes `kill` and a closed terminal clean up as Ctrl-C does, and keeps messages in our form.

    Libraries such as TensorFlow put a handler on the root logger, which would take them over.
    """
    stops = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    in_main = threading.current_thread() is threading.main_thread()
    stops = [stop for stop in stops if in_main and signal.getsignal(stop) == signal.SIG_DFL]
    for stop in stops:
        signal.signal(stop, signal.default_int_handler)
    propagate, log.propagate = log.propagate, False
    try:
        yield
    finally:
        log.propagate = propagate
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)


def _print(outcome: Outcome, as_json: bool) -> int:
    text = json.dumps(outcome.data, default=os.fspath) if as_json else outcome.text
    text = "\n".join(map(inert, text.split("\n")))
    # A file name need not be text in the terminal's encoding, or in any.
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError as error:
        # Python flushes stdout again at exit, and would print a traceback there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise
        return 1
    return 0 if outcome.ok else 1
