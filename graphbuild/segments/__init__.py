"""A kept index as it is stored: segments of rows, IDs and codes, and the manifest over them."""
