"""The GPU's benchmarks: times on a card (run.sh), and counts of work without one."""
