"""These two failures reach users as a message instead of a traceback."""


class BadInput(Exception):
    """Something the user gave us is wrong. The message names file, record and field. Exit status 2."""


class RunFailed(Exception):
    """The input was fine but the work could not be finished. Exit status 1."""
