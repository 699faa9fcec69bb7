"""Tells whether the process that left a lease or a scratch folder behind is still there."""

import os
import socket
from typing import Any


def host() -> str:
    """Names the machine and its namespace of process IDs, within which an ID is unique."""
    try:
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def is_dead(pid: Any) -> bool:
    """A killed process counts as dead also before its parent has waited for it."""
    try:
        os.kill(pid, 0)
        with open(f"/proc/{pid}/stat", "rb") as file:
            state, *rest = file.read().rpartition(b")")[2].split()
        return state == b"Z" and rest[16] == b"1"  # With no thread left that still runs.
    except ProcessLookupError:
        return True
    except (OSError, TypeError, ValueError, OverflowError):
        return False
