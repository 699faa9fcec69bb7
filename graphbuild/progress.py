"""Progress and messages on stderr: tqdm's bars in a terminal or notebook, plain lines in a log.

Work only adds to counters. tqdm redraws only when it is updated, so each stage has a thread that
updates it: a stage that is slow to report then still shows its clock running.
"""

import logging
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from graphbuild.units import human_bytes, human_count, human_seconds

log = logging.getLogger("graphbuild")

_BETWEEN_STAGES = "Still working"
_running: list["Progress"] = []  # The outermost first.
_hidden: list[bool] = []  # An entry for each run that hides its progress.


class Progress:
    """One stage's progress, as a context manager. `advance` may be called from any thread.

    `unit` names what `total` counts ("rows", "bytes"); without one only the share done is shown.
    A stage shows nothing for `delay` seconds, and a log gets a line every 30 times that.
    """

    def __init__(
        self, label: str, total: float | None = None, unit: str = "", delay: float = 1.0
    ) -> None:
        self.label, self.total, self.unit, self._delay = label, total, unit, delay
        self.done, self.edges, self._finished = 0.0, 0, False
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._show, name="graphbuild-progress", daemon=True)

    def advance(self, work: float = 1, edges: int = 0) -> None:
        with self._lock:
            self.done += work
            self.edges += edges

    def __enter__(self) -> "Progress":
        self._started = time.time()
        _running.append(self)
        with suppress(RuntimeError):  # With no thread to spare, progress is not shown.
            self._thread.start()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        _running.remove(self)
        self._finished = error is None and self.label != _BETWEEN_STAGES
        self._ended.set()
        if self._thread.is_alive():
            self._thread.join()

    def _show(self) -> None:
        if self._ended.wait(self._delay) or _hidden:
            return
        if self.label != _BETWEEN_STAGES and _draws_bars():
            with suppress(OSError, ValueError):  # A closed stderr must not fail a build.
                self._draw_bar()
            return
        while not self._ended.wait(30 * self._delay):
            stages = list(_running)
            if stages[:1] == [self] and (len(stages) == 1 or not _draws_bars()):
                log.info("%s", stages[-1]._line())
        if self._finished:
            seconds = human_seconds(time.time() - self._started)
            log.info("%s: %sdone in %s", self.label, self._counts(), seconds)

    def _draw_bar(self) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Without ipywidgets tqdm warns, then draws text.
            from tqdm.auto import tqdm

        form = self.label + (" {percentage:3.0f}%|{bar}| " if self.total else ": ") + self._times()
        with tqdm(total=self.total, bar_format=form, dynamic_ncols=not _in_notebook()) as bar:
            bar.start_t, ended = self._started, False
            while not ended:
                ended = self._ended.wait(self._delay / 5)
                bar.n = self.total if self._finished and self.total else self._capped()
                bar.set_description_str(self._counts())

    def _line(self) -> str:
        """Such as "Joining: 25%, 1.5 million edges, 00:35 so far, about 01:45 left"."""
        from tqdm import tqdm

        form = self.label + (": {percentage:.0f}%, " if self.total else ": ") + self._times()
        elapsed, counts = time.time() - self._started, self._counts()
        return tqdm.format_meter(self._capped(), self.total, elapsed, None, counts, bar_format=form)

    def _capped(self) -> float:
        return min(self.done, self.total or self.done)

    def _times(self) -> str:
        return "{desc}{elapsed} so far" + (", about {remaining} left" if self.total else "")

    def _counts(self) -> str:
        done = f"{human_count(self.done)} {self.unit}, " if self.unit else ""
        done = f"{human_bytes(self.done)}, " if self.unit == "bytes" else done
        return done + (f"{human_count(self.edges)} edges, " if self.edges else "")


@contextmanager
def showing(enabled: bool, delay: float = 1.0) -> Iterator[None]:
    """Wraps a whole run. Off, it hides progress and messages, but not warnings.

    On, a log gets its sign of life between stages too. An outer "off" wins over an inner "on".
    """
    with hiding(not enabled), Progress(_BETWEEN_STAGES, delay=delay):
        yield


@contextmanager
def hiding(hides: bool) -> Iterator[None]:
    """`showing` for a run that is too short to need a sign of life."""
    _hidden.extend([True] * hides)
    try:
        yield
    finally:
        del _hidden[: int(hides)]


def _in_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


def _draws_bars() -> bool:
    with suppress(AttributeError, ValueError):  # There may be no stderr, or a closed one.
        return _in_notebook() or (sys.stderr.isatty() and os.environ.get("TERM") != "dumb")
    return False


class _Stderr(logging.Handler):
    """Prints messages unless the application has a handler of its own that gets them."""

    def emit(self, record: logging.LogRecord) -> None:
        if len(log.handlers) > 1 or (log.propagate and logging.root.handlers) or not sys.stderr:
            return
        line = ("Warning: " if record.levelno >= logging.WARNING else "") + self.format(record)
        tqdm = getattr(sys.modules.get("tqdm"), "tqdm", None)  # It prints above its bars.
        with suppress(OSError, ValueError):
            (tqdm.write if tqdm and _draws_bars() else print)(line, file=sys.stderr)


log.addFilter(lambda record: record.levelno >= logging.WARNING or not _hidden)
log.addHandler(_Stderr())
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)
