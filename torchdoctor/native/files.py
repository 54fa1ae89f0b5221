"""Open a binary of any of the three formats, reading each part once and only on demand."""

from __future__ import annotations

import importlib
import mmap
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Callable, TypeVar

from torchdoctor.native import gpucode
from torchdoctor.native.binary import BadBinary, Binary, Data, Import

T = TypeVar("T")

_READERS = {
    b"\x7fELF": "elf",
    b"MZ": "pe",
    b"\xcf\xfa\xed\xfe": "macho",
    b"\xca\xfe\xba\xbe": "macho",
    b"\xca\xfe\xba\xbf": "macho",
}
NEEDS_READERS = "reading another system's binaries needs: pip install pefile macholib"


class Unreadable(BadBinary):
    """We cannot read the file, which may be sound."""


@contextmanager
def mapped(path: str) -> Iterator[Data]:
    """Yield the file's bytes. A FIFO or a device is refused, not waited for."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise BadBinary("not a regular file")
        with open(path, "rb") as file:
            if not os.fstat(file.fileno()).st_size:
                raise BadBinary("file too short")
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except PermissionError as error:
        raise Unreadable(error.strerror) from None
    except OSError as error:
        raise BadBinary(error.strerror) from None
    with data:
        yield data


def sha256_of(path: str) -> bytes:
    """Return the file's digest. Empty if the file is, or if it cannot be read."""
    import hashlib

    try:
        with mapped(path) as data:
            return hashlib.sha256(data).digest()
    except BadBinary:
        return b""


def _reader(data: Data) -> Any:
    for magic, name in _READERS.items():
        if data[: len(magic)] == magic:
            try:
                return importlib.import_module(f"torchdoctor.native.{name}")
            except ImportError:
                raise Unreadable(NEEDS_READERS) from None
    raise BadBinary("not a shared library")


class Files:
    """Reads binaries, and caches them for one examination."""

    def __init__(self) -> None:
        self._binaries: dict[str, Binary | BadBinary] = {}
        self._imports: dict[str, list[Import]] = {}
        self._exports: dict[str, frozenset[str]] = {}
        self._identities: dict[str, str] = {}

    def identity(self, path: str) -> str:
        """Return a key that is equal for two paths to one file. It uses the inode, as the loader does."""
        if path not in self._identities:
            try:
                status = os.stat(path)
                self._identities[path] = f"{status.st_dev}:{status.st_ino}" if status.st_ino else path
            except (OSError, ValueError):
                self._identities[path] = path
        return self._identities[path]

    def read(self, path: str) -> Binary | BadBinary:
        if path not in self._binaries:
            try:
                with mapped(path) as data:
                    self._binaries[path] = _reader(data).read(data, path)
            except BadBinary as error:
                self._binaries[path] = error.with_traceback(None)
        return self._binaries[path]

    @property
    def unreadable(self) -> dict[str, str]:
        """The files that could not be read so far, each with the reason."""
        return {path: str(result) for path, result in self._binaries.items() if isinstance(result, Unreadable)}

    def binary(self, path: str) -> Binary | None:
        result = self.read(path)
        return result if isinstance(result, Binary) else None

    def imports(self, path: str) -> list[Import]:
        if path not in self._imports:
            self._imports[path] = _extract(path, lambda data: _reader(data).imports(data), [])
        return self._imports[path]

    def exports(self, path: str) -> frozenset[str]:
        if path not in self._exports:
            self._exports[path] = _extract(path, lambda data: _reader(data).exports(data), frozenset())
        return self._exports[path]

    def gpu_targets(self, path: str) -> dict[str, int]:
        return _extract(path, lambda data: gpucode.count_targets(data, _reader(data).sections(data)), {})


def _extract(path: str, part: Callable[[Data], T], nothing: T) -> T:
    try:
        with mapped(path) as data:
            return part(data)
    except BadBinary:
        return nothing
