"""Run the user's command on a copy, and tell how far it got."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from torchdoctor.model import paths
from torchdoctor.model.errors import InputError
from torchdoctor.probes import command, runner
from torchdoctor.probes.output import Output
from torchdoctor.repair.sandbox.copies import Copy

_POLL = 0.01
_SAMPLE_EVERY = 1.0
_SHUTDOWN = 5.0  # seconds for a Python to end after its exception; a thread can keep it alive for ever
# A trial must not show up as an experiment, open a window, or go on after its first error.
_VARIABLES = {
    "WANDB_MODE": "offline",
    "COMET_MODE": "offline",
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "offline",
    "MLFLOW_TRACKING_URI": "",
    "MPLBACKEND": "Agg",
    "HYDRA_FULL_ERROR": "1",
    "PYTHONUNBUFFERED": "1",
}
_PYTEST_OPTIONS = "--exitfirst --tb=native"

Frame = tuple[str, int]  # a file, by its real path, and a line


class Failed(NamedTuple):
    """Where and when the command failed before."""

    position: Sequence[Frame]
    seconds: float


@dataclass(frozen=True)
class Ran:
    outcome: command.CommandResult  # with the copy's paths
    seconds: float
    # "past": we ended it, well past the earlier failure. "timeout": we ended it, and cannot tell.
    ending: Literal["exit", "past", "timeout"]


def run_program(
    argv: Sequence[str], copy: Copy, environ: Mapping[str, str], timeout: float, earlier: Failed | None
) -> Ran:
    """Run until it ends, until it is well past the `earlier` failure, or until `timeout` seconds after that."""
    variables = copy.program_variables(environ) | _VARIABLES
    variables["PYTEST_ADDOPTS"] = f"{variables.get('PYTEST_ADDOPTS', '')} {_PYTEST_OPTIONS}"
    words = [copy.translate(word) for word in argv]
    if argv[0] == copy.interpreter.executable:
        words[0] = copy.python
    elif os.path.dirname(words[0]):
        words[0] = os.path.join(copy.cwd, words[0])
    else:
        words[0] = shutil.which(words[0], path=variables.get("PATH")) or words[0]
    with runner.scratch_folder(copy.programs) as folder, _on_sys_path(folder, copy):
        variables = command.observed(variables, folder)
        runner.copy_script("trial", os.path.join(folder, "_torchdoctor_trial.py"))
        output, start = Output(), time.monotonic()
        with output.pipe() as pipe:
            options = {"cwd": copy.cwd, "stdout": pipe, "stderr": pipe, "sandbox": copy.programs}
            try:
                with runner.started(words, variables, folder, **options) as child:
                    status, ending = _watch(child, folder, copy, timeout, earlier)
                    seconds = time.monotonic() - start
            except OSError as error:
                raise InputError(f"cannot run {argv[0]}: {error.strerror}") from None
        return Ran(command.outcome_in(folder, status, b"".join(output.sections().values())), seconds, ending)


@contextlib.contextmanager
def _on_sys_path(folder: str, copy: Copy) -> Iterator[None]:
    """Let the copy's Python find the observer also where a job script sets PYTHONPATH."""
    file = Path(copy.translate(copy.interpreter.site), "_torchdoctor_trial.pth")
    is_on_copy = paths.is_within(os.path.realpath(file.parent), copy.tree.mirror.folder) and file.parent.is_dir()
    if is_on_copy:
        file.write_text(f"import sys; {folder!a} in sys.path or sys.path.insert(0, {folder!a})\n")
    yield
    if is_on_copy:
        file.unlink(missing_ok=True)


def position_in(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """Return the frames of the user's own code, outermost first."""
    own = (frame for frame in frames if not paths.split_site(frame[0])[0] and not paths.looks_standard(frame[0]))
    return tuple(own)


def compare(position: Sequence[Frame], other: Sequence[Frame]) -> int:
    """Return 1 if a position comes later in the program than the other, -1 if earlier, and 0 if that is unknown."""
    for (file, line), (other_file, other_line) in zip(position, other):
        if file != other_file:
            return 0
        if line != other_line:
            return 1 if line > other_line else -1
    return 0


def _watch(
    child: runner.Started, folder: str, copy: Copy, timeout: float, earlier: Failed | None
) -> tuple[int, Literal["exit", "past", "timeout"]]:
    start = last_sample = last_without_error = time.monotonic()
    well_past = 2 * earlier.seconds + 10 if earlier else 0.0
    stacks: dict[int, set[tuple[Frame, ...]]] = {}
    while (status := child.poll()) is None:
        time.sleep(_POLL)
        now = time.monotonic()
        if now - last_sample < _SAMPLE_EVERY:
            continue
        last_sample = now
        processes = command.outcome_in(folder, 0, b"").processes
        if not any(process.get("traceback") and _ask_for_stack(process["pid"]) for process in processes):
            last_without_error = now
        if now - last_without_error > _SHUTDOWN:
            return 1, "exit"
        if earlier and last_without_error == now and now - start > well_past - 2 * _SAMPLE_EVERY:
            for process in processes:
                if frames := tuple((copy.untranslate(file), line) for file, line in process.get("stack", ())):
                    stacks.setdefault(process["pid"], set()).add(frames)
                    if now - start > well_past and _is_past(frames, stacks[process["pid"]], earlier):
                        return 0, "past"
                _ask_for_stack(process["pid"])
            if sys.platform == "win32" and now - start > 2 * well_past:  # it has no signal to ask with
                return 0, "past"
        if now - start > well_past + timeout:
            return 0, "timeout"
    return status, "exit"


def _is_past(stack: Sequence[Frame], seen: set[tuple[Frame, ...]], earlier: Failed) -> bool:
    """Time alone proves nothing: an old release may import slowly, or hang in the very call that failed."""
    if any(file.startswith("<frozen importlib") for file, _ in stack):
        return False
    order = compare(position_in(stack), earlier.position)
    return order > 0 or (order == 0 and sum(compare(position_in(other), earlier.position) == 0 for other in seen) > 1)


def _ask_for_stack(pid: int) -> bool:
    """Returns whether the process is still running."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGURG)
            return True
    return False
