"""Progress and messages on stderr: bars in a terminal or notebook, plain lines in a log.

Work only adds to counters. One ticker thread does all the drawing, so a stage that is slow to
report still shows its clock running, and a stage that ends within a second shows nothing.
"""

import logging
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from graphbuild.units import human_bytes, human_count, human_seconds

TICK_SECONDS = 0.2
SHOW_AFTER_SECONDS = 1.0
LINE_SECONDS = 30.0

log = logging.getLogger("graphbuild")


class Progress:
    """One stage's progress, as a context manager. `advance` may be called from any thread.

    `unit` names what `total` counts ("rows", "bytes"); without one only the share done is shown.
    """

    def __init__(self, label: str, total: float | None = None, unit: str = "") -> None:
        self.label, self.total, self.unit = label, total, unit
        self.done, self.edges = 0.0, 0
        self.started = time.monotonic()
        self._lock = threading.Lock()

    def advance(self, work: float = 1, edges: int = 0) -> None:
        with self._lock:
            self.done += work
            self.edges += edges

    def __enter__(self) -> "Progress":
        self.started = time.monotonic()
        _display.add(self)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        _display.remove(self, finished=error is None)


@contextmanager
def showing(enabled: bool) -> Iterator[None]:
    """Wraps a whole run. Off, it hides progress and messages, but not warnings.

    On, a log gets its sign of life between stages too. An outer "off" wins over an inner "on".
    """
    run = _Run(enabled)
    _display.add(run)
    try:
        yield
    finally:
        _display.remove(run, finished=False)


class _Run(Progress):
    def __init__(self, enabled: bool) -> None:
        super().__init__("Still working")
        self.enabled = enabled


def _share(stage: Progress) -> float | None:
    return min(1.0, stage.done / stage.total) if stage.total else None


def _status(stage: Progress, finished: bool = False) -> str:
    """Such as "1.2 million edges, 35 s so far, about 48 s left"."""
    elapsed, share = time.monotonic() - stage.started, _share(stage)
    parts = []
    if stage.unit in ("B", "bytes"):
        parts.append(human_bytes(stage.done))
    elif stage.unit and not (stage.edges and stage.unit == "edges"):
        parts.append(f"{human_count(stage.done)} {stage.unit}")
    if stage.edges:
        parts.append(f"{human_count(stage.edges)} edges")
    if finished:
        return ", ".join([*parts, f"done in {human_seconds(elapsed)}"])
    parts.append(f"{human_seconds(elapsed)} so far")
    if share and share < 1:
        parts.append(f"about {human_seconds(elapsed * (1 - share) / share)} left")
    return ", ".join(parts)


def _in_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


def _draws_bars() -> bool:
    terminal = getattr(sys.stderr, "isatty", bool)() and os.environ.get("TERM") != "dumb"
    return terminal or _in_notebook()


def _open_bar(stage: Progress) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Without ipywidgets tqdm warns, then draws text.
        from tqdm.auto import tqdm

    meter = " {percentage:3.0f}%|{bar}|" if stage.total else ":"
    # tqdm's own clock would start a second late, so the times come from `_status`.
    return tqdm(
        desc=stage.label,
        total=100 if stage.total else None,
        initial=100 * (_share(stage) or 0),
        postfix=[_status(stage)],  # Before a plain string tqdm would put a comma.
        bar_format="{desc}" + meter + " {postfix[0]}",
        dynamic_ncols=not _in_notebook(),
        file=sys.stderr,
    )


class _Display:
    """The stages that are running, and the thread that shows them."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.stages: list[Progress] = []
        self.bars: dict[Progress, Any] = {}
        self.idle = threading.Event()
        self.last_line = 0.0

    @property
    def quiet(self) -> bool:
        return any(isinstance(stage, _Run) and not stage.enabled for stage in self.stages)

    def add(self, stage: Progress) -> None:
        with self.lock:
            self.stages.append(stage)
            if len(self.stages) == 1:
                self.idle, self.last_line = threading.Event(), time.monotonic()
                name = "graphbuild-progress"
                ticker = threading.Thread(
                    target=self.run, args=(self.idle,), name=name, daemon=True
                )
                with suppress(RuntimeError):  # With no thread to spare, progress is not drawn.
                    ticker.start()

    def remove(self, stage: Progress, finished: bool) -> None:
        with self.lock, suppress(OSError, ValueError):  # A closed stderr must not fail a build.
            self.stages.remove(stage)
            if not self.stages:
                self.idle.set()
            if stage in self.bars:
                self.draw(stage, bar := self.bars.pop(stage), finished)
                bar.close()
            elif finished and time.monotonic() - stage.started >= SHOW_AFTER_SECONDS:
                log.info("%s: %s", stage.label, _status(stage, finished))

    def run(self, idle: threading.Event) -> None:
        while not idle.wait(TICK_SECONDS):
            with self.lock, suppress(OSError, ValueError):
                if self.stages and not self.quiet:
                    self.tick()

    def tick(self) -> None:
        now = time.monotonic()
        stages = [stage for stage in self.stages if not isinstance(stage, _Run)]
        if stages and _draws_bars():
            self.last_line = now
            for stage in stages:
                if stage not in self.bars and now - stage.started >= SHOW_AFTER_SECONDS:
                    self.bars[stage] = _open_bar(stage)
                if stage in self.bars:
                    self.draw(stage, self.bars[stage])
        elif now - self.last_line >= LINE_SECONDS:
            self.last_line = now
            stage = (stages or self.stages)[-1]
            share = _share(stage)
            percent = "" if share is None else f"{int(share * 100)}%, "
            log.info("%s: %s%s", stage.label, percent, _status(stage))

    @staticmethod
    def draw(stage: Progress, bar: Any, finished: bool = False) -> None:
        bar.n = 100 if finished else 100 * (_share(stage) or 0)
        bar.postfix[0] = _status(stage, finished)
        bar.refresh()

    def write(self, line: str) -> None:
        if self.bars:
            next(iter(self.bars.values())).write(line, file=sys.stderr)
        elif sys.stderr:
            print(line, file=sys.stderr, flush=True)


def _application_listens() -> bool:
    return len(log.handlers) > 1 or (log.propagate and bool(logging.root.handlers))


class _Stderr(logging.Handler):
    """Prints messages unless the application has a handler of its own that gets them."""

    def handle(self, record: logging.LogRecord) -> bool:
        if _application_listens():
            return False
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # The display's lock stands in for the handler's: the ticker logs while it holds it.
        with _display.lock, suppress(OSError, ValueError):
            _display.write(prefix + self.format(record))
        return True


def _reset_after_fork() -> None:
    _display.lock = threading.RLock()  # The ticker may have held the old one, and is gone.


_display = _Display()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
log.addFilter(lambda record: record.levelno >= logging.WARNING or not _display.quiet)
log.addHandler(_Stderr())
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)
