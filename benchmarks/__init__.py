"""Measurements and long checks, which are no part of the package.

    python -m benchmarks.figures FOLDER           measures every figure of docs/performance.md
    python -m benchmarks.release FOLDER RELEASE   compares this checkout with an earlier release
    python -m benchmarks.small ROWS.npy           times small calls against their targets
    python -m benchmarks.scale FOLDER             builds millions of rows beyond the memory budget

datasets/ makes the data, and measure/ holds our jobs and the code that times and checks them.
peers/ times other tools, checks/ tests promises at length, and gpu/ times builds on a GPU.
"""
