"""Checks of correctness that take minutes, or that need another program."""
