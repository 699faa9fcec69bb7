"""Checks the kernels of approximate lists."""

from typing import TypeVar

import numpy as np

from graphbuild.backends.cuda.device import GpuFullError
from graphbuild.backends.cuda.selfcheck.cases import clustered, same, space_of
from graphbuild.backends.meetings import (
    ASKS,
    FRESH,
    LISTED,
    ROLE_BITS,
    Links,
    Meetings,
    Members,
    positions_of,
)
from graphbuild.backends.protocol import Backend, Groups
from graphbuild.native._cpu import LOTS, NO_ENTRY
from graphbuild.vectors.stack import Stack

Held = TypeVar("Held")
_COUNT, _WIDTH, _SIZE, _K = 150, 48, 8, 3
_LINKS = Links(used=3, listed=5, first_listed=20, begin=2, end=10)


def check_lists(gpu: Backend) -> None:
    rng, cpu = np.random.default_rng(0), gpu.host
    space = space_of(Stack.of_array(clustered(rng, _COUNT, 2).astype(np.float32)), _WIDTH)
    codes, nodes = space.codes.read(0, _COUNT), np.arange(_COUNT)
    same("finding leaders", *([b.nearest_leaders(codes[:9], codes[9:], 3)] for b in (gpu, cpu)))

    groups = Groups(nodes, np.array([0, _COUNT]), codes=space.codes)
    roles = rng.choice([ASKS, ASKS, ASKS | LISTED], _COUNT) | FRESH
    leaves = _tiles(
        [(nodes << ROLE_BITS | roles)[part] for part in (nodes % 9 > 0, nodes % 9 == 0)]
    )
    plain = Members(codes, np.empty(0), rest=_WIDTH - 2, rest_weight=9)
    by_length = plain._replace(lengths=rng.random(_COUNT, np.float32), right_angle=2e4)
    for name, ranking in (("product", by_length), ("distance", plain)):
        members = ranking._replace(lists=np.full((_COUNT, _SIZE), NO_ENTRY))
        kept = _held(gpu.keep_lists(space, groups, ranking, _SIZE))
        kept.write(0, members.lists)
        kept.meet(leaves)
        cpu.meet(members, leaves)
        same(f"ranking leaves by {name}", [kept.read(0, _COUNT)], [members.lists])

    kept.join(_LINKS)
    cpu.meet(members, _linked(members.lists))
    same("joining locally", [kept.read(0, _COUNT)], [members.lists])

    heads = positions_of(members.lists)[:, : _K + 1]
    scores = space.scores(nodes.repeat(_K + 1), heads.ravel()).reshape(heads.shape)
    order = np.argsort(-scores, axis=1)[:, :_K]
    true = (np.take_along_axis(column, order, axis=1) for column in (heads, scores))
    same("scoring shortlists", _held(kept.scored((0, _COUNT), _K + 1, _K))[:2], true)


def _held(upload: Held | None) -> Held:
    if upload is None:
        raise GpuFullError("it has no room for its self-check. Stop what else is using it.")
    return upload


def _tiles(members: list[np.ndarray]) -> Meetings:
    return Meetings(np.concatenate(members).astype(np.uint32), np.cumsum([0, *map(len, members)]))


def _linked(lists: np.ndarray) -> Meetings:
    links, tiles = lists[:, : _LINKS.used], []
    for centre in (at for at in range(_COUNT) if _LINKS.begin <= at % LOTS < _LINKS.end):
        own, is_to_centre = positions_of(links[centre]), positions_of(links) == centre
        others = is_to_centre.nonzero()[0][np.argsort(links[is_to_centre] >> 32, kind="stable")]
        others = others[~np.isin(others, own)]
        listed = np.append(own, others[others >= _LINKS.first_listed])[: _LINKS.listed]
        every = np.append(own, others)
        tiles.append(every << ROLE_BITS | ASKS | FRESH | LISTED * np.isin(every, listed))
    return _tiles(tiles)
