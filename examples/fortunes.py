"""The quotations of Debian's `fortunes` package. Many were sent in more than once."""

from pathlib import Path

import pandas as pd

FOLDER = Path("/usr/share/games/fortunes")


def load() -> pd.DataFrame:
    """A table of `id` and `text`, without the pictures that are drawn in characters."""
    rows = [
        (f"{file.stem}-{number}", " ".join(text.split()))
        for file in sorted(FOLDER.glob("*.u8"))
        for number, text in enumerate(file.read_text(encoding="utf-8").split("\n%\n"))
        if text.strip() and "art" not in file.stem.split("-")[1:]
    ]
    if not rows:
        raise SystemExit(f"{FOLDER} holds no quotations. Try: sudo apt-get install fortunes")
    return pd.DataFrame(rows, columns=["id", "text"])
