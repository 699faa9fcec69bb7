"""Sizes, counts and durations, as people write and read them."""

import re

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)(e\+?\d{1,2})?\s*(?:([kmgt])(i)?)?b?")
_PREFIXES = "kmgt"


def parse_bytes(text: str) -> int | None:
    """The bytes in "4GB" (10^9 each) or "4GiB" (2^30 each); None if `text` is not a size."""
    match = _SIZE.fullmatch(text.strip().lower()) if len(text) < 64 else None
    if not match:
        return None
    digits, exponent, prefix, binary = match.groups()
    power = _PREFIXES.index(prefix) + 1 if prefix else 0
    return round(float(digits + (exponent or "")) * (1024 if binary else 1000) ** power)


def _scaled(value: float, suffixes: tuple[str, ...]) -> str:
    """Three significant digits at most, with the suffix for that power of 1,000."""
    power = 0
    while abs(value) >= 999.5 and power < len(suffixes) - 1:
        value, power = value / 1000, power + 1
    return (f"{value:.3g}" if abs(value) < 999.5 else f"{value:,.0f}") + suffixes[power]


def human_bytes(count: float) -> str:
    """Such as "512 B" or "4.29 GB". The units are decimal, as in `--memory 4GB`."""
    return _scaled(round(count), (" B", " kB", " MB", " GB", " TB", " PB", " EB"))


def human_count(count: float) -> str:
    """Such as "12,345", "5.2 million" or "1.1 billion"."""
    if abs(count) < 999_999.5:
        return f"{count:,.0f}"
    return _scaled(count / 1e6, (" million", " billion", " trillion", " quadrillion"))


def human_seconds(seconds: float) -> str:
    """Such as "0.25 s", "42 s", "3 min 20 s", "2 h 5 min" or "3 d 4 h"."""
    if seconds < 0.995:
        return f"{seconds:.2f} s"
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    if seconds < 99.5:
        return f"{seconds:.0f} s"
    if seconds < 3599.5:
        return "{} min {} s".format(*divmod(round(seconds), 60))
    if seconds < 48 * 3600 - 30:
        return "{} h {} min".format(*divmod(round(seconds / 60), 60))
    return "{:,} d {} h".format(*divmod(round(seconds / 3600), 24))


def counted(count: int, noun: str) -> str:
    """Such as "1 record" or "1,200 records"."""
    return f"{count:,} {noun}" + "s" * (count != 1)
