"""How a probe gets its request from the runner, and reports back.

It imports nothing that Python has not loaded at start-up, since the user's files may hide any other module.
Functions are imported by name, since a package that is probed may replace them in their modules.
"""

from __future__ import annotations

import os
import sys
from io import FileIO
from marshal import dumps, loads
from os import fstat, write
from time import sleep

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .protocol import ImportEvent

_folder = ""  # the runner's, with a separator at its end
_output: tuple[int, ...] | None = None  # the identity of the runner's pipe


def request() -> Any:
    global _folder, _output
    _folder = sys.argv.pop() + os.sep  # an imported module may read or replace the arguments
    _output = _identity(2)
    return loads(read("request"))


def receive(name: str) -> Any:
    """Wait for a message that the runner sends after the request."""
    while True:
        try:
            return loads(read(name))
        except FileNotFoundError:
            sleep(0.002)


def record(**fields: object) -> None:
    """Append a record to a file, since native code writes to stdout. Every Python reads version 2 of the format."""
    append("records", dumps(fields, 2))


def record_event(event: ImportEvent) -> None:
    record(**event)


def read(name: str) -> bytes:
    with FileIO(_folder + name) as file:
        return file.readall()


def append(name: str, data: bytes) -> None:
    """Append to a file. It is opened each time, since an import may close any descriptor."""
    with FileIO(_folder + name, "a") as file:
        file.write(data)


def print_heading(heading: str) -> None:
    """Start a section of the output, unless an import has closed or redirected both streams."""
    for descriptor in (2, 1):
        if _output and _identity(descriptor) == _output:
            try:
                write(descriptor, f"\0torchdoctor: {heading}\0".encode(errors="replace"))
            except OSError:  # the pipe is full, and an import has made it non-blocking
                pass
            return


def _identity(descriptor: int) -> tuple[int, ...] | None:
    try:
        status = fstat(descriptor)
    except OSError:
        return None
    return status.st_mode, status.st_dev, status.st_ino
