"""The ways in which reading an index fails. Each message is one line, and holds no credentials."""


class IndexUnreachable(Exception):
    """An index, or the host of its files, does not answer."""


class Unreadable(Exception):
    """One page or wheel cannot be read, though its host may serve others."""
