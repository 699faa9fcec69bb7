from collections.abc import Sequence
from enum import Enum

import numpy as np

from graphbuild.backends.protocol import Space, Tiles

STRIP_PAIRS: int

class State(Enum):
    ENDED = 0
    FULL = 1
    PAUSED = 2

class Table:
    def __init__(
        self, pages: np.ndarray | None, file: int, count: int, width: int, item_bytes: int
    ) -> None: ...
    def take(self, indices: np.ndarray, rows: np.ndarray, /) -> None: ...
    def put(self, file: int, indices: np.ndarray, rows: np.ndarray, /) -> None: ...

class Join:
    done: float
    filtered: int
    scored: int
    filter_seconds: float
    score_seconds: float
    def __init__(self, isa: str, /) -> None: ...
    def start(self, space: Space, tiles: Tiles, /) -> None: ...
    def advance(
        self, src: np.ndarray, dst: np.ndarray, weight: np.ndarray, count: int, /
    ) -> tuple[State, int]: ...

class Best:
    held: int
    def __init__(self, space: Space, owners: np.ndarray, k: int, /) -> None: ...
    def offer(self, src: np.ndarray, dst: np.ndarray, weights: np.ndarray, /) -> None: ...
    def read(self, sizes: np.ndarray, nodes: np.ndarray, weights: np.ndarray, /) -> None: ...

def instruction_sets() -> list[str]: ...
def crowding(space: Space, tiles: Tiles, counts: np.ndarray, /) -> None: ...
def unit_rows(rows: np.ndarray, units: np.ndarray, /) -> None: ...
def centred_units(
    rows: np.ndarray, centre: np.ndarray, units: np.ndarray, squares: np.ndarray, /
) -> None: ...
def quantise(points: np.ndarray, codes: np.ndarray, count: int, width: int, /) -> float: ...
def quantise_fine(points: np.ndarray, scale: float, codes: np.ndarray, width: int, /) -> float: ...
def nearest(isa: str, codes: np.ndarray, centroids: np.ndarray, cells: np.ndarray, /) -> None: ...
def polytope_keys(
    isa: str, codes: np.ndarray, directions: np.ndarray, blocks: Sequence[int], keys: np.ndarray, /
) -> None: ...
def unpack_runs(
    runs: np.ndarray,
    lows: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    directed: bool,
    src: np.ndarray,
    dst: np.ndarray,
    /,
) -> None: ...
def link(
    src: np.ndarray, dst: np.ndarray, start: int, band: np.ndarray, filled: np.ndarray, /
) -> None:
    """Adds entries to the links of the nodes from `start` on, in each half that has room."""

def nearest_linked(
    isa: str, links: Table, fine: Table, nodes: np.ndarray, count: int, out: np.ndarray, /
) -> None: ...
def scores(
    metric: object, rows: object, src: np.ndarray, dst: np.ndarray, out: np.ndarray, /
) -> None: ...
