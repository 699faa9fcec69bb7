"""Sources that the caller holds in memory: arrays, data frames, streams and data sets."""
