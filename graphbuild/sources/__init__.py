"""Reads inputs as batches of IDs and vectors. `resolve` is the way in.

Each folder imports only from those after it: files, formats, memory, tables, records.
"""
