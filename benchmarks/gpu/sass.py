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

_LINE = re.compile(r"^(\.L\w+):|/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", re.M)


def find_nvdisasm() -> str | None:
    """From NVIDIA's wheel, or else from the CUDA toolkit."""
    wheels = (path for root in sys.path for path in Path(root).glob("nvidia/*/bin/nvdisasm"))
    return next(map(str, wheels), None) or shutil.which("nvdisasm")


def disassembled(nvrtc: Any, nvdisasm: str, arch: int) -> dict[str, str]:
    """Each kernel's SASS."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compile_kernels(nvrtc, f"sm_{arch}")[0])
        file.flush()
        listing = subprocess.run([nvdisasm, "-c", file.name], capture_output=True, check=True)
    _, *parts = re.split(r"^\.text\.(\w+):", listing.stdout.decode(), flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def tile_loop(sass: str) -> list[str]:
    """The shortest way from the first tensor-core instruction back to it: a tile with no hit."""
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

    first = next(at for at, instruction in enumerate(code) if "IMMA" in instruction)
    paths, seen = deque([[first]]), set()
    while paths:
        path = paths.popleft()
        for at in following(path[-1]):
            if at == first:
                return [code[step] for step in path]
            if at not in seen and at < len(code):
                seen.add(at)
                paths.append([*path, at])
    raise ValueError("the tensor-core instructions are in no loop")
