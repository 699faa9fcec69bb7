"""The errors that carry a message for the user: where, what, and what to do."""


class GraphBuildError(Exception):
    """The work could not be done (a full disk, a failed device). The CLI exits with 1."""


class InputError(GraphBuildError, ValueError):
    """An argument or an input file is wrong. The CLI exits with 2."""
