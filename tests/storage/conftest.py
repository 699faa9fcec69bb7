import os
import secrets

import pytest

from tests.storage.server import Server


@pytest.fixture(scope="package")
def running(tmp_path_factory):
    pytest.importorskip("s3fs")
    server = Server(tmp_path_factory.mktemp("s3"))
    yield server
    server.stop()


@pytest.fixture
def server(running, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in running.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("fsspec.config.conf", {})
    running.start()
    return running


@pytest.fixture
def s3(server):
    """A client of the tests' own."""
    import s3fs

    return s3fs.S3FileSystem(endpoint_url=server.endpoint, use_listings_cache=False)


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := f"bucket-{secrets.token_hex(4)}")
    return name
