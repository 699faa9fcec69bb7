"""What a worker keeps from one stage of a build to the next: its GPU's streams and uploads."""

import gc
import threading
from collections.abc import Callable
from typing import Any

_kept: dict[str, Any] = {}
_lock = threading.Lock()


def kept(build: str, make: Callable[[], Any]) -> Any:
    """What `make` gave for this build. Another build's goes first, as its client may have died."""
    with _lock:
        if build not in _kept:
            _kept.clear()
            _kept[build] = make()
        return _kept[build]


def end_build() -> None:
    _kept.clear()
    gc.collect()
