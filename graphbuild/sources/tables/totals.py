"""Recognises the row of sums or means that a spreadsheet or pandas puts below a table."""

import re
from collections.abc import Iterable

import numpy as np

LABEL = rb"(?i:(grand )?totals?|sums?|summe|gesamt|all|mean|average|avg):?"
TOLERANCE = 0.05  # Relative to the sum's norm. It allows for values printed with few digits.


def is_label(text: object) -> bool:
    return isinstance(text, bytes) and bool(re.fullmatch(LABEL, text.strip()))


def ends_in_total(blocks: Iterable[np.ndarray]) -> bool:
    """Whether the last of these rows is the sum or the mean of the others."""
    total, last, others = np.zeros(1), np.zeros(1), -1
    for rows in filter(len, blocks):
        total = total + rows.sum(axis=0, dtype=np.float64)
        last, others = rows[-1], others + len(rows)
    wanted = [total - last, (total - last) / others] if others >= 2 else []
    return any(np.linalg.norm(last - own) < TOLERANCE * np.linalg.norm(own) for own in wanted)
