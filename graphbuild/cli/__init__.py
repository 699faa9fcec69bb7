"""The `graphbuild` command: arguments and printing only.

Commands import what they need when they run, so `--help` loads neither NumPy nor Arrow.
"""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from graphbuild.cli import building, demo, doctor, exporting, inspecting
from graphbuild.cli.command import Outcome, parse
from graphbuild.errors import GraphBuildError, InputError, raise_if_exhausted
from graphbuild.progress import log, showing

COMMANDS = (
    building.BUILD,
    building.PLAN,
    inspecting.INFO,
    inspecting.VERIFY,
    inspecting.REPORT,
    exporting.EXPORT,
    exporting.GROUPS,
    exporting.PACK_NBRS,
    demo.DEMO,
    doctor.DOCTOR,
)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 on success, 2 for bad usage or input, and 1 otherwise."""
    if "numpy" not in sys.modules:
        # We thread over tasks ourselves; OpenBLAS's own pool would only spin beside them.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return run(lambda: _run(sys.argv[1:] if argv is None else argv))


def _run(argv: Sequence[str]) -> int:
    command, args = parse(COMMANDS, argv)
    try:
        with _own_process(), showing(not args.quiet):
            outcome = command.run(args)
        return _print(outcome, args.json)
    except KeyboardInterrupt:
        resume = " Run the same command to carry on." if command is building.BUILD else ""
        return _fail(1, f"Stopped.{resume}")


def run(program: Callable[[], int]) -> int:
    """A program's exit status, with one message on stderr for each error that it may meet."""
    _open_standard_streams()
    try:
        try:
            return program()
        except (OSError, RuntimeError, ImportError) as error:
            raise_if_exhausted(error)
            raise
    except InputError as error:
        return _fail(2, f"Error: {error}")
    except GraphBuildError as error:
        return _fail(1, f"Error: {error}")
    except OSError as error:
        return _fail(1, f"Error: {_explain(error)}")
    except ImportError as error:
        return _fail(1, f"Error: a package does not load ({error}). Run `graphbuild doctor`.")
    except MemoryError as error:
        cause = f" ({str(error).splitlines()[0]})" if str(error) else ""
        remedy = "Set --memory to less than this machine has free, or raise `ulimit -v`."
        return _fail(1, f"Error: out of memory{cause}. {remedy}")
    except KeyboardInterrupt:
        return _fail(1, "Stopped.")


def _open_standard_streams() -> None:
    """A closed stream's number would go to the next file opened, and messages into that file."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)
    if sys.stderr is None:  # `print` would take None for stdout.
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115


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


def _explain(error: OSError) -> str:
    from graphbuild.storage import redact

    if error.filename is None or not error.strerror:
        return str(error)
    return f"{redact(str(error.filename))}: {error.strerror}."


def _fail(status: int, message: str) -> int:
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)
    return status
