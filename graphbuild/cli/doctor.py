"""`doctor`: what is installed, what this machine offers, and what is wrong."""

import argparse
import sys
from importlib import import_module
from itertools import islice
from typing import Any

from graphbuild.cli.command import Command, Outcome, aligned
from graphbuild.errors import GraphBuildError
from graphbuild.units import human_bytes
from graphbuild.version import __version__

REQUIRED = ("filelock", "numpy", "pyarrow", "threadpoolctl", "tqdm")
COMPILED = ("_io", "_cpu", "_graph", "_export")
FAISS = ("faiss-cpu", "faiss-gpu", "faiss-gpu-cu12", "faiss-gpu-cu11", "faiss")
CUPY = ("cupy-cuda12x", "cupy-cuda13x", "cupy-cuda11x", "cupy")
# Each extra: the distributions of which any one provides it, and what it adds.
EXTRAS = {
    "gpu": (CUPY, "NVIDIA GPUs"),
    "gpu-cu13": (("cupy-cuda13x",), "NVIDIA GPUs with CUDA 13"),
    "tensorflow": (("tensorflow", "tensorflow-cpu", "tf-nightly"), "tf.data"),
    "delta": (("deltalake",), "Delta tables"),
    "dask": (("distributed",), "--scheduler"),
    "s3": (("s3fs",), "s3:// URLs"),
    "gs": (("gcsfs",), "gs:// URLs"),
    "abfs": (("adlfs",), "abfs:// URLs"),
}


def _installed(names: tuple[str, ...]) -> dict[str, str]:
    """Versions from the packages' metadata, since importing a broken one may crash."""
    from importlib.metadata import distributions

    # Of several copies, Python imports the first.
    return {name: found.version for name in names for found in islice(distributions(name=name), 1)}


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _import_problems() -> list[str]:
    problems = []
    for name in (*REQUIRED, *(f"graphbuild.native.{module}" for module in COMPILED)):
        try:
            import_module(name)
        except ImportError as error:
            remedy = "Install graphbuild again."
            if name == "pyarrow" and _installed(("numpy",)).get("numpy", "").startswith("1."):
                remedy = "Beside NumPy 1, run `pip install 'pyarrow<22'`."
            problems.append(f"{name} does not load ({error}). {remedy}")
    return problems


def _clashes() -> list[str]:
    # conda's `faiss` is the one package behind its faiss-cpu and faiss-gpu, so it is no rival.
    rivals = (list(_installed(FAISS[:-1])), list(_installed(CUPY)))
    return [
        f"{' and '.join(names)} overwrite each other's files. "
        f"Run `pip uninstall {' '.join(names)}`, then install one of them."
        for names in rivals
        if len(names) > 1
    ]


def _machine() -> tuple[dict[str, Any], list[tuple[str, str]]]:
    from graphbuild.backends import open_backend
    from graphbuild.backends.cpu import instruction_sets
    from graphbuild.execute.budget import default_memory
    from graphbuild.execute.limits import default_threads

    data: dict[str, Any] = {
        "instruction_set": open_backend("cpu").name,
        "instruction_sets": instruction_sets(),
        "threads": default_threads(),
        "memory_bytes": default_memory(),
        "gpu": None,
    }
    try:
        data["gpu"] = open_backend("cuda").name
        gpu = f"{data['gpu']}, which passed its check against the CPU"
    except GraphBuildError as error:
        gpu = f"none in use: {error}"
    return data, [
        ("CPU kernels", f"{data['instruction_set']} (of {', '.join(data['instruction_sets'])})"),
        ("Threads", f"{data['threads']} by default"),
        ("Memory", f"{human_bytes(data['memory_bytes'])} by default"),
        ("GPU", gpu),
    ]


def _doctor(args: argparse.Namespace) -> Outcome:
    import platform

    data: dict[str, Any] = {
        "version": __version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "packages": _installed(REQUIRED),
        "extras": {extra: _installed(names) for extra, (names, _) in EXTRAS.items()},
    }
    rows = [
        ("Python", f"{data['python']} ({sys.executable})"),
        ("System", data["platform"]),
        ("Packages", _listed(data["packages"])),
    ]
    problems = _import_problems()
    if not problems:
        machine, machine_rows = _machine()
        data |= machine
        rows += machine_rows
    data["problems"] = problems = problems + _clashes()
    extras = [
        (extra, _listed(found) or f"not installed (for {EXTRAS[extra][1]})")
        for extra, found in data["extras"].items()
    ]
    verdict = "\n".join(f"Problem: {problem}" for problem in problems) or "No problems found."
    text = f"graphbuild {__version__}\n{aligned(rows)}\nExtras\n{aligned(extras)}\n{verdict}"
    return Outcome(data, text, ok=not problems)


DOCTOR = Command(
    "doctor",
    "show what is installed and what this machine offers, and find faults",
    "[--json]",
    "  graphbuild doctor",
    lambda parser: None,
    _doctor,
)
