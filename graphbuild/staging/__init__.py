"""Staging: reads the sources into one matrix on disk, and their IDs into nodes.parquet."""
