"""Wait for several answers of the index at once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_AT_ONCE = 8


def map_in_threads(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Return the results in order. An executor's threads are joined at exit, so a slow server would hold up Ctrl-C."""
    free = threading.Semaphore(_MOST_AT_ONCE)

    def run(item: _Item, future: Future[_Result]) -> None:
        try:
            future.set_result(function(item))
        except BaseException as error:
            future.set_exception(error)
        finally:
            free.release()

    futures: list[Future[_Result]] = []
    for item in items:
        free.acquire()
        futures.append(Future())
        threading.Thread(target=run, args=(item, futures[-1]), daemon=True).start()
    return [future.result() for future in futures]
