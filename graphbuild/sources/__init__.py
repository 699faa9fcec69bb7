"""Readers: one file per format, each yielding batches of IDs and vectors."""
