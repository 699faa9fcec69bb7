"""csrc/export. Node numbers are int32; an array of the wrong size raises IndexError."""

import numpy as np

ENTRY_BYTES: int
LINE_OVERHEAD: int
MORE_DIGITS: int
LINK_BYTES: int
STRENGTH_UNIT: float
WAITING: int
KEPT: int
DROPPED: int

def unite(parent: np.ndarray, src: np.ndarray, dst: np.ndarray) -> None: ...
def unite_small(
    parent: np.ndarray, sizes: np.ndarray, most: int, src: np.ndarray, dst: np.ndarray
) -> None: ...
def flatten(parent: np.ndarray, sizes: np.ndarray) -> None: ...
def hold_undecided(
    fates: np.ndarray,
    ranks: np.ndarray,
    src: np.ndarray,
    dst: np.ndarray,
    cut: int,
    keys: np.ndarray,
) -> int: ...
def discard_decided(fates: np.ndarray, keys: np.ndarray) -> int: ...
def drop_followers(fates: np.ndarray, keys: np.ndarray, more: np.ndarray) -> None: ...
def decide(fates: np.ndarray, keys: np.ndarray, cut: int) -> int: ...
def count_nodes(counts: np.ndarray, nodes: np.ndarray) -> None: ...
def sum_weights(sums: np.ndarray, nodes: np.ndarray, weight: np.ndarray) -> None: ...
def deal(
    band_of: np.ndarray,
    bounds: np.ndarray,
    entries: np.ndarray,
    held: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    weight: np.ndarray,
) -> int: ...
def sort_band(
    entries: np.ndarray,
    indptr: np.ndarray,
    first_row: int,
    nodes: int,
    scale: np.ndarray | None,
    keys: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
) -> None: ...

class Names:
    nbytes: int
    shortest: int
    longest: int
    def __len__(self) -> int: ...
    def __getitem__(self, number: int, /) -> bytes: ...
    def reserve(self, count: int, /) -> None: ...
    def count_shared(self, split: int, /) -> int: ...
    def append_integers(self, ids: np.ndarray, /) -> None: ...
    def append_strings(self, data: np.ndarray, offsets: np.ndarray, /) -> None: ...
    def find_all(self, wanted: Names, numbers: np.ndarray) -> None: ...
    def first_difference(self, other: Names, /) -> int: ...
    def order(self, numbers: np.ndarray) -> None: ...

def find_tsv_obstacle(names: Names, /) -> tuple[int, str]: ...
def format_edges(
    names: Names,
    src: np.ndarray,
    dst: np.ndarray,
    weight: np.ndarray,
    both_ways: bool,
    relative: bool,
    lines: np.ndarray,
) -> int: ...
def parse_edges(lines: bytes, /) -> tuple[int, list[tuple[str, str, float]]]: ...
def parse_links(names: Names, lines: bytes, /) -> tuple[int, bytes]: ...

class Shortlists:
    def __init__(self, first_seed: int, room: np.ndarray, limit: int, /) -> None: ...
    def offer(
        self, seeds: np.ndarray, neighbors: np.ndarray, weight: np.ndarray, ranks: np.ndarray, /
    ) -> None: ...

class Examples:
    names: Names
    seeds: int
    records: int
    replaced: int
    own_weights: int
    problem: str
    nbytes: int
    def __init__(self, id_feature: str, descriptor: int, /) -> None: ...
    def index(self, block: bytearray, labeled: bool, /) -> int: ...
    def pack(
        self,
        lists: Shortlists,
        seed: int,
        stop: int,
        by_rank: np.ndarray,
        counts: np.ndarray,
        enough: int,
        most: int,
    ) -> tuple[int, bytes]: ...
