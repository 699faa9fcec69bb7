"""Keeps text from acting as markup: in HTML and SVG elements, and in terminals."""

import re
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

# Control characters, line breaks, and the marks that reverse the direction of the text after them.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def as_text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def inert(value: object, most: int | None = None) -> str:
    """A value as one line that a terminal only prints, cut after `most` characters."""
    text = as_text(value)
    text = text if most is None or len(text) <= most else text[: most - 1] + "…"
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


class Element(ElementTree.Element):
    """An HTML or SVG element. `str` gives its markup, with all text and attributes escaped."""

    def __str__(self) -> str:
        return ElementTree.tostring(self, "unicode", method="html")


def tag(name: str, /, *children: object, **attributes: object) -> Element:
    """An element with these children. A child that is no element becomes text.

    `class_` stands for class and `aria_label` for aria-label. Floats keep one decimal.
    """
    element = Element(name)
    for key, value in attributes.items():
        text = f"{value:.1f}" if isinstance(value, float) else str(value)
        element.set(key.rstrip("_").replace("_", "-"), text)
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = f"{element[-1].tail or ''}{child}"
        else:
            element.text = f"{element.text or ''}{child}"
    return element


def table(head: Sequence[str], rows: Iterable[Sequence[object]], kind: str = "") -> Element:
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    header = tag("thead", tag("tr", *(tag("th", name) for name in head))) if head else ""
    return tag("table", header, tag("tbody", *body), class_=kind)
