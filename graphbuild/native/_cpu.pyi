from collections.abc import Sequence
from enum import Enum
from typing import Any, overload

import numpy as np

from graphbuild.backends.protocol import Members, Space, Tiles

STRIP_PAIRS: int
NO_ENTRY: int
LONGEST_SHORTLIST: int
LOTS: int
BLOCK_BYTES: int

class Centres:
    def __init__(self, begin: int, end: int, /) -> None: ...

class State(Enum):
    ENDED = 0
    FULL = 1
    PAUSED = 2

def narrow(type: int, values: np.ndarray, bits: np.ndarray) -> bool: ...
def block_sums(data: np.ndarray, sums: np.ndarray, /) -> None:
    """The CRC-32C of each block of bytes. The last block may be short."""

class Checks:
    def __init__(self, sums: np.ndarray, size: int, message: str, /) -> None: ...

class Table:
    @overload
    def __init__(
        self, pages: np.ndarray | None, file: int, count: int, width: int, item_bytes: int
    ) -> None: ...
    @overload
    def __init__(self, pieces: list[tuple[Any, ...]], width: int, item_bytes: int, /) -> None: ...
    def read(self, start: int, rows: np.ndarray, /) -> None: ...
    def take(self, indices: np.ndarray, rows: np.ndarray, /) -> None: ...
    def put(self, file: int, indices: np.ndarray, rows: np.ndarray, /) -> None: ...

class Sparse:
    def __init__(self, places: Any, entries: Any, /) -> None: ...

def fold(table: Any, nodes: np.ndarray, scale: float, width: int, codes: np.ndarray, /) -> None: ...
def rough_scores(
    metric: Any, table: Any, some: np.ndarray, others: np.ndarray, scores: np.ndarray, /
) -> None: ...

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
def quantise(points: np.ndarray, scale: float, codes: np.ndarray, /) -> float: ...
def quantise_fine(points: np.ndarray, scale: float, codes: np.ndarray, width: int, /) -> float: ...
def nearest(isa: str, codes: np.ndarray, centroids: np.ndarray, cells: np.ndarray, /) -> None: ...
def margins(codes: np.ndarray, centroids: np.ndarray, own: int, least: np.ndarray) -> None: ...
def add_codes(codes: np.ndarray, cells: np.ndarray, sums: np.ndarray, /) -> None: ...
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
def nearest_leaders(
    isa: str, codes: np.ndarray, leaders: np.ndarray, fan: int, nearest: np.ndarray, /
) -> None: ...
def meet(
    isa: str, all: Members, members: np.ndarray, starts: np.ndarray, leaf: int, fan: int, /
) -> int: ...
def group_members(
    cells: np.ndarray, roles: np.ndarray, starts: np.ndarray, members: np.ndarray, /
) -> None:
    """Makes a tile for each cell, of the positions that name it and have a role. All are fresh."""

def claim_slots(
    members: np.ndarray, starts: np.ndarray, claimed: np.ndarray, room: int, /
) -> tuple[int, int]:
    """Marks the positions of as many tiles as surely fit. Returns how many, and the room left."""

def count_links(keys: np.ndarray, used: int, centres: Centres, counts: np.ndarray, /) -> None: ...
def reverse_links(
    keys: np.ndarray,
    start: int,
    used: int,
    centres: Centres,
    first: int,
    ends: np.ndarray,
    reversed: np.ndarray,
    /,
) -> None: ...
def link_tiles(
    keys: np.ndarray,
    start: int,
    used: int,
    centres: Centres,
    ends: np.ndarray,
    reversed: np.ndarray,
    listed: int,
    first_listed: int,
    fresh: int,
    /,
) -> tuple[np.ndarray, np.ndarray, int]: ...
def scores(
    metric: object, rows: object, src: np.ndarray, dst: np.ndarray, out: np.ndarray, /
) -> None: ...
