"""The forms of tiles, which decide the blocks of pairs that a search looks at."""
