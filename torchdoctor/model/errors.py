"""The error that the user can do something about."""


class InputError(ValueError):
    """Bad usage, or nothing could be examined. The message is one line, written for the user."""
