"""Small SVG charts. Their colours come from the page's style sheet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from graphbuild.markup import Element, tag

WIDTH, HEIGHT = 520, 250
LEFT, RIGHT, TOP, BOTTOM = 48, WIDTH - 18, 24, HEIGHT - 42

Point = tuple[float, float]
Ticks = Sequence[tuple[float, str]]


@dataclass(frozen=True)
class Axis:
    """Maps values to pixels."""

    low: float
    high: float
    start: float
    end: float
    log: bool = False

    def __call__(self, value: float) -> float:
        warp = math.log10 if self.log else float
        share = (warp(max(value, self.low)) - warp(self.low)) / (warp(self.high) - warp(self.low))
        return self.start + share * (self.end - self.start)


def short(count: float) -> str:
    """Such as "512", "2.5k" or "1.1B"."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{suffix}"
    return f"{count:.3g}"


def histogram(bounds: Sequence[float], counts: Sequence[int], x_name: str, y_name: str) -> Element:
    """A bar between each two neighbouring `bounds`, which may rise or fall."""
    x = Axis(min(bounds), max(bounds), LEFT, RIGHT)
    y, y_ticks = _count_axis(max(counts))
    bars = (
        _bar(x(low), x(high), y(count), f"{low:.6g} to {high:.6g}: {count:,} {y_name}")
        for (low, high), count in zip(map(sorted, pairwise(bounds)), counts, strict=True)
        if count
    )
    return _frame(_number_ticks(x), y_ticks, x_name, y_name, *bars)


def columns(classes: Sequence[tuple[str, str, int]], x_name: str, y_name: str) -> Element:
    """A column for each (tick label, full name, count)."""
    x = Axis(0, max(len(classes), 6), LEFT, RIGHT)
    y, y_ticks = _count_axis(max(count for *_, count in classes))
    every = -(-len(classes) // 14)
    ticks = [(x(i + 0.5), label) for i, (label, *_) in enumerate(classes) if i % every == 0]
    bars = (
        _bar(x(i + 0.06), x(i + 0.94), y(count), f"{name}: {count:,} {y_name}")
        for i, (_, name, count) in enumerate(classes)
        if count
    )
    return _frame(ticks, y_ticks, x_name, y_name, *bars)


def curve(points: Sequence[Point], x_name: str, y_name: str) -> Element:
    """A line of counts of 1 or more, on a logarithmic scale."""
    xs, ys = zip(*points, strict=True)
    margin = 0.005 * max(1, abs(xs[0])) if min(xs) == max(xs) else 0
    x = Axis(min(xs) - margin, max(xs) + margin, LEFT, RIGHT)
    least = math.floor(math.log10(min(ys)))
    most = max(least + 1, math.ceil(math.log10(max(ys))))
    y = Axis(10.0**least, 10.0**most, BOTTOM, TOP, log=True)
    powers = range(least, most + 1, -(-(most - least) // 6))
    marks = [tag("polyline", points=" ".join(f"{x(a):.1f},{y(b):.1f}" for a, b in points))]
    for a, b in points:
        hint = tag("title", f"{a:.6g}: {b:,.0f} {y_name}")
        marks.append(tag("circle", hint, cx=x(a), cy=y(b), r=2.5))
    y_ticks = [(y(10.0**power), short(10.0**power)) for power in powers]
    return _frame(_number_ticks(x), y_ticks, x_name, y_name, *marks)


def _round_step(rough: float) -> float:
    unit = 10.0 ** math.floor(math.log10(rough))
    return next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * 0.999)


def _count_axis(most: float) -> tuple[Axis, Ticks]:
    step = _round_step(max(most / 5, 1))
    steps = max(1, math.ceil(most / step))
    axis = Axis(0, steps * step, BOTTOM, TOP)
    return axis, [(axis(i * step), short(i * step)) for i in range(steps + 1)]


def _number_ticks(axis: Axis) -> Ticks:
    step = _round_step((axis.high - axis.low) / 7)
    places = max(0, -math.floor(math.log10(step) + 1e-9))
    first, last = math.ceil(axis.low / step - 0.02), math.floor(axis.high / step + 0.02)
    return [(axis(i * step), f"{i * step:.{places}f}") for i in range(first, last + 1)]


def _bar(left: float, right: float, top: float, hint: str) -> Element:
    height = max(1.5, BOTTOM - top)  # A rare class stays visible beside a common one.
    width = max(1.0, right - left - 1)
    return tag("rect", tag("title", hint), x=left, y=BOTTOM - height, width=width, height=height)


def _frame(x_ticks: Ticks, y_ticks: Ticks, x_name: str, y_name: str, *marks: Element) -> Element:
    parts = [
        tag("text", y_name, x=LEFT, y=12),
        tag("text", x_name, x=(LEFT + RIGHT) / 2, y=HEIGHT - 4, text_anchor="middle"),
    ]
    for y, label in y_ticks:
        parts.append(tag("line", x1=LEFT, x2=RIGHT, y1=y, y2=y))
        parts.append(tag("text", label, x=LEFT - 7, y=y + 4, text_anchor="end"))
    for x, label in x_ticks:
        parts.append(tag("line", x1=x, x2=x, y1=BOTTOM, y2=BOTTOM + 4))
        parts.append(tag("text", label, x=x, y=BOTTOM + 18, text_anchor="middle"))
    name = f"{y_name} by {x_name}"
    return tag("svg", *parts, *marks, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=name)
