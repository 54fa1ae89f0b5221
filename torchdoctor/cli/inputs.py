"""From the options to what a command works on: a request, a policy, a snapshot or a file.

`check` loads this module before it starts a probe, so what is slow to import is imported where it is used.
"""

from __future__ import annotations

import contextlib
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from torchdoctor import doctor
from torchdoctor.cli.recovery import recover
from torchdoctor.cli.targets import imports_for
from torchdoctor.knowledge import devices
from torchdoctor.model.errors import InputError
from torchdoctor.model.names import is_program
from torchdoctor.model.request import Policy, Request
from torchdoctor.render import terminal

if TYPE_CHECKING:
    from torchdoctor.model.packages import Requirement
    from torchdoctor.model.snapshot import Snapshot


def request_of(options: Namespace) -> Request:
    if options.tries and options.quick:
        raise InputError("--quick only reads files, and takes no --try")
    imports = imports_for(options.modules or ())
    return Request(
        modules=tuple(imports),
        names=imports,
        python=options.python,
        quick=options.quick,
        timeout=options.timeout,
        read_gpu_code=bool(options.gpu),
        tries=tuple(options.tries),
        may_join_job=options.command == "check",
        programs=tuple(filter(is_program, options.modules or ())),
    )


def policy_of(options: Namespace) -> Policy:
    """Raises for a bad value, so call it before any slow work."""
    ignored = tuple(code for given in options.ignore for code in given.split(","))
    for code in ignored:
        check_code(code)
    for gpu in options.gpu:
        devices.parse_gpu(gpu)
    driver = devices.parse_driver(options.driver) if options.driver else ""
    return Policy(
        require_gpu=options.require_gpu,
        gpus=tuple(options.gpu),
        driver=driver,
        extra_index=not options.no_extra_index,
        ignore=ignored,
    )


def requirement_of(text: str) -> Requirement:
    from packaging import requirements

    from torchdoctor.logs.credentials import remove_credentials
    from torchdoctor.model.packages import Requirement

    try:
        parsed = requirements.Requirement(text)
    except requirements.InvalidRequirement:
        raise InputError(f"{remove_credentials(text)!r} is not a requirement, such as 'torch==2.16.*'") from None
    specifier = f" @ {parsed.url}" if parsed.url else str(parsed.specifier)
    return Requirement(parsed.name, specifier, extras=tuple(sorted(parsed.extras)))


def check_code(code: str) -> None:
    from torchdoctor.rules.cause import CAUSES

    if code not in CAUSES:
        import difflib

        nearest = difflib.get_close_matches(code, CAUSES, 1)
        hint = f" (the nearest is {nearest[0]})" if nearest else ""
        raise InputError(f"there is no code {code!r}{hint}; `torchdoctor codes` lists them")


def examine(request: Request) -> Snapshot:
    with terminal.progress(sys.stderr) as show:
        return doctor.examine(request, lambda doing: show(f"torchdoctor: {doing}..."))


def snapshot_for(options: Namespace) -> Snapshot:
    if not options.snapshot:
        return _examine_whole(request_of(options))
    if options.modules or options.python or options.tries:
        raise InputError("--from judges a snapshot as it was taken, and takes no modules, no --try and no --python")
    from torchdoctor.snapshots import store

    with opened(options.snapshot) as file:
        return store.loads(file.read(store.MAX_BYTES + 1), options.snapshot)


def _examine_whole(request: Request) -> Snapshot:
    """A `fix --apply` that was killed can leave half of its change. That is not what the user wants judged."""
    snapshot = examine(request)
    if not snapshot.tries.job and (recovery := recover(snapshot.interpreter)):
        terminal.write(sys.stderr, f"torchdoctor: {terminal.safe(recovery)}\n")
        return examine(request)
    return snapshot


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
