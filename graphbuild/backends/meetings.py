"""The part of the protocol for approximate lists: tiles of members, and their shortlists."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

FRESH, LISTED, ASKS, ROLE_BITS = 1, 2, 4, 3


class Meetings(NamedTuple):
    """Tiles in which each member that ASKS meets each that is LISTED, if either is FRESH."""

    members: np.ndarray  # uint32: a node's position among the cells, and then its roles.
    starts: np.ndarray  # int64: where each tile starts in `members`, and then the end.
    # If set, a large tile is split by k-means into leaves of about so many listed members,
    leaf: int = 0
    fan: int = 1  # and each member is in so many of them.


class Members(NamedTuple):
    """What meetings read and change: a code and a shortlist for each position, or for each slot.

    A shortlist is ascending int64 keys, padded with NO_ENTRY. A key's high half is a rank, which
    is the squared distance of two codes. Its low half is 4 x the entry's position, plus a stamp.
    """

    codes: np.ndarray
    lists: np.ndarray
    slots: np.ndarray | None = None  # int32: each position's row in those two, if not its own.
    stamp: int = 0  # Of the entries that are found now, modulo 4.
    # Under the inner product a rank follows (squared distance - `right_angle`) x entry's length.
    lengths: np.ndarray | None = None  # float32, by position.
    right_angle: float = 0.0
    # Each step of a code's value at `rest`, the length that it leaves out, adds so much to a rank.
    rest: int = 0
    rest_weight: int = 0


def positions_of(keys: np.ndarray) -> np.ndarray:
    """Of the entries with these keys. That of NO_ENTRY is beyond all."""
    return keys.view(np.uint32)[..., ::2] >> 2


class Links(NamedTuple):
    """A local join. A centre's tile has the nodes that it lists, and those that list it."""

    used: int  # The entries of each shortlist that are links.
    listed: int  # The most members of a tile that are listed: the centre's nearest.
    first_listed: int  # Under `against`, the first position of the second set.
    begin: int  # The centres are the positions whose lot is in this range.
    end: int


class Scored(NamedTuple):
    """Each shortlist's best entries by their scores."""

    positions: np.ndarray  # Beyond all where a list is too short.
    scores: np.ndarray  # float32, within the metric's error.
    tied: np.ndarray  # Whether a list has another entry that float64 might prefer.


class KeptLists(Protocol):
    """Shortlists on a device, as in `Members` but with no stamps. A lost device raises RedoTask."""

    def write(self, start: int, keys: np.ndarray) -> None: ...

    def read(self, start: int, stop: int) -> np.ndarray: ...

    def take(self, positions: np.ndarray) -> np.ndarray: ...

    def words(self, positions: range | np.ndarray, words: Sequence[int]) -> np.ndarray:
        """Only these uint32 halves of the lists' keys."""

    def meet(self, tiles: Meetings) -> None:
        """Splits no tile into leaves."""

    def join(self, rule: Links) -> None:
        """Every member of its tiles is FRESH."""

    def scored(self, span: tuple[int, int], length: int, k: int) -> Scored | None:
        """The best `k` of each list's first entries. None if the device does not hold the rows."""
