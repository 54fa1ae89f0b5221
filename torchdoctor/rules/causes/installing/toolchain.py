"""Code must be compiled, and a compiler or a build tool is missing or cannot be used."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchdoctor.knowledge import tools
from torchdoctor.knowledge.messages import has_flag
from torchdoctor.model import paths, tries, variables
from torchdoctor.model.changes import AddEntry, Advice, Change, Obstacle, ProvideTool, Satisfy, SetVariable
from torchdoctor.model.failure import Reported, UnknownError
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.causes.packages.missing_programs import PROGRAM_NOT_FOUND, program_of
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import raised_in, reported, with_message

TOOLCHAIN_UNFIT = Cause(
    "toolchain-unfit",
    Tier.HOST,
    """Code must be compiled, and the machine lacks a compiler, a build tool, a header, or the right GPU compiler.

    torch.compile, Triton and JIT extensions compile at their first use. torch's own wheels hold no compiler, and nvcc
    must have the same major version as torch's CUDA. A lock that a killed build left behind also stops the next.
    """,
)


def cannot_build(obstacles: list[Obstacle]) -> Diagnosis:
    """Report the missing tools of a plan that needs a source build."""
    first, *others = obstacles
    return Diagnosis(
        f"the fix needs a source build, and {first.problem}",
        culprits=[blame.system(obstacle.tool) for obstacle in obstacles],
        evidence=[obstacle.problem for obstacle in others],
        severity="warning",
        code=TOOLCHAIN_UNFIT.code,
    )


LIST_INDEX = "python.list-index"
NO_TOOLKIT = "build.no-cuda-toolkit"


@TOOLCHAIN_UNFIT.rule
def no_gpu_to_build_for(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a build that sees no GPU and has no TORCH_CUDA_ARCH_LIST.

    torch takes the last of the GPUs' architectures without asking whether there is one.
    """
    for error in with_message(snapshot, LIST_INDEX):
        if raised_in(error).endswith("/torch/utils/cpp_extension.py"):
            yield Diagnosis(
                "the build sees no GPU, as in `docker build` or on a login node, and is not told which to compile for",
                explains=[error],
                culprits=[blame.variable("TORCH_CUDA_ARCH_LIST")],
                evidence=[quote(error)],
                fixes=[[Advice("Set TORCH_CUDA_ARCH_LIST to the GPUs that will run it, as in 8.0;9.0.")]],
                confidence="likely",
            )


NO_COMPILER = "build.no-compiler"


def _not_found(snapshot: Snapshot, *names: str) -> list[Reported]:
    return [failure for failure in reported(snapshot, PROGRAM_NOT_FOUND) if program_of(failure) in names]


def _dangling(snapshot: Snapshot, names: Sequence[str]) -> dict[str, str]:
    return {name: snapshot.variables.get(name, "") for name in snapshot.limits.dangling if name in names}


@TOOLCHAIN_UNFIT.rule
def compiler_is_absent(snapshot: Snapshot) -> Iterator[Diagnosis]:
    not_found = [failure for failure in reported(snapshot, PROGRAM_NOT_FOUND) if tools.is_compiler(program_of(failure))]
    failures = [*not_found, *reported(snapshot, NO_COMPILER)]
    if not failures:
        return
    program = failures[0].values.get("program", "")
    dangling = _dangling(snapshot, variables.COMPILERS)
    culprits = [blame.system("compiler")]
    fix: list[Change] = [ProvideTool("c++")]
    naming_it = [name for name, value in dangling.items() if program in (value, *value.split())]
    if program and naming_it:
        summary = f"{naming_it[0]} names the compiler {program}, which is not there"
        culprits = [blame.variable(name) for name in dangling]
        has_other = bool(snapshot.tools.programs.keys() & {"c++", "g++", "clang++", "cl"})
        unset: list[Change] = [SetVariable(name, None) for name in dangling]
        fix = unset if has_other else [*unset, *fix]
    elif paths.is_absolute(program):
        summary = f"the build is told to use the compiler {program}, which is not there"
        culprits = [blame.file(program)]
        fix = [Advice("Point CC and CXX at a compiler that exists, or unset them, or install that one.")]
    elif program:
        summary = f"code must be compiled, and there is no {program} on PATH"
    else:
        summary = "code must be compiled, and no C or C++ compiler was found"
    yield Diagnosis(summary, explains=failures, culprits=culprits, evidence=[quote(*failures)], fixes=[fix])


@TOOLCHAIN_UNFIT.rule
def gpu_compiler_is_absent(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for compiler in tools.GPU_COMPILERS:
        homes = [name for name, held in variables.TOOLKITS.items() if held == compiler]
        dangling = _dangling(snapshot, homes)
        failures = _not_found(snapshot, compiler)
        if dangling and compiler == "nvcc" and snapshot.torch_build.backend != "cpu":
            failures += reported(snapshot, NO_TOOLKIT)
        if not failures:
            continue
        if dangling:
            name, value = next(iter(dangling.items()))
            summary = f"{name} is {value}, which holds no bin/{compiler}"
        else:
            name = homes[0]
            summary = f"the build needs {failures[0].values.get('program', compiler)}, which is not there"
        yield Diagnosis(
            summary,
            explains=failures,
            culprits=[blame.variable(name), blame.system(compiler)],
            evidence=[quote(*failures)],
            fixes=[[ProvideTool(compiler)]],
            notes=[f"{name} takes one folder, the one above bin, and no list. torch's own wheels hold no compiler."],
        )


@TOOLCHAIN_UNFIT.rule
def ninja_is_absent(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures = _not_found(snapshot, "ninja")
    if not failures:
        return
    scripts = _scripts_folder(snapshot)
    on_path = variables.entries("PATH", snapshot.variables.get("PATH", ""), snapshot.host.system)
    is_installed = snapshot.package("ninja") is not None
    fix: list[Change] = [] if is_installed else [Satisfy(Requirement("ninja"))]
    if scripts and scripts not in on_path:
        fix.append(AddEntry("PATH", scripts))
    summary = "torch builds extensions with ninja, which is not on PATH"
    yield Diagnosis(
        f"{summary}, although it is installed" if is_installed else summary,
        explains=failures,
        culprits=[blame.package("ninja")],
        evidence=[quote(*failures)],
        fixes=[fix or [Advice("Run `ninja --version`, and install ninja again if that fails.")]],
        notes=["The environment's programs are on PATH only while it is activated."],
    )


def _scripts_folder(snapshot: Snapshot) -> str:
    prefix = snapshot.interpreter.prefix
    if not prefix:
        return ""
    return rf"{prefix}\Scripts" if snapshot.host.system == "windows" else f"{prefix}/bin"


@TOOLCHAIN_UNFIT.rule
def try_does_not_compile(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a compiler that fails on our own test program.

    A try's source is ours and is sound, so whatever the compiler says against it is about the toolchain.
    """
    failures = [error for error in snapshot.failures_of(UnknownError) if error.step in tries.STEPS]
    failures = [error for error in failures if has_flag(error.message_id, "build")]
    if not failures:
        return
    yield Diagnosis(
        "the compiler cannot build a small program against this torch",
        explains=failures,
        culprits=[blame.system("compiler")],
        evidence=[quote(failure) for failure in failures],
        fixes=[[Advice("See which compilers CC, CXX and CUDA_HOME choose, and try others.")]],
        confidence="likely",
    )
