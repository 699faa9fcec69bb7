"""Which rows meet which: each method turns vectors into tasks."""
