"""Launches the kernels that multiply tiles of codes (tile.cuh)."""

from graphbuild.backends.cuda.device import Argument
from graphbuild.backends.cuda.stream import Stream

TILE, STEP = 128, 128  # As in tile.cuh.
_SLOT_BYTES, _TERM_BYTES = TILE * STEP, 1024
_KEPT_STEPS = 4  # With slots for more, a multiprocessor would hold only one block.
_STAGES = 2


def launch_tiles(stream: Stream, kernel: str, blocks: int, width: int, *args: Argument) -> None:
    """Gives each block the shared memory for codes of this width."""
    card, steps = stream.gpu.card, -(-width // STEP)
    stages = _STAGES if card.arch >= 80 else 1
    fixed = stages * (_SLOT_BYTES + _TERM_BYTES)
    kept = steps <= min(_KEPT_STEPS, (card.shared_bytes - fixed) // _SLOT_BYTES)
    shared = fixed + (steps if kept else stages) * _SLOT_BYTES
    stream.launch(kernel, TILE * blocks, *args, shared=shared)
