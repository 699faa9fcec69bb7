"""Runs tasks on local threads or on Dask. Knows nothing of cosine."""
