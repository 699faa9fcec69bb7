"""Chooses which rows `dedup` keeps, from the pairs that a search has found."""
