"""Counts the filter's instructions in the machine code that NVRTC makes. It needs no GPU."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from pathlib import Path
from typing import Any

from graphbuild.backends.cuda.compiler import compile_kernels
from graphbuild.backends.cuda.filtering import filter_kernel
from graphbuild.backends.cuda.tile import STEP

_LINE = re.compile(r"^(\.L\w+):|/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", re.M)
_TENSOR = re.compile(r"\bIG?MMA\b")
PER_WGMMA = 16  # A warp's share of one `wgmma` is the work of so many `mma.sync`.


def find_nvdisasm() -> str | None:
    """From NVIDIA's wheel, or else from the CUDA toolkit."""
    wheels = (path for root in sys.path for path in Path(root).glob("nvidia/*/bin/nvdisasm"))
    return next(map(str, wheels), None) or shutil.which("nvdisasm")


def disassembled(nvrtc: Any, nvdisasm: str, target: str) -> dict[str, str]:
    """Each kernel's SASS."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compile_kernels(nvrtc, target)[0])
        file.flush()
        listing = subprocess.run([nvdisasm, "-c", file.name], capture_output=True, check=True)
    _, *parts = re.split(r"^\.text\.(\w+):", listing.stdout.decode(), flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def tile(kernels: dict[str, str], width: int) -> list[str]:
    """What a warp runs for a tile with no hit, with its copies for the next tile."""
    sass, copies = kernels[filter_kernel(width)], min(width, STEP) // 16
    # One step also copies the terms, loads them, and votes on whether there is a hit.
    terms, loads, votes = (1, 8, 4) if "IGMMA" in sass else (2, 16, 1)
    last = loop(sass, {"LDGSTS": copies + terms, "LDS.128": loads, "VOTE.ANY": votes})
    return last + loop(sass, {"LDGSTS": copies}) * (-(-width // STEP) - 1)


def tensor_share(code: list[str]) -> float:
    """Of the instructions, with each `wgmma` counted as the `mma.sync` that it stands for."""
    found = [match[0] for match in map(_TENSOR.search, code) if match]
    products = found.count("IMMA") + PER_WGMMA * found.count("IGMMA")
    return products / (products + len(code) - len(found))


def loop(sass: str, wanted: dict[str, int]) -> list[str]:
    """The shortest way from the first tensor-core instruction back to it, and through at least so
    many of each instruction that is named."""
    code: list[str] = []
    labels = {}
    for label, instruction in _LINE.findall(sass):
        if label:
            labels[label] = len(code)
        else:
            code.append(instruction)

    def following(at: int) -> list[int]:
        jump = re.search(r"\bBRA\b.*`\((\S+)\)", code[at])
        always = re.match(r"(BRA `|EXIT|RET)", code[at])
        return [at + 1] * (not always) + ([labels[jump[1]]] if jump else [])

    first = next(at for at, instruction in enumerate(code) if _TENSOR.search(instruction))
    paths, seen = deque([([first], tuple(wanted.values()))]), set()
    while paths:
        path, lacking = paths.popleft()
        found = (name in code[path[-1]] for name in wanted)
        lacking = tuple(max(0, n - one) for n, one in zip(lacking, found, strict=True))
        for at in following(path[-1]):
            if at == first and not any(lacking):
                return [code[step] for step in path]
            if (at, lacking) not in seen and first != at < len(code):
                seen.add((at, lacking))
                paths.append(([*path, at], lacking))
    raise ValueError(f"the tensor-core instructions are in no loop with {wanted}")
