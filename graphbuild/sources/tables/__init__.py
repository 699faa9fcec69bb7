"""The table rule: which columns of a table hold its IDs and its embeddings."""
