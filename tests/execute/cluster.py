"""A cluster on loopback, started as a user starts one: `dask scheduler` and `dask worker`."""

import json
import os
import subprocess
import sys
import time

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return result


class Cluster:
    def __init__(self, folder):
        import distributed

        self._folder, self.workers = folder, []
        note = folder / "scheduler.json"
        self.scheduler = self._dask("scheduler", "--port", "0", "--scheduler-file", note)
        wait_until(lambda: note.exists() and note.read_text().endswith("}"))
        self.address = json.loads(note.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)

    def restore(self, count):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        for _ in range(count - len(self.workers)):
            options = ["--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
            self.workers.append(self._dask("worker", self.address, *options))
        wait_until(lambda: len(self.client.nthreads()) == count)

    def close(self):
        self.client.close()
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def _dask(self, *words):
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(
                map(os.path.abspath, sys.path)
            ),  # Tasks are defined in the tests.
            "DASK_TEMPORARY_DIRECTORY": str(self._folder),
            "OPENBLAS_NUM_THREADS": "1",
        }
        with open(self._folder / "log", "ab") as log:
            command = [sys.executable, "-m", "dask", *words, *LOOPBACK]
            return subprocess.Popen(
                command, cwd=self._folder, env=environment, stdout=log, stderr=log
            )
