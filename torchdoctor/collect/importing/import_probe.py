"""Start the import probe, and later tell it what follows its first imports.

The first imports take seconds and need no plan, so they run while torchdoctor loads its own modules and reads the
installed packages. This module is loaded before that, and so imports little.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from torchdoctor.collect.target import Target
from torchdoctor.model.request import Request
from torchdoctor.probes import runner

if TYPE_CHECKING:
    from torchdoctor.probes.scripts.protocol import ImportRequest, LaterSteps

GRACE = 5.0  # for the probe to report its own hang, with a stack, before we end it


class ImportProbe(NamedTuple):
    request: ImportRequest
    script: runner.Running

    def finish(self, later: LaterSteps) -> runner.Result:
        self.script.send("later", later)
        return self.script.finish(self.request["timeout"] + GRACE)


def first_modules(modules: Sequence[str]) -> list[str]:
    """Return the modules to import first: those that were named, or else torch."""
    return [module for module in dict.fromkeys(modules or ["torch"]) if module]


def request_for(
    first: Sequence[str],
    names: Mapping[str, Sequence[str]],
    timeout: float,
    path: Sequence[str] = (),
    without: str = "",
) -> ImportRequest:
    taken = {module: list(names[module]) for module in names}
    return {"first": list(first), "names": taken, "path": list(path), "without": without, "timeout": timeout}


@contextlib.contextmanager
def started(target: Target, request: ImportRequest) -> Iterator[ImportProbe]:
    with target.running("imports", request) as script:
        yield ImportProbe(request, script)


def can_start_early(request: Request) -> bool:
    """Return whether the probe is sure to run. After a failure, the files decide whether it does, and on what."""
    return not (request.quick or request.incident or request.log)


@contextlib.contextmanager
def started_early(target: Target, request: Request) -> Iterator[ImportProbe | None]:
    """Start the probe before there is a plan. Yield None if it has to wait for one."""
    with contextlib.ExitStack() as stack:
        probe = None
        if can_start_early(request):
            names = request.names if request.modules else {}
            first = request_for(first_modules(request.modules), names, request.timeout)
            with contextlib.suppress(OSError):  # the next attempt reports it
                probe = stack.enter_context(started(target, first))
        yield probe
