"""A graph and its build, described for people: a few lines of text, or one HTML page."""
