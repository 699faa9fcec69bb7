"""Markdown tables and SVG plots for the docs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def seconds_text(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds:,.0f} s"


@contextmanager
def plotting(path: Path, size: tuple[float, float], **grid: Any) -> Iterator[Any]:
    """Yields a 2-D array of axes, and saves them with text as text and no date, to diff well."""
    import matplotlib
    from matplotlib.figure import Figure

    style: Any = {
        "svg.fonttype": "none",
        "svg.hashsalt": "graphbuild",
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with matplotlib.rc_context(style):
        figure = Figure(size, layout="constrained")
        yield figure.subplots(squeeze=False, **grid)
        figure.savefig(path, metadata={"Date": None})
