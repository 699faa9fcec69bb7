"""The cluster that `--scheduler local` starts."""

import pytest

distributed = pytest.importorskip("distributed")


@pytest.mark.slow
def test_it_serves_only_a_client_with_its_key(tmp_path):
    from graphbuild.execute.local import local_cluster

    with local_cluster([None], 1, tmp_path) as (address, key, _):
        with distributed.Client(address, security=key, set_as_default=False) as client:
            assert client.submit(abs, -2).result() == 2
            assert all(worker.startswith("tls://") for worker in client.nthreads())
        strangers = {address.replace("tls", "tcp"): None, address: distributed.Security.temporary()}
        for place, security in strangers.items():
            with pytest.raises((OSError, distributed.comm.core.FatalCommClosedError)):
                distributed.Client(place, security=security, timeout=1, set_as_default=False)
