"""Whether an extension could be compiled here."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from torchdoctor.model.names import numbers
from torchdoctor.model.packages import Build
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.known_messages import reported

_GPU_COMPILERS = {"cuda": "nvcc", "rocm": "hipcc"}


class Obstacle(NamedTuple):
    tool: str
    problem: str


def toolchain_unfit(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """An extension must be compiled, and the machine lacks a C++ compiler, Python.h, or the right GPU compiler.

    torch's own wheels hold no compiler, and nvcc must have the same major version as torch's CUDA.
    """
    return reported(snapshot, "toolchain-unfit")


def obstacles(snapshot: Snapshot, torch: Build, *, for_gpu: bool) -> Iterator[Obstacle]:
    tools = snapshot.tools
    if not snapshot.examined:
        return
    # Visual Studio's compiler is found without being on the PATH.
    if snapshot.host.system != "windows" and not tools.programs.keys() & {"c++", "g++", "clang++"}:
        yield Obstacle("c++", "there is no C++ compiler")
    if snapshot.interpreter.has_headers is False:
        yield Obstacle("Python.h", "this Python has no Python.h")
    if for_gpu and (compiler := _GPU_COMPILERS.get(torch.backend)):
        version = tools.versions.get(compiler, "")
        if compiler not in tools.programs:
            yield Obstacle(compiler, f"there is no {compiler} for {torch.label}")
        elif version and torch.runtime and numbers(version)[:1] != numbers(torch.runtime)[:1]:
            yield Obstacle(compiler, f"{compiler} is version {version}, and torch is for {torch.label}")


def about_obstacles(found: list[Obstacle]) -> Diagnosis:
    return Diagnosis(
        f"the fix needs a source build, and {found[0].problem}",
        culprits=[say.system(each.tool) for each in found],
        evidence=[each.problem for each in found[1:]],
        severity="warning",
        code="toolchain-unfit",
    )
