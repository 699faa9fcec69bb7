"""Chooses the next step on shortlists, from the misses that the steps so far have left.

Local joins are cheap while they find much. When they stall, probes give them new links, and the
last resort is to compare every pair of codes.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from graphbuild.planning.leaves import LEAF_GROWTH, Shape
from graphbuild.planning.plan import Step
from graphbuild.search.tiles.leaves import Leaves
from graphbuild.search.tiles.local_join import LOTS, LocalJoin
from graphbuild.search.tiles.probes import Probes

FIRST_GAIN = 0.3  # A round of joins on new links is expected to leave this share of the misses.
FADING = 0.55  # Each later round finds this power of what the one before it found,
SHARE_POWER = 0.75  # and a share of a round's centres finds this power of that share.
STALLED = 0.95  # A round that would leave more than this share is not worth trying.
JOINABLE = 0.3  # With more misses than this, the lists are too poor for a join to gain much.
FIRST_PROBES, PROBE_GROWTH = 5000, 2.5  # The nodes that each row meets when all rows first probe.
MOST_PROBED = 0.35  # Probes that cost more than this share of all pairs give way to those.


def next_step(
    steps: Sequence[Step], misses: Sequence[float], allowed: float, shape: Shape, longest: float
) -> Step | None:
    """`misses` is the share that each step has left. None if every pair has met.

    `longest` is the share of the rows, by length, among which most of the misses are.
    """
    leaves = [step for step in steps if isinstance(step, Leaves)]
    if any(step.cells == 1 and step.longest == 1 for step in leaves):
        return None
    gain, wider = _gain(steps, misses, shape), _wider(steps, misses[-1], shape, longest)
    joins = shape.joins and misses[-1] < JOINABLE and gain < STALLED
    joins &= longest > min(step.longest for step in leaves) / 2
    rounds = math.log(allowed / misses[-1]) / math.log(np.clip(gain, 1e-3, STALLED))
    if not joins or (rounds - 1) * shape.join().cycles > 2 * wider.cycles:
        return replace(wider, stamp=next_stamp(steps))
    round, begin = _next_join(steps)
    end = LOTS * (1.1 * rounds + _found_by(begin)) ** (1 / SHARE_POWER)
    end = LOTS if end > 0.85 * LOTS else max(math.ceil(end), begin + LOTS // 8)
    return shape.join(round, begin, min(end, LOTS))


def next_stamp(steps: Sequence[Step]) -> int:
    """For what another form of tiles finds now, so that a whole round of joins will follow it."""
    round, begin = _next_join(steps)
    return round + bool(begin)


def is_for_all(step: Step, shape: Shape) -> bool:
    """Whether the step is not only for the poorest lists."""
    return not isinstance(step, Probes) or step.ends[0] == shape.owners


def _next_join(steps: Sequence[Step]) -> tuple[int, int]:
    """Its round, and its first lot."""
    joins = [step for step in steps if isinstance(step, LocalJoin)]
    return divmod(joins[-1].round * LOTS + joins[-1].end, LOTS) if joins else (0, 0)


def _found_by(lots: int) -> float:
    return float((lots / LOTS) ** SHARE_POWER)


def _gain(steps: Sequence[Step], misses: Sequence[float], shape: Shape) -> float:
    """The share of the misses that a whole round of joins would leave now."""
    last = [step for step in steps if is_for_all(step, shape)][-1]
    if not isinstance(last, LocalJoin):
        return FIRST_GAIN
    parts = (at for at, s in enumerate(steps) if isinstance(s, LocalJoin) and s.round == last.round)
    left = math.prod(min(1.0, misses[at] / max(1e-9, misses[at - 1])) for at in parts)
    return left ** (FADING if last.end == LOTS else 1 / _found_by(last.end))


def _wider(steps: Sequence[Step], misses: float, shape: Shape, longest: float) -> Leaves | Probes:
    """The next step that finds new links."""
    leaves = [step for step in steps if isinstance(step, Leaves)]
    covered = max((step.longest for step in leaves if step.cells == 1), default=0.0)
    if (longest := max(longest, LEAF_GROWTH * covered)) < 1:
        alike = [step.leaf for step in leaves if longest / 2 < step.longest < 2 * longest]
        leaf = LEAF_GROWTH * max(1, leaves[0].leaf, *alike)
        return replace(shape.leaves(leaf, longest), seed=len(steps))
    earlier = [step for step in steps if isinstance(step, Probes) and is_for_all(step, shape)]
    share = FIRST_PROBES / shape.listed / min(1.0, 2 * (1.01 - misses))
    share = PROBE_GROWTH * earlier[-1].shares[0] if earlier else share
    probes, whole = shape.probing([shape.owners], np.array([share])), shape.all_pairs()
    return whole if share > 1 or probes.cycles > MOST_PROBED * whole.cycles else probes
