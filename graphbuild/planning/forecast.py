"""What a build will find and cost, as users see it."""

from dataclasses import asdict, dataclass, field
from typing import Any

from graphbuild.markup import table, tag
from graphbuild.units import human_bytes, human_count, human_seconds

_CAPTION = "Every pair that reaches a threshold, before any recall target or limit on neighbours:"
_COLUMNS = ("Threshold", "Edges", "Mean degree", "Isolated", "Duplicates", "Disk")


@dataclass(frozen=True, kw_only=True, repr=False)
class Forecast:
    """What `graphbuild.plan` returns. docs/planning.md says how each figure is found."""

    nodes: int
    dim: int
    edges: int
    edges_low: int  # With `edges_high`, a 95% interval.
    edges_high: int
    method: str
    reason: str
    recall: float  # To expect.
    candidates: int = 0  # The pairs that will be scored from their full rows.
    disk_bytes: int  # The size of the finished graph.
    scratch_bytes: int  # Needed besides, while the build runs.
    memory_bytes: int  # At most, in each process.
    seconds: float  # The whole build, reading included.
    thresholds: list[dict[str, float]] = field(default_factory=list)
    diagnostics: list[dict[str, str]] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        lines = headlines(self) + table_lines(self.thresholds)
        if self.diagnostics:
            lines += ["", *(f"{note['finding']} {note['remedy']}" for note in self.diagnostics)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        notes = (tag("p", tag("b", n["finding"]), " ", n["remedy"]) for n in self.diagnostics)
        rows = (
            (tag("p", _CAPTION), table(_COLUMNS, _cells(self.thresholds)))
            if self.thresholds
            else ()
        )
        return str(tag("div", *(tag("div", line) for line in headlines(self)), *rows, *notes))


def table_lines(thresholds: list[dict[str, float]]) -> list[str]:
    """The table of thresholds as text, after an empty line."""
    if not thresholds:
        return []
    rows = (_COLUMNS, *_cells(thresholds))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["", _CAPTION, *("  ".join(map(str.rjust, row, widths)) for row in rows)]


def _cells(thresholds: list[dict[str, float]]) -> list[tuple[str, ...]]:
    return [
        (
            f"{row['threshold']:.6g}",
            human_count(row["edges"]),
            f"{row['mean_degree']:,.1f}",
            f"{row['isolated_share']:.0%}",
            human_count(row["duplicates"]),
            human_bytes(row["disk_bytes"]),
        )
        for row in thresholds
    ]


def headlines(forecast: Forecast) -> list[str]:
    """The three lines with which every build starts."""
    edges = f"{human_count(forecast.edges)} edges"
    if forecast.edges_low < forecast.edges_high:
        low, high = human_count(forecast.edges_low), human_count(forecast.edges_high)
        edges = f"about {edges} ({low} to {high})"
    recall = "" if forecast.method == "exact" else f"; expected recall {forecast.recall:.4g}"
    return [
        f"Forecast: {edges} among {forecast.nodes:,} nodes of dimension {forecast.dim:,}",
        f"Method: {forecast.method} ({forecast.reason}){recall}",
        f"Cost: about {human_seconds(forecast.seconds)}, {human_bytes(forecast.disk_bytes)} of "
        f"disk plus {human_bytes(forecast.scratch_bytes)} of scratch, at most "
        f"{human_bytes(forecast.memory_bytes)} of memory",
    ]
