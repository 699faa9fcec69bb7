"""A `.npy` file of known shape, filled in any order by any thread without being mapped."""

import math
from pathlib import Path
from typing import Any

import numpy as np


class NpyFile:
    def __init__(self, path: Path, dtype: Any, shape: tuple[int, ...]) -> None:
        self.path, self.dtype = path, np.dtype(dtype)
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": tuple(map(int, shape))}
        with open(path, "wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            self._data_start = file.tell()
            self.size = file.truncate(self._data_start + math.prod(shape) * self.dtype.itemsize)

    def write(self, start: int, values: np.ndarray) -> None:
        """Stores `values` from position `start` of the flattened array."""
        with open(self.path, "r+b") as file:
            if file.seek(0, 2) != self.size:  # Writing on would hide the loss behind zeros.
                raise OSError(f"{self.path} was cut short. Run the same command again.")
            file.seek(self._data_start + start * self.dtype.itemsize)
            file.write(np.ascontiguousarray(values, self.dtype).reshape(-1).data)


def sizes_of(*files: NpyFile) -> dict[Path, int]:
    return {file.path: file.size for file in files}
