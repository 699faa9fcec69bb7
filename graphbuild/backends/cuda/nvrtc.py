"""NVIDIA's compiler, from the wheel that suits the driver.

CuPy's own loader takes the newest NVRTC, even if the driver is older, and misses a wheel that is
only on PYTHONPATH.
"""

import ctypes
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def wheel_nvrtc(driver_major: int) -> "Nvrtc | None":
    """The newest on `sys.path` whose code this version of CUDA loads; None if there is none."""
    for major in range(driver_major, 11, -1):
        for folder in sys.path:
            for path in Path(folder, "nvidia").glob(f"*/lib/libnvrtc.so.{major}"):
                return Nvrtc(path)
    return None


def _strings(values: Sequence[bytes]) -> Any:
    return (ctypes.c_char_p * len(values))(*values)


class Nvrtc:
    """The calls of `cupy.cuda.nvrtc` that `compiler` makes."""

    def __init__(self, path: Path) -> None:
        # NVRTC opens its builtins by name, and the wheel's folder is on no search path.
        self._builtins = [ctypes.CDLL(str(p)) for p in path.parent.glob("libnvrtc-builtins.so.*")]
        self._library = ctypes.CDLL(str(path))

    def _call(self, name: str, *args: Any) -> None:
        if status := self._library[f"nvrtc{name}"](*args):
            raise RuntimeError(f"nvrtc{name} returned {status}")

    def _get(self, what: str, program: Any) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"Get{what}Size", program, ctypes.byref(size))
        data = ctypes.create_string_buffer(size.value)
        self._call(f"Get{what}", program, data)
        return data.raw

    def getVersion(self) -> tuple[int, int]:
        major, minor = ctypes.c_int(), ctypes.c_int()
        self._call("Version", ctypes.byref(major), ctypes.byref(minor))
        return major.value, minor.value

    def getSupportedArchs(self) -> tuple[int, ...]:
        archs = (ctypes.c_int * 256)()
        self._call("GetSupportedArchs", archs)
        return tuple(filter(None, archs))

    def createProgram(
        self, source: str, name: str, headers: list[bytes], names: list[bytes]
    ) -> Any:
        program = ctypes.c_void_p()
        files = len(headers), _strings(headers), _strings(names)
        self._call("CreateProgram", ctypes.byref(program), source.encode(), name.encode(), *files)
        return program

    def compileProgram(self, program: Any, options: list[str]) -> None:
        self._call("CompileProgram", program, len(options), _strings([o.encode() for o in options]))

    def getCUBIN(self, program: Any) -> bytes:
        return self._get("CUBIN", program)

    def getPTX(self, program: Any) -> bytes:
        return self._get("PTX", program)

    def getProgramLog(self, program: Any) -> str:
        return self._get("ProgramLog", program).rstrip(b"\0").decode()

    def destroyProgram(self, program: Any) -> None:
        self._call("DestroyProgram", ctypes.byref(program))
