import os
import subprocess
import sys

import pytest

from graphbuild.execute import gpus


@pytest.mark.parametrize(
    ("count", "listed", "cupy", "device", "workers", "assigned"),
    [
        (3, None, True, "auto", None, ["0", "1", "2"]),
        (3, None, True, "cuda", 2, ["0", "1"]),
        (2, None, True, "cuda", 3, ["0", "1", "0"]),
        (2, "6, GPU-8f,-1,3", True, "auto", None, ["6", "GPU-8f"]),
        (3, None, True, "cuda:1", 2, [None, None]),
        (3, None, True, "cpu", None, [None]),
        (3, None, False, "auto", None, [None]),
        (0, None, True, "auto", 2, [None, None]),
    ],
)
def test_each_worker_gets_the_next_gpu(monkeypatch, count, listed, cupy, device, workers, assigned):
    monkeypatch.setattr(gpus, "driver_count", lambda: count)
    monkeypatch.setattr(gpus, "find_spec", lambda name: cupy)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if listed:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert gpus.assign_gpus(workers, device) == assigned
    assert gpus.local_workers(workers, device) == len(assigned)


@pytest.mark.gpu
@pytest.mark.skipif(not gpus.driver_count(), reason="no GPU")
def test_on_real_gpus_each_worker_sees_one():
    script = "from graphbuild.execute import gpus; print(gpus.driver_count())"
    assigned = gpus.assign_gpus(None, "cuda")
    assert len(set(assigned)) == gpus.driver_count()
    for gpu in assigned:
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": gpu}
        assert int(subprocess.check_output([sys.executable, "-c", script], env=environment)) == 1
