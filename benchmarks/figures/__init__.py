"""Measures the published figures, and writes them into the docs."""
