"""A program that a package runs, or a command that it installs, is not found."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import popular, tools
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Fix, ProvideTool
from torchdoctor.model.failure import Failure, Reported
from torchdoctor.model.grouping import grouped
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.causes.packages.not_installed import NOT_INSTALLED
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import found_on_disk, is_absent, reported, with_message

# Windows does not say which program it missed, and these files run only one.
FILE_NOT_FOUND = "windows.file-not-found"
_RUN_BY = {
    ("whisper", "audio.py"): "ffmpeg",
    ("whisperx", "audio.py"): "ffmpeg",
    ("ffmpeg", "_run.py"): "ffmpeg",
    ("ffmpeg", "_probe.py"): "ffprobe",
    ("pydub", "audio_segment.py"): "ffmpeg",
    ("pydub", "utils.py"): "ffprobe",
}


PROGRAM_NOT_FOUND = "program.not-found"


def program_of(failure: Reported) -> str:
    return tools.program_name(failure.values.get("program", ""))


@NOT_INSTALLED.rule
def program_is_absent(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a missing program. The rules on the toolchain report missing compilers."""
    for program, failures in grouped(reported(snapshot, PROGRAM_NOT_FOUND), program_of).items():
        if program in tools.TOOLS and not tools.is_compiler(program):
            yield _absent(program, list(failures))


@NOT_INSTALLED.rule
def unnamed_program_is_absent(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for error in with_message(snapshot, FILE_NOT_FOUND):
        last_files = [tuple(paths.parts(path)[-2:]) for path in error.frames[-2:]]
        if len(last_files) == 2 and last_files[1][-1] == "subprocess.py" and last_files[0] in _RUN_BY:
            yield _absent(_RUN_BY[last_files[0]], [error])


def _absent(program: str, failures: list[Failure]) -> Diagnosis:
    summary = f"the program {program} is not installed, or not on PATH"
    if failures[0].package:
        summary += f", and {failures[0].package} runs it"
    notes = []
    if program in ("ffmpeg", "ffprobe"):
        notes.append("`pip install ffmpeg` does not help: that package holds no program.")
    return Diagnosis(
        summary,
        explains=failures,
        culprits=[blame.system(program)],
        evidence=[quote(*failures)],
        fixes=[[ProvideTool(program)]],
        notes=notes,
    )


SCRIPT_NOT_FOUND = "program.script-not-found"


@NOT_INSTALLED.rule
def script_is_not_on_path(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = reported(snapshot, SCRIPT_NOT_FOUND)
    for script, group in grouped(failures, lambda failure: failure.values["script"]).items():
        name = popular.scripts()[script]
        summary, fix = _reading(snapshot, script, name)
        fixes = [fix]
        if other_way := popular.without_script(script):
            fixes.append([Advice(other_way)])
        yield Diagnosis(
            summary,
            explains=group,
            culprits=[blame.package(name)],
            evidence=[quote(*group)],
            fixes=fixes,
        )


def _reading(snapshot: Snapshot, script: str, name: str) -> tuple[str, Fix]:
    """Return the summary and the fix, by what is known of the package that brings the script."""
    activate = (
        "activate its environment in the shell or the job that runs the command, "
        "or put its bin or Scripts folder on PATH."
    )
    install = f"use the environment that has {name}, or install it as your project says."
    if package := found_on_disk(snapshot, name):
        summary = f"the shell does not find the command {script}, although {package} is installed"
        return summary, [Advice(f"To use the one of {name}, {activate}")]
    if is_absent(snapshot, name):
        summary = f"the command {script} comes with {name}, which is not installed for this Python"
        return summary, [Advice(f"Either {install}")]
    see = Advice(
        f"It comes with the package {name}. See whether this Python has that:", ("python", "-m", "pip", "show", name)
    )
    then = Advice(f"If it does, {activate} If not, {install}")
    return f"the command {script} is not installed, or not on PATH", [see, then]
