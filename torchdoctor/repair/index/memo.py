"""A cache that several threads can fill."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class Memo(Generic[_Value]):
    """Computes the value of each key once. A thread waits only for the key that it asks for."""

    def __init__(self, compute: Callable[[str], _Value]) -> None:
        self._compute = compute
        self._values: dict[str, _Value] = {}
        self._locks: dict[str, threading.Lock] = {}

    def known(self) -> dict[str, _Value]:
        return dict(self._values)

    def __getitem__(self, key: str) -> _Value:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._values:
                self._values[key] = self._compute(key)
            return self._values[key]
