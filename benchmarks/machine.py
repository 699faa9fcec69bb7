"""The hardware and versions that a measurement belongs to."""

import platform
from importlib.metadata import distributions
from pathlib import Path

from graphbuild.backends import open_backend

PACKAGES = ("numpy", "pyarrow", "faiss-cpu", "faiss-gpu")


def machine(threads: int) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    versions = [
        f"{name} {found.version}" for name in PACKAGES for found in distributions(name=name)
    ]
    return (
        f"{models[0] if models else platform.machine()}, {open_backend('cpu').name} kernels, "
        f"{threads} threads; Python {platform.python_version()}, {', '.join(versions)}"
    )
