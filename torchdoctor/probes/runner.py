"""Run a probe script. A crash, a hang, noise and an early exit are all results."""

from __future__ import annotations

import contextlib
import io
import marshal
import os
import pkgutil
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Callable

from torchdoctor.model.errors import InputError
from torchdoctor.model.request import Sandbox
from torchdoctor.probes.children import supervised
from torchdoctor.probes.output import Output

_PACKAGE = "_torchdoctor_probe"  # of the scripts, so that their names cannot clash with the user's modules
_SHARED_MODULES = ("__init__", "channel", "checks", "incident", "loading", "network")
# The scripts that are packages, with their modules.
_PACKAGES = {"tries": ("__init__", "building", "common", "footprint", "gpu_libraries", "job", "workers")}
_MIN_FREE = 32 << 20
# Each of these names a folder that an import may write to.
PRIVATE = ("TMPDIR", "TEMP", "TMP", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "MPLCONFIGDIR")
_VARIABLES = {
    "TORCHDOCTOR": "0",  # turns the hook off
    "TORCHDOCTOR_PROBE": "1",  # tells explain() not to start a diagnosis inside this one
    "PYTHONIOENCODING": "utf-8",
}


@dataclass(frozen=True)
class Result:
    records: list[dict[str, Any]]
    status: int | None  # None where it was stopped for hanging
    sections: dict[str, bytes]  # what it printed under each heading

    @property
    def output(self) -> bytes:
        return b"".join(self.sections.values())


@dataclass(frozen=True)
class Started:
    process: subprocess.Popen[bytes]  # the command, or its keeper
    program: str
    ending: str  # the file in which the keeper reports

    def poll(self) -> int | None:
        """Return the command's status, or None while it runs. Raises OSError if it could not be started."""
        if self.process.poll() is None or not self.ending:
            return self.process.returncode
        report = next(read_records(_read(self.ending)), {"status": self.process.returncode})
        if "errno" in report:
            raise OSError(report["errno"], os.strerror(report["errno"]), self.program)
        status: int = report["status"]
        return status


class Running:
    """A probe script that has been started."""

    def __init__(
        self, child: Started, folder: str, output: Output, end: Callable[[], None], sandbox: Sandbox | None
    ) -> None:
        self._child, self._folder, self._output, self._end, self._sandbox = child, folder, output, end, sandbox

    def send(self, name: str, message: Mapping[str, Any]) -> None:
        """Give the script a message, which it waits for with `channel.receive`."""
        path = os.path.join(self._folder, name)
        write(f"{path}.part", marshal.dumps(dict(message), 2))
        os.replace(f"{path}.part", path)

    def finish(self, timeout: float) -> Result:
        """Wait for the script to end. `timeout` is how long it may go without writing a record."""
        try:
            status = _wait(self._child, self._folder, timeout)
        finally:
            self._end()
        records = list(read_records(_read(os.path.join(self._folder, "records"))))
        for record in records:
            if self._sandbox and "loaded" in record:
                record["loaded"] = list(map(self._sandbox.as_opened, record["loaded"]))
        return Result(records, status, self._output.sections())


def run(
    python: Sequence[str],
    script: str,
    request: Mapping[str, Any],
    *,
    environ: Mapping[str, str],
    cwd: str,
    timeout: float,
    sandbox: Sandbox | None = None,
    meanwhile: Callable[[], None] = lambda: None,
) -> Result:
    """Run a probe script, and return its records and how it ended. `meanwhile` is called once it has started."""
    with running(python, script, request, environ=environ, cwd=cwd, sandbox=sandbox) as probe:
        meanwhile()
        return probe.finish(timeout)


@contextlib.contextmanager
def running(
    python: Sequence[str],
    script: str,
    request: Mapping[str, Any],
    *,
    environ: Mapping[str, str],
    cwd: str,
    sandbox: Sandbox | None = None,
) -> Iterator[Running]:
    """Start a probe script. At the end of the block, end it if it still runs, and remove its files."""
    with scratch_folder(sandbox) as folder, _litter_removed(folder), contextlib.ExitStack() as processes:
        private = os.path.join(folder, "tmp")
        os.mkdir(private)
        environ = {**environ, **dict.fromkeys(PRIVATE, private), **_VARIABLES}
        if not sandbox:  # on a copy, bytecode is harmless and makes the next run faster
            python = [*python, "-B"]
            environ["PYTHONDONTWRITEBYTECODE"] = "1"  # unlike -B, it reaches a Python that an import starts
        argv = [*python, *_install(script, request, folder)]
        output = Output()
        pipe = processes.enter_context(output.pipe())
        options = {"cwd": cwd or folder, "stdout": pipe, "stderr": pipe, "sandbox": sandbox}
        child = processes.enter_context(started(argv, environ, folder, **options))
        yield Running(child, folder, output, processes.close, sandbox)


@contextlib.contextmanager
def scratch_folder(sandbox: Sandbox | None = None) -> Iterator[str]:
    """Make a private temporary folder, elsewhere if the usual place is full."""
    for parent in [sandbox.scratch] if sandbox else [None, "/dev/shm", "/var/tmp", "/tmp"]:
        try:
            folder = tempfile.mkdtemp(prefix="torchdoctor-", dir=parent)
        except OSError:
            continue
        try:
            if shutil.disk_usage(folder).free > _MIN_FREE:
                yield folder
                return
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    raise InputError("there is no room for temporary files; point TMPDIR at a folder that has some")


@contextlib.contextmanager
def _litter_removed(folder: str) -> Iterator[None]:
    """Remove afterwards the files that a script has listed outside its folder. See scripts/tries/footprint.py."""
    listing = os.path.join(folder, "litter")
    write(listing, b"")
    try:
        yield
    finally:
        # A folder comes after what is in it.
        for entry in sorted(read_records(_read(listing)), key=lambda entry: len(entry["path"]), reverse=True):
            with contextlib.suppress(OSError):
                if entry["only_if_empty"]:
                    os.rmdir(entry["path"])
                elif os.path.isdir(entry["path"]):
                    shutil.rmtree(entry["path"], ignore_errors=True)
                else:
                    os.remove(entry["path"])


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


def _install(script: str, request: Mapping[str, Any], folder: str) -> list[str]:
    """Put a script and its request in the folder. Returns the arguments that make Python run it."""
    os.mkdir(os.path.join(folder, _PACKAGE))
    modules = [script]
    if script in _PACKAGES:
        os.mkdir(os.path.join(folder, _PACKAGE, script))
        modules = [f"{script}/{name}" for name in _PACKAGES[script]]
    for name in (*_SHARED_MODULES, *modules):
        copy_script(name, os.path.join(folder, _PACKAGE, f"{name}.py"))
    write(os.path.join(folder, "request"), marshal.dumps(dict(request), 2))
    write(os.path.join(folder, "records"), b"")
    # As `-c`, so that our folder takes the place of the current one on sys.path, and is there even in isolated mode.
    start = (
        "import sys; sys.path[:] = [sys.argv[1], *filter(None, sys.path)]; "
        f"from {_PACKAGE}.{script} import main; main()"
    )
    return ["-X", "faulthandler", "-c", start, folder]


@contextlib.contextmanager
def started(argv: Sequence[str], environ: Mapping[str, str], folder: str, **options: Any) -> Iterator[Started]:
    """Start a command, and at the end of the block end it and all that it has started. See scripts/keeper.py."""
    if sys.platform == "win32":
        with supervised(argv, env=environ, **options) as child:
            yield Started(child, argv[0], "")
        return
    script, ending = os.path.join(folder, "keeper.py"), os.path.join(folder, "ending")
    copy_script("keeper", script)
    named = {name: value for name, value in environ.items() if name}  # posix_spawn refuses an empty name
    write(os.path.join(folder, "command"), marshal.dumps((list(argv), named)))
    write(ending, b"")
    # Not -I, which would also drop a PYTHONHOME that this Python needs.
    own = {name: value for name, value in os.environ.items() if name == "PYTHONHOME" or not name.startswith("PYTHON")}
    command = [sys.executable, "-S", "-B", script, folder]
    with supervised(command, end=_tell_to_end, env=own, stdin=subprocess.PIPE, bufsize=0, **options) as keeper:
        yield Started(keeper, argv[0], ending)


def _tell_to_end(keeper: subprocess.Popen[bytes]) -> None:
    if keeper.stdin:
        with contextlib.suppress(OSError, ValueError):  # it has ended already
            keeper.stdin.write(b".")


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _wait(child: Started, folder: str, timeout: float) -> int | None:
    records = os.path.join(folder, "records")
    written, last_record = 0, time.monotonic()
    while (status := child.poll()) is None:
        if (size := os.path.getsize(records)) != written:
            written, last_record = size, time.monotonic()
        silence = time.monotonic() - last_record
        if silence > timeout:
            return None
        time.sleep(0.002 if silence < 0.2 else 0.01)
    return status
