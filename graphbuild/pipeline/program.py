"""Runs a command-line program, ours or NSL's, and turns its errors into one message each."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

from graphbuild.errors import GraphBuildError, InputError, raise_if_exhausted
from graphbuild.urls import without_secrets


def run(program: Callable[[], int]) -> int:
    """Returns the program's exit status. An error becomes one message on stderr."""
    _open_standard_streams()
    try:
        try:
            return program()
        except (OSError, RuntimeError, ImportError) as error:
            raise_if_exhausted(error)
            raise
    except InputError as error:
        return fail(2, f"Error: {error}")
    except GraphBuildError as error:
        return fail(1, f"Error: {error}")
    except OSError as error:
        return fail(1, f"Error: {_explain(error)}")
    except ImportError as error:
        return fail(1, f"Error: a package does not load ({error}). Run `graphbuild doctor`.")
    except MemoryError as error:
        cause = f" ({str(error).splitlines()[0]})" if str(error) else ""
        remedy = "Set --memory to less than this machine has free, or raise `ulimit -v`."
        return fail(1, f"Error: out of memory{cause}. {remedy}")
    except KeyboardInterrupt:
        return fail(1, "Stopped.")


def _open_standard_streams() -> None:
    """A closed stream's number would go to the next file opened, and messages into that file."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)
    if sys.stderr is None:  # `print` would take None for stdout.
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115


def _explain(error: OSError) -> str:
    if error.filename is None or not error.strerror:
        return str(error)
    return f"{error.filename}: {error.strerror}."


def fail(status: int, message: str) -> int:
    with suppress(OSError):
        print(without_secrets(message), file=sys.stderr, flush=True)
    return status
