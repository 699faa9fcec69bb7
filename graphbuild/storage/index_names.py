"""The names of a kept index's files, by which other inputs and outputs are told from them."""

import re

INDEX_MANIFEST = "graphbuild-index.json"
SEGMENT_FILE = re.compile(r"segment-[0-9a-f]{16}\.(rows|ids|removed|codes)")


def is_index_file(name: str) -> bool:
    return name == INDEX_MANIFEST or bool(SEGMENT_FILE.fullmatch(name))
