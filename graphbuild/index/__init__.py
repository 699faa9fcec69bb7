"""The index: each row's int8 code, the nodes sorted into cells, and hashes of rows and codes."""
