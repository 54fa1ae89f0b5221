"""Run a probe script. A crash, a hang, noise and an early exit are all results."""

from __future__ import annotations

import contextlib
import io
import marshal
import os
import pkgutil
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torchdoctor.model.errors import InputError
from torchdoctor.probes.children import supervised

_MAX_OUTPUT = 16 << 20
_PRIVATE = ("TMPDIR", "TEMP", "TMP", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "MPLCONFIGDIR")


@dataclass(frozen=True)
class Result:
    records: list[dict[str, Any]]
    status: int | None  # None where it was stopped for hanging
    output: bytes


def run(
    python: Sequence[str],
    script: str,
    request: Mapping[str, Any],
    *,
    environ: Mapping[str, str],
    cwd: str,
    timeout: float,
) -> Result:
    """`timeout` is how long the script may go without writing a record."""
    with scratch_folder() as folder:
        for name in (script, "witness"):
            copy_script(name, os.path.join(folder, f"{name}.py"))
        records, output = os.path.join(folder, "records"), os.path.join(folder, "output")
        write(os.path.join(folder, "request"), marshal.dumps(dict(request), 2))
        write(records, b"")
        private = os.path.join(folder, "tmp")
        os.mkdir(private)
        environ = {**environ, **dict.fromkeys(_PRIVATE, private), "TORCHDOCTOR": "0", "PYTHONIOENCODING": "utf-8"}
        # As `-c`, so that our folder comes first on sys.path even in isolated mode.
        start = f"import sys; sys.path[: sys.path[:1] == ['']] = sys.argv[1:]; import {script}; {script}.main()"
        argv = [*python, "-B", "-X", "faulthandler", "-c", start, folder]
        with (
            open(output, "ab") as log,
            supervised(argv, env=environ, cwd=cwd or folder, stdout=log, stderr=log) as child,
        ):
            status = _wait(child, records, output, timeout)
        with open(records, "rb") as file, open(output, "rb") as noise:
            return Result(list(read_records(file.read())), status, noise.read(_MAX_OUTPUT))


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """A private folder with room in it, elsewhere if the usual place is full."""
    for parent in (None, "/dev/shm", "/var/tmp", "/tmp"):
        try:
            folder = tempfile.mkdtemp(prefix="torchdoctor-", dir=parent)
        except OSError:
            continue
        try:
            if shutil.disk_usage(folder).free > 2 * _MAX_OUTPUT:
                yield folder
                return
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    raise InputError("there is no room for temporary files; point TMPDIR at a folder that has some")


def copy_script(name: str, path: str) -> None:
    write(path, pkgutil.get_data("torchdoctor.probes.scripts", f"{name}.py") or b"")


def read_records(data: bytes) -> Iterator[dict[str, Any]]:
    stream = io.BytesIO(data)
    with contextlib.suppress(EOFError, ValueError, TypeError):  # the last one may be cut short
        while isinstance(record := marshal.load(stream), dict):
            yield record


def write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)


def _wait(child: subprocess.Popen[bytes], records: str, output: str, timeout: float) -> int | None:
    written, since = 0, time.monotonic()
    while child.poll() is None:
        if (size := os.path.getsize(records)) != written:
            written, since = size, time.monotonic()
        if time.monotonic() - since > timeout or os.path.getsize(output) > _MAX_OUTPUT:
            return None
        time.sleep(0.002 if time.monotonic() - since < 0.2 else 0.01)
    return child.returncode
