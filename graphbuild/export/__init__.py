"""Consumers of a finished graph."""
