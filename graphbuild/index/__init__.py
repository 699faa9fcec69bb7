"""The index (projection, codes, cells and hash keys), and the sample that is measured on it."""
