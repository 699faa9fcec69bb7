"""Finds the files that the inputs name, and checks that they are whole and unchanged."""
