"""Keeps text from acting as markup: in HTML and SVG elements, and in terminals."""

import re
from collections.abc import Iterable, Sequence
from html import escape

# Control characters, line breaks, and the marks that reverse the direction of the text after them.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def as_text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def inert(value: object, most: int | None = None) -> str:
    """A value as one line that a terminal only prints, cut after `most` characters."""
    text = as_text(value)
    text = text if most is None or len(text) <= most else text[: most - 1] + "…"
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


class Markup(str):
    """Text that is already safe to put in a page."""


def _joined(children: Iterable[object]) -> Markup:
    return Markup("".join(c if isinstance(c, Markup) else escape(str(c)) for c in children))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """`class_` stands for class, `aria_label` for aria-label; floats keep one decimal."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_attribute(value)}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{pairs}>{_joined(children)}</{name}>")


def table(head: Sequence[str], rows: Iterable[Sequence[object]], kind: str = "") -> Markup:
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    header = tag("thead", tag("tr", *(tag("th", name) for name in head))) if head else ""
    return tag("table", header, tag("tbody", *body), class_=kind)


def _attribute(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else escape(str(value))
