"""How a page shows a figure."""

from benchmarks.measure.job import Run

NOT_RUN = "Not measured yet."


def seconds(run: Run | None, figure: str = "seconds") -> str:
    if run is None:
        return "-"
    return f"{run[figure]:,.{0 if run[figure] >= 20 else 1 if run[figure] >= 1 else 2}f}"


def named(peer: Run | None) -> str:
    return f"{seconds(peer)} ({peer['peer']})" if peer else "-"


def shape(run: Run) -> str:
    return f"{run['rows']:,} x {run['dim']}"


def count(number: int) -> str:
    for unit, name in ((1e9, "billion"), (1e6, "million")):
        if number >= unit:
            return f"{number / unit:.3g} {name}"
    return f"{number:,}"


def size(nbytes: int) -> str:
    return f"{nbytes / 1e9:.1f} GB" if nbytes >= 1e9 else f"{nbytes / 1e6:.0f} MB"
