"""The on-disk format: writer, manifest and reader."""
