"""Each node's K best neighbours, for `max_neighbors` and `min_neighbors`."""
