"""Reads inputs, one file per format, as batches of IDs and vectors. `rules` judges them all."""
