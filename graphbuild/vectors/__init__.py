"""The staged matrix on disk, its IDs, and the codes that the filter works on."""
