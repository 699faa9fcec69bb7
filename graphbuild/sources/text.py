"""Tells text files, such as a TSV that an earlier run wrote, from files of embeddings."""

import json
import re


def is_text(head: bytes) -> bool:
    """Whether a file's first bytes are text. Every format of input has a zero byte among them."""
    text = head.decode(json.detect_encoding(head), "replace")
    # Compressed bytes may lack one for a while, but they are control characters and no UTF-8.
    return "\0" not in text and not ("\ufffd" in text[:-1] and re.search(r"[\x01-\x08]", text))
