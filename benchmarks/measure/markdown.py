"""Markdown tables."""

from collections.abc import Iterable, Sequence


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join([table_row(head), "|---" * len(head) + "|", *map(table_row, rows)])


def table_row(cells: Sequence[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"
