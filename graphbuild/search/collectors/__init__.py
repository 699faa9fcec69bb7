"""The collectors, which decide what a search keeps of the pairs that it finds."""
