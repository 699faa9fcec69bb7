"""csrc/graph. An encoder makes one Parquet file, whose nodes are int32 or int64."""

import numpy as np

class Encoder32:
    def __init__(self, portable: bool = False) -> None: ...
    @staticmethod
    def bound(count: int, /) -> int:
        """The room that `row_group` needs for this many edges."""

    def row_group(
        self, src: np.ndarray, dst: np.ndarray, weight: np.ndarray, out: np.ndarray
    ) -> int:
        """Puts the file's next bytes in `out`, and returns how many. Releases the GIL."""

    def footer(self, created_by: str, /) -> bytes: ...

class Encoder64(Encoder32): ...
