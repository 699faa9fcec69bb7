"""Keeps a second build out of an output: by a file lock, or else by a lease."""

import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from graphbuild.errors import GraphBuildError, is_disk_full, starting_threads
from graphbuild.execute.cancel import Cancelled, listening
from graphbuild.progress import log
from graphbuild.storage import Folder
from graphbuild.storage.folder import WORK, LocalFolder
from graphbuild.storage.records import from_json, to_json

LOCK = "graphbuild.lock"
LEASE = "graphbuild.lease"
MISSED_RENEWALS = 5  # A lease that goes this long unrenewed belongs to a build that is gone.
SETTLE_SECONDS = 0.2
_given_up: set[str] = set()  # This process's old leases, which an outage may have left behind.


class Lock:
    """Held from construction to `release`. Also finds out whether the folder is a plain disk.

    The system frees a killed build's file lock at once. Object stores have no locks, and those of
    mounted stores reach one machine at most, so there the holder keeps rewriting a lease instead.
    """

    def __init__(self, folder: Folder, renew_seconds: float) -> None:
        self._folder = folder
        self._file: FileLock | None = None
        self._lease: _Lease | None = None
        self.plain = False  # Whether files can be changed in place, and folders renamed.
        try:
            if isinstance(folder, LocalFolder):
                self._file = _lock_file(folder)
                self._lease = None if self._file else _Lease(folder, renew_seconds)
                self.plain = _is_plain(folder)
            if not self.plain:
                self._lease = self._lease or _Lease(folder, renew_seconds)
                self._close()
        except BaseException as error:
            # On a full disk, remove a work folder that was made for this lock alone.
            unused = is_disk_full(error) and set(folder.names(WORK)) <= {LOCK}
            self.release(remove=unused)
            raise

    def check(self) -> None:
        """Raises if another build has taken the output over."""
        if self._lease and not self._lease.is_held():
            raise GraphBuildError(
                f"{self._folder}: another build took this output over. Let that one finish."
            )

    def release(self, remove: bool) -> None:
        """With `remove`, also deletes the work folder, which must hold nothing else."""
        try:
            if self._lease:
                self._lease.stop()
                if self._lease.is_held():
                    self._folder.remove(f"{WORK}/{LEASE}")
            if remove:
                self._folder.remove(f"{WORK}/{LOCK}")
        finally:
            self._close()
        if remove and isinstance(self._folder, LocalFolder):
            with suppress(OSError):  # The next build may have moved in already.
                (self._folder.path / WORK).rmdir()
        elif remove and not self._folder.names(WORK):
            self._folder.remove(WORK)

    def _close(self) -> None:
        if self._file:
            self._file.release()


def _busy(folder: Folder, holder: str = "") -> GraphBuildError:
    return GraphBuildError(
        f"{folder}: another build{holder} is writing to this output. "
        "Wait for it, stop it, or choose another output."
    )


def _lock_file(folder: LocalFolder) -> FileLock | None:
    """Returns the acquired lock, or None where files cannot be locked."""
    lock = FileLock(folder.path / WORK / LOCK, fallback_to_soft=False, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise _busy(folder) from None
    except OSError as error:
        if is_disk_full(error):
            raise
        return None
    return lock


def _is_plain(folder: LocalFolder) -> bool:
    name = f"{WORK}/probe"
    folder.remove(name)
    probe: Path = folder.path / name
    try:
        folder.make(f"{name}/before")
        folder.write(f"{name}/before/file", b"ab")
        with open(probe / "before/file", "r+b") as file:
            file.write(b"c")
        os.rename(probe / "before", probe / "after")
        return (probe / "after/file").read_bytes() == b"cb"
    except OSError as error:
        if is_disk_full(error):
            raise
        return False
    finally:
        folder.remove(name)


class _Lease:
    def __init__(self, folder: Folder, renew_seconds: float) -> None:
        self._folder, self._period, self._token = folder, renew_seconds, secrets.token_hex(8)
        self._stopped = threading.Event()
        self._wait_for_holder()
        folder.make(WORK)
        self._thread = threading.Thread(target=self._renew, name="graphbuild-lease", daemon=True)
        try:
            self._write()
        except OSError as error:
            if is_disk_full(error):
                folder.remove(f"{WORK}/{LEASE}")
            raise
        time.sleep(SETTLE_SECONDS)  # Of two builds that start together, the last to write stays.
        if not self.is_held():
            raise _busy(folder)
        with starting_threads():
            self._thread.start()

    def is_held(self) -> bool:
        for _ in range(3):  # On a mounted store, a renewal may be half written.
            if lease := self._read():
                return lease.get("token") == self._token
            time.sleep(SETTLE_SECONDS)
        return False

    def stop(self) -> None:
        self._stopped.set()
        _given_up.add(self._token)
        self._thread.join()

    def _read(self) -> dict[str, Any] | None:
        return from_json(self._folder.read(f"{WORK}/{LEASE}"))

    def _write(self) -> None:
        lease = {"token": self._token, "host": _host(), "pid": os.getpid(), "at": time.time()}
        self._folder.write(f"{WORK}/{LEASE}", to_json(lease))

    def _wait_for_holder(self) -> None:
        """Raises if another build renews its lease while we watch. Clocks need not agree."""
        lease = self._read()
        if lease is None or lease.get("token") in _given_up:
            return
        if lease.get("host") == _host() and _is_dead(lease.get("pid")):
            return
        holder = f" (process {lease.get('pid')} on {str(lease.get('host')).partition(' ')[0]})"
        wait = MISSED_RENEWALS * self._period
        log.info("Waiting up to %.0f s to see if another build%s is alive.", wait, holder)
        expiry = time.monotonic() + wait
        while time.monotonic() < expiry:
            time.sleep(self._period / 6)
            if self._read() not in (lease, None):
                raise _busy(self._folder, holder)

    def _renew(self) -> None:
        def listen(done: float | None, edges: int) -> None:
            if self._stopped.is_set():
                raise Cancelled

        with listening(listen), suppress(Cancelled):
            while not self._stopped.wait(self._period):
                with suppress(OSError, GraphBuildError):
                    if not self.is_held():
                        return
                    self._write()


def _host() -> str:
    """Names the machine and its namespace of process IDs, within which an ID is unique."""
    try:
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def _is_dead(pid: Any) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except (OSError, TypeError):
        pass
    return False
