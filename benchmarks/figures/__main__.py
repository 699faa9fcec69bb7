import os
import sys

# Some images pin OpenBLAS to an old processor, which would slow the peers several times.
# It reads these variables when NumPy is first imported.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

from benchmarks.figures.command import main

sys.exit(main(sys.argv[1:]))
