"""The user's side of a diagnosis: gather what only this process knows, and leave the rest to a child."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Any

from torchdoctor.hook import once, tracebacks, unnoticed
from torchdoctor.hook.isolation import INSTALL_FOLDER, own_imports
from torchdoctor.knowledge import companions
from torchdoctor.logs import installs, own_errors
from torchdoctor.logs.clean import clean
from torchdoctor.logs.parse import Parsed, parse
from torchdoctor.model import codec
from torchdoctor.model.failure import Failure
from torchdoctor.model.request import Incident, Policy, Request
from torchdoctor.model.snapshot import Snapshot, Unchecked
from torchdoctor.probes.scripts.incident import describe, format_chain
from torchdoctor.render import terminal, text
from torchdoctor.render.printable import Report
from torchdoctor.rules.select import select

HOOK_LIMIT = 60.0  # seconds for which a failing program may be held up
_EXPLAIN_LIMIT = 900.0
_TORCH_WORDS = re.compile(r"torch|c10|_ZNK?2at|libcud|CUDA|HIP")
# The user's folder and PYTHONPATH come last, where they can hide nothing.
_START_WORKER = (
    "import sys; sys.path += sys.argv[2:]; from torchdoctor.hook import worker; worker.main(int(sys.argv[1]))"
)
# ok, so that a package which insists on a good report goes on to the import that the probe is there to try.
_INSIDE_PROBE = Report(ok=True, unchecked=(Unchecked("anything", "this process is part of a diagnosis"),))

_explained: set[tuple[int, str]] = set()  # the exceptions whose diagnosis `explain` has printed on stderr
_thread_failures: dict[str, object] = {}


def explain(error: object, file: IO[str] | None) -> Report:
    if os.environ.get("TORCHDOCTOR_PROBE"):
        return _INSIDE_PROBE
    if error is None:
        error = sys.exc_info()[1]
    if error is None:
        error = getattr(sys, "last_value", None)
    try:
        if isinstance(error, BaseException):
            report = _about(_incident(error), _EXPLAIN_LIMIT)
            if _has_alarm(report) and (file is None or file is sys.stderr):
                _explained.add(_identity(error))
        else:
            given = "there is none" if error is None else f"it was given a {type(error).__name__}"
            report = Report(ok=False, remark=f"torchdoctor.explain needs an exception, and {given}.")
    except Exception as fault:
        report = _unable(fault)
    _show(report, file)
    return report


def diagnose(modules: Sequence[str], python: Any, quick: bool) -> Report:
    if os.environ.get("TORCHDOCTOR_PROBE"):
        return _INSIDE_PROBE
    request = Request(tuple(modules), os.fspath(python) if python else sys.executable, bool(quick))
    try:
        return _ask_worker(request, None)
    except (OSError, ValueError) as fault:
        return _unable(fault)


def react(error: BaseException, *, is_in_thread: bool = False) -> None:
    """For the hook, which says nothing and starts nothing unless torch has a part in the failure."""
    if any(_identity(link) in _explained for link in tracebacks.chain(error)):
        return
    incident = _incident(error)
    failures = _known_failures(incident)
    if not failures:
        return
    if not any(map(_names_torch, failures)) and not _came_through_torch_user(error):
        return
    key = repr(sorted(failure.key for failure in failures))
    if is_in_thread and not _is_first_thread_with(key):
        return
    with unnoticed.stderr() as stream, once.on_this_machine(key, HOOK_LIMIT) as is_first:
        if not is_first:
            return
        if is_in_thread and unnoticed.handles_sigchld():  # only the main thread can set the handler aside
            report = _from_text(incident, Unchecked("the installed files", "a child would set off a SIGCHLD handler"))
        else:
            report = _about(incident, HOOK_LIMIT)
        if _has_alarm(report):
            _show(report, stream, "\ntorchdoctor: ")


def _parsed(incident: Incident) -> Parsed:
    with own_imports():  # reading the table of messages imports more of the standard library
        return parse(clean(incident.traceback), "exception")


def _known_failures(incident: Incident) -> list[Failure]:
    """With an error that has no signature, if a rule knows it by its stack."""
    failures, _, unknown = _parsed(incident)
    if failures or not unknown or not unknown.stack:
        return failures
    codes = {root.code for root in select(Snapshot(unknown_error=unknown)).roots}
    return [] if codes <= {"unexplained"} else [unknown]


def _identity(error: BaseException) -> tuple[int, str]:
    """Not the exception itself, whose frames may hold tensors. With its text, as an id may be used again."""
    return id(error), format_chain(error).rpartition("\n")[2]


def _is_first_thread_with(key: str) -> bool:
    claim = object()
    return _thread_failures.setdefault(key, claim) is claim  # one step, and no lock for a fork to inherit


def _has_alarm(report: Report) -> bool:
    return any(finding.severity != "note" for finding in report.findings)


def _incident(error: BaseException) -> Incident:
    return codec.decode(Incident, describe(error))


def _names_torch(failure: Failure) -> bool:
    names = (failure.package, failure.provider_package, *failure.stack)
    return any(map(companions.is_torch_related, names)) or _TORCH_WORDS.search(failure.words) is not None


def _came_through_torch_user(error: BaseException) -> bool:
    """Or it is such a module that lacks a name, which leaves no frame of its own."""
    namespaces = tracebacks.namespaces(error)
    if isinstance(error, ImportError) and error.name in sys.modules:
        namespaces.append(getattr(sys.modules[error.name], "__dict__", {}))
    return any("torch" in names and tracebacks.is_installed(names) for names in namespaces)


def _about(incident: Incident, limit: float) -> Report:
    parsed = _parsed(incident)
    if parsed.own_error and not parsed.failures and not parsed.unknown_error:
        return Report(ok=True, remark=own_errors.remark(parsed.own_error))
    if getattr(sys, "frozen", False) or not sys.executable:
        return _from_text(incident, Unchecked("the installed files", "a frozen application has no Python to examine"))
    if any(map(installs.is_unseen, parsed.failures)):
        incident = _outside_the_build(incident)
        if not any("pip-build-env-" in entry for entry in map(str, sys.path)):  # only pip builds with the user's Python
            return _from_text(incident, Unchecked("the installed files", "this is the installer's temporary Python"))
    request = Request(incident=incident, quick=incident.was_interrupted, timeout=min(limit, Request.timeout))
    try:
        return _ask_worker(request, limit)
    except (OSError, ValueError, subprocess.TimeoutExpired) as fault:
        why = f"no answer in {limit:g} seconds" if isinstance(fault, subprocess.TimeoutExpired) else str(fault)
        return _from_text(incident, Unchecked("the installed files", why))


def _outside_the_build(incident: Incident) -> Incident:
    """The same Python, without the path and the variables with which the installer hides its packages."""
    return replace(
        incident,
        traceback=installs.naming_build(incident.cwd, incident.traceback),
        path=(),
        cwd=sys.prefix,
        variables={**incident.variables, "PYTHONPATH": "", "PYTHONNOUSERSITE": ""},
    )


def _from_text(incident: Incident, reason: Unchecked) -> Report:
    from torchdoctor.logs.facts import snapshot_of
    from torchdoctor.verdict import judge

    snapshot = replace(snapshot_of(clean(incident.traceback)), unchecked=(reason,))
    return Report(**vars(judge(snapshot, Policy())))


def _ask_worker(request: Request, limit: float | None) -> Report:
    path = [entry for entry in sys.path if isinstance(entry, str)]
    argv = [sys.executable, "-I", "-B", "-c", _START_WORKER, str(os.getpid()), INSTALL_FOLDER, *path]
    environ = {**os.environ, "TORCHDOCTOR": "0", "TORCHDOCTOR_PROBE": "1"}
    pipe = subprocess.PIPE
    # In a session of its own, since a launcher ends a failed job by signalling its process group.
    with (
        unnoticed.child_exit(),
        subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, env=environ, start_new_session=True) as worker,
    ):
        try:
            output, errors = worker.communicate(json.dumps(codec.encode(request)).encode(), limit)
        except BaseException:
            worker.terminate()  # not killed, so that it can end its own probes
            raise
    if worker.returncode:
        raise OSError(errors.decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {worker.returncode}")
    return codec.decode(Report, json.loads(output.splitlines()[-1]))


def _unable(fault: Exception) -> Report:
    return Report(ok=False, unchecked=(Unchecked("anything", str(fault) or type(fault).__name__, failed=True),))


def _show(report: Report, file: IO[str] | None, lead: str = "") -> None:
    stream = sys.stderr if file is None else file
    with contextlib.suppress(Exception):  # it may be closed, or no stream at all
        terminal.write(stream, f"{lead}{text.render(report, paint=terminal.paint_for(stream))}\n")
