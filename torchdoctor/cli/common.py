"""From options to requests, and from results to output."""

from __future__ import annotations

import contextlib
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import IO, Callable

from torchdoctor import doctor
from torchdoctor.cli.program import OWN_FAULT
from torchdoctor.knowledge import devices
from torchdoctor.model.errors import InputError
from torchdoctor.model.report import Report
from torchdoctor.model.request import Policy, Request
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.render import terminal, text
from torchdoctor.rules.cause import CAUSES
from torchdoctor.snapshots import store
from torchdoctor.snapshots.atomic import write_atomically
from torchdoctor.verdict import judge


def request_of(options: Namespace) -> Request:
    return Request(
        tuple(options.modules or ()),
        options.python,
        bool(options.quick),
        options.timeout,
        read_gpu_code=bool(options.gpu),
    )


def policy_of(options: Namespace) -> Policy:
    """Raises for a bad value, so call it before any slow work."""
    ignored = tuple(code for given in options.ignore for code in given.split(","))
    for code in ignored:
        check_code(code)
    for gpu in options.gpu:
        devices.parse_gpu(gpu)
    driver = devices.parse_driver(options.driver) if options.driver else ""
    return Policy(bool(options.require_gpu), tuple(options.gpu), driver, not options.no_extra_index, ignored)


def check_code(code: str) -> None:
    if code not in CAUSES:
        import difflib

        close = "".join(f" (the nearest is {each})" for each in difflib.get_close_matches(code, CAUSES, 1))
        raise InputError(f"there is no code {code!r}{close}; `torchdoctor codes` lists them")


def examine(request: Request) -> Snapshot:
    with terminal.progress(sys.stderr) as show:
        return doctor.examine(request, lambda doing: show(f"torchdoctor: {doing}..."))


def snapshot_for(options: Namespace) -> Snapshot:
    if not options.snapshot:
        return examine(request_of(options))
    if options.modules or options.python:
        raise InputError("--from judges a snapshot as it was taken, and takes no modules and no --python")
    with opened(options.snapshot) as file:
        return store.loads(file.read(store.MAX_BYTES + 1), options.snapshot)


def redacted(snapshot: Snapshot) -> Snapshot:
    from torchdoctor.snapshots.redact import redact

    return redact(snapshot, os.environ, os.path.expanduser("~"))


def redacted_text(output: str, snapshot: Snapshot) -> str:
    from torchdoctor.snapshots.redact import redact_text

    return redact_text(output, snapshot, os.environ, os.path.expanduser("~"))


@contextlib.contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    if path == "-" and sys.stdin:
        yield sys.stdin.buffer
        return
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder, not a file")
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def emit(options: Namespace, make: Callable[[terminal.Paint], str], stream: IO[str] | None = None) -> None:
    if not options.output or options.output == "-":
        stream = stream or sys.stdout
        try:
            if stream:
                terminal.write(stream, make(terminal.paint_for(stream)) + "\n")
        except BrokenPipeError:
            raise
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains again when it flushes at exit
            raise InputError(f"cannot write the result: {error.strerror}") from None
        return
    try:
        write_atomically(options.output, f"{make(terminal.plain)}\n".encode("utf-8", "backslashreplace"))
    except OSError as error:
        raise InputError(f"cannot write {options.output}: {error.strerror}") from None


def report_on(snapshot: Snapshot, policy: Policy, options: Namespace, stream: IO[str] | None = None) -> int:
    """Judge, print, and return the exit status."""
    if options.format == "markdown":
        from torchdoctor.render import markdown

        snapshot = redacted(snapshot)
        report = judge(snapshot, policy)
        emit(options, lambda paint: markdown.render(report, snapshot), stream)
    else:
        report = judge(snapshot, policy)
        emit(
            options,
            lambda paint: (
                report.to_json()
                if options.format == "json"
                else text.render(report, verbose=options.verbose, paint=paint)
            ),
            stream,
        )
    return status_of(report, options)


def status_of(report: Report, options: Namespace) -> int:
    severities = {finding.severity for finding in report.findings}
    if "error" in severities or (options.strict and "warning" in severities):
        return 1
    return 0 if report.ok else OWN_FAULT
