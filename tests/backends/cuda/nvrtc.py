"""NVRTC without CuPy: the calls of `cupy.cuda.nvrtc` that the compiler makes, on NVIDIA's wheel."""

import ctypes
from pathlib import Path

import pytest


def load_nvrtc():
    """CuPy's own binding where it is installed."""
    try:
        from cupy.cuda import nvrtc
    except ImportError:
        folders = pytest.importorskip("nvidia").__path__
        found = [path for folder in folders for path in Path(folder).glob("*/lib/libnvrtc.so.*")]
        if not found:
            pytest.skip("nvidia-cuda-nvrtc-cu12 is not installed")
        return Nvrtc(found[0])
    return nvrtc


def _strings(values):
    return (ctypes.c_char_p * len(values))(*values)


class Nvrtc:
    def __init__(self, path):
        # NVRTC opens its builtins by name, and the wheel's folder is on no search path.
        self._builtins = [ctypes.CDLL(str(p)) for p in path.parent.glob("libnvrtc-builtins.so.*")]
        self._library = ctypes.CDLL(str(path))

    def _call(self, name, *args):
        if status := self._library[f"nvrtc{name}"](*args):
            raise RuntimeError(f"nvrtc{name} returned {status}")

    def _get(self, what, program):
        size = ctypes.c_size_t()
        self._call(f"Get{what}Size", program, ctypes.byref(size))
        data = ctypes.create_string_buffer(size.value)
        self._call(f"Get{what}", program, data)
        return data.raw[:-1]

    def getVersion(self):
        major, minor = ctypes.c_int(), ctypes.c_int()
        self._call("Version", ctypes.byref(major), ctypes.byref(minor))
        return major.value, minor.value

    def getSupportedArchs(self):
        archs = (ctypes.c_int * 256)()
        self._call("GetSupportedArchs", archs)
        return tuple(filter(None, archs))

    def createProgram(self, source, name, headers, names):
        program = ctypes.c_void_p()
        files = len(headers), _strings(headers), _strings(names)
        self._call("CreateProgram", ctypes.byref(program), source.encode(), name.encode(), *files)
        return program

    def compileProgram(self, program, options):
        self._call("CompileProgram", program, len(options), _strings([o.encode() for o in options]))

    def getCUBIN(self, program):
        return self._get("CUBIN", program)

    def getPTX(self, program):
        return self._get("PTX", program)

    def getProgramLog(self, program):
        return self._get("ProgramLog", program).decode()

    def destroyProgram(self, program):
        self._call("DestroyProgram", ctypes.byref(program))
