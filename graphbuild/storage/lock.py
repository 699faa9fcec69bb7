"""Keeps a second build out of an output: by a lease, and a file lock where there are any."""

import os
import secrets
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
from graphbuild.storage.processes import host, is_dead
from graphbuild.storage.records import from_json, to_json

LOCK = "graphbuild.lock"
LEASE = "graphbuild.lease"
MISSED_RENEWALS = 5  # A lease that goes this long unrenewed belongs to a build that is gone.
SETTLE_SECONDS = 0.2
_given_up: set[str] = set()  # This process's old leases, which an outage may have left behind.


class Lock:
    """Held from construction to `release`. Also finds out whether the folder is a plain disk.

    A file lock refuses a second build at once. But object stores have none, and on NFS, Lustre and
    mounted stores it may reach only one machine. So the holder also keeps rewriting a lease.
    """

    def __init__(self, folder: Folder, renew_seconds: float) -> None:
        self._folder = folder
        self._file: FileLock | None = None
        self._lease: _Lease | None = None
        self.plain = False  # Whether files can be changed in place, and folders renamed.
        try:
            if isinstance(folder, LocalFolder):
                folder.make("")
                (folder.path / WORK).mkdir(0o700, exist_ok=True)  # It holds IDs and edges.
                self._file = _lock_file(folder)
            self._lease = _Lease(folder, renew_seconds, exclusive=self._file is not None)
            self.plain = isinstance(folder, LocalFolder) and _is_plain(folder)
            self._lease.in_place = self.plain
            if not self.plain:
                self._close()
        except BaseException as error:
            # Remove a work folder that was made for this lock alone.
            ours = {LOCK, LEASE} if self._lease else {LOCK}
            unused = bool(self._file or is_disk_full(error)) and set(folder.names(WORK)) <= ours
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
    def __init__(self, folder: Folder, renew_seconds: float, exclusive: bool) -> None:
        """With `exclusive`, only one of two builds can create a file, as on any disk with locks."""
        self._folder, self._period, self._token = folder, renew_seconds, secrets.token_hex(8)
        self._stopped = threading.Event()
        self.in_place = False  # Whether a renewal can leave the file whole, even on a full disk.
        seen = self._read()
        self._wait_for_holder(seen)
        folder.make(WORK)
        self._thread = threading.Thread(target=self._renew, name="graphbuild-lease", daemon=True)
        try:
            if not (exclusive and self._create(seen)):
                self._write()
                time.sleep(SETTLE_SECONDS)  # Of two that start together, the last to write stays.
        except OSError as error:
            if is_disk_full(error):
                folder.remove(f"{WORK}/{LEASE}")
            raise
        if not self.is_held():
            raise _busy(folder)
        try:
            with starting_threads():
                self._thread.start()
        except BaseException:
            folder.remove(f"{WORK}/{LEASE}")
            raise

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

    def _record(self) -> bytes:
        lease = {"token": self._token, "host": host(), "pid": os.getpid(), "at": time.time_ns()}
        return to_json(lease)

    def _create(self, seen: dict[str, Any] | None) -> bool:
        """False if the file is there already. Refuses if another build has just written it."""
        try:
            with open(f"{self._folder}/{WORK}/{LEASE}", "xb") as file:
                file.write(self._record())
        except FileExistsError:
            if self._read() not in (seen, None):
                raise _busy(self._folder) from None
            return False
        return True

    def _write(self) -> None:
        if not self.in_place:
            return self._folder.write(f"{WORK}/{LEASE}", self._record())
        with open(f"{self._folder}/{WORK}/{LEASE}", "r+b") as file:
            file.write(self._record())  # Every record has the same length.

    def _wait_for_holder(self, lease: dict[str, Any] | None) -> None:
        """Raises if another build renews its lease while we watch. Clocks need not agree."""
        if lease is None or lease.get("token") in _given_up:
            return
        if lease.get("host") == host() and is_dead(lease.get("pid")):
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
