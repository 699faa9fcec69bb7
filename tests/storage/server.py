"""An S3 server on loopback, with made-up keys: MinIO if it is on the PATH, else moto's."""

import os
import shutil
import socket
import subprocess
from http.client import HTTPConnection

import pytest

from tests.execute.cluster import wait_until

KEY, SECRET = "made-up-key", "made/up+secret"


class Server:
    """Keeps its objects and its port when it is stopped and started again."""

    def __init__(self, folder):
        self._folder, self.minio = folder, shutil.which("minio")
        self._running = None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.endpoint = f"http://127.0.0.1:{self._port}"

    @property
    def environment(self):
        """Leaves a client no other place to look for an endpoint or for keys."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "FSSPEC_CONFIG_DIR": str(self._folder / "none"),
            "no_proxy": "127.0.0.1",
        }

    def start(self):
        if self._running:
            return
        if not self.minio:
            moto = pytest.importorskip("moto.server")
            self._running = moto.ThreadedMotoServer("127.0.0.1", self._port, verbose=False)
            self._running.start()
            return
        settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "BROWSER": "off", "UPDATE": "off"}
        environment = {f"MINIO_{name}": value for name, value in settings.items()}
        self._running = subprocess.Popen(
            [self.minio, "server", "--address", f"127.0.0.1:{self._port}", self._folder / "data"],
            env={"HOME": str(self._folder), **environment},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_until(self._is_ready)

    def stop(self):
        running, self._running = self._running, None
        if running and self.minio:
            running.kill()
            running.wait()
        elif running:
            running.stop()

    def _is_ready(self):
        connection = HTTPConnection("127.0.0.1", self._port)
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()
