"""Walk exceptions and their frames. This module is loaded from inside a finder, and imports nothing."""

_MAX_CHAIN = 20


def chain(error: BaseException) -> "list[BaseException]":
    """The exception, and those that led to it."""
    links = [error]
    while len(links) < _MAX_CHAIN:
        earlier = error.__context__ if error.__cause__ is None else error.__cause__
        if earlier is None:
            break
        links.append(earlier)
        error = earlier
    return links


def namespaces(error: BaseException) -> "list[dict[str, object]]":
    """The globals of each frame that the exception passed through."""
    found = []
    entry = error.__traceback__
    while entry:
        found.append(entry.tb_frame.f_globals)
        entry = entry.tb_next
    return found


def is_installed(namespace: "dict[str, object]") -> bool:
    return "-packages" in str(namespace.get("__file__"))
