"""Quotes names and values from the inputs, so that a message can show them safely."""

import json
from collections.abc import Sequence


def quote(text: str) -> str:
    """The text in double quotes, shortened, and with nothing that a terminal would act on."""
    quoted = json.dumps(text[:200] + "..." * (len(text) > 200), ensure_ascii=False)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in quoted)


def listed(names: Sequence[str]) -> str:
    return (", ".join(map(quote, names[:30])) or "none") + ", ..." * (len(names) > 30)
