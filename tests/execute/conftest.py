import pytest

from tests.execute.cluster import Cluster


@pytest.fixture(scope="package")
def running(tmp_path_factory):
    pytest.importorskip("distributed")
    cluster = Cluster(tmp_path_factory.mktemp("dask"))
    try:
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def cluster(running):
    """A scheduler with two one-thread workers, whatever the last test did to it."""
    running.restore(2)
    return running
