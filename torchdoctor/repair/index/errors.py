"""The ways in which reading an index fails. Each message is one line, and holds no credentials."""


class IndexUnreadable(Exception):
    """A page or a wheel cannot be read."""


class IndexUnreachable(IndexUnreadable):
    """An index, or the host of its files, does not answer."""
