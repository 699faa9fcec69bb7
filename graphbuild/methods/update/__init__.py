"""Updates: the edges of an earlier graph that still hold, and a search from the fresh rows."""
