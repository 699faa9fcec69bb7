"""The hardware and versions that a measurement belongs to."""

import os
import platform
from importlib.metadata import distributions
from pathlib import Path

from graphbuild import __version__
from graphbuild.backends import open_backend

PEERS = ("faiss-cpu", "faiss-gpu", "pynndescent", "semhash", "sparse_dot_topn")
PACKAGES = ("numpy", "pyarrow", *PEERS)


def core_count() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def machine(threads: int) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    versions = [
        f"{name} {found.version}" for name in PACKAGES for found in distributions(name=name)
    ]
    return (
        f"{models[0] if models else platform.machine()}, {open_backend('cpu').name} kernels, "
        f"{threads} threads; graphbuild {__version__}, Python {platform.python_version()}, "
        + ", ".join(versions)
    )
