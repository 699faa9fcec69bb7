"""HTML and SVG elements in which all text is escaped, unless it was made here."""

from collections.abc import Iterable, Sequence
from html import escape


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
