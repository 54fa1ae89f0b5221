"""Code must be compiled, and a compiler or a build tool is missing, cannot be used, or fails."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchdoctor.knowledge import companions, tools
from torchdoctor.knowledge.messages import has_flag
from torchdoctor.model import paths, tries, variables
from torchdoctor.model.changes import AddEntry, Advice, Change, Obstacle, ProvideTool, Satisfy, SetVariable
from torchdoctor.model.failure import Failure, MissingLibrary, MissingModule, Reported, UnknownError
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Fallback, Tier
from torchdoctor.rules.causes.loading.library_missing import is_built_at_run_time
from torchdoctor.rules.causes.packages.not_installed.programs import PROGRAM_NOT_FOUND, program_of
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import errors, is_built_on_first_use, raised_in, reported, with_message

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


WAITING_FOR_LOCK = "extension.waiting-for-lock"


@TOOLCHAIN_UNFIT.rule
def lock_is_stale(snapshot: Snapshot) -> Iterator[Diagnosis]:
    failures: list[Failure] = [*reported(snapshot, WAITING_FOR_LOCK)]
    failures += [failure for failure in snapshot.failures if failure.kind == "hang" and _is_waiting(failure)]
    if not failures:
        return
    locks = snapshot.limits.stale_locks
    condition = "Unless a job is compiling it at this moment, here or on a machine that shares the folder, delete"
    if locks and snapshot.host.system != "windows":
        delete = Advice(f"{condition} the lock:", ("rm", "--", *locks))
    else:
        usual = "the file `lock` in the extension's folder, under TORCH_EXTENSIONS_DIR or ~/.cache/torch_extensions"
        delete = Advice(f"{condition} {' and '.join(locks) or usual}.")
    yield Diagnosis(
        "torch waits for the lock of an extension's build, which a build that was killed leaves behind",
        explains=failures,
        about="torch",
        culprits=[blame.file(lock) for lock in locks or ["lock"]],
        evidence=["it was waiting in torch/utils/file_baton.py", *(f"{lock} is there" for lock in locks)],
        fixes=[[delete]],
        notes=["Reinstalling does not help: the lock is outside the environment."],
        confidence="confirmed" if locks else "likely",
    )


def _is_waiting(hang: Failure) -> bool:
    return raised_in(hang).endswith("/torch/utils/file_baton.py")


BUILD_FAILED = "build.failed"
WHEEL_FAILED = "build.wheel-failed"
_BUILDERS = ("/triton/runtime/build.py", "/triton/common/build.py")

_NOT_NINJA = "Installing ninja again does not help, and changing `ninja -v` to `--version` only hides the failure."
_COMPARE = Advice(
    "See that the tools suit each other: `nvcc --version` must have the major version of "
    "torch.version.cuda, and the C++ compiler must be one that this nvcc supports."
)


@TOOLCHAIN_UNFIT.text_rule
def compiler_has_failed(snapshot: Snapshot) -> Iterator[Diagnosis]:
    endings = list(filter(_ends_a_compilation, errors(snapshot)))
    known = [
        failure for failure in snapshot.failures if not isinstance(failure, UnknownError) and not failure.swallowed
    ]
    if not endings or known:  # a known failure is most likely why the build ended
        return
    find_reason = Advice(
        "The reason is in the compiler's first line with `error`; pip shows it with -v. If that is a line of the "
        "package's source, the package may be written for another torch, compiler or system."
    )
    yield Diagnosis(
        "code must be compiled, and its build has failed",
        explains=endings,
        culprits=[blame.system("compiler")],
        evidence=[quote(*endings)],
        fixes=[[find_reason, _COMPARE]],
        notes=[_NOT_NINJA] if "ninja" in endings[0].values else [],
        confidence="possible",
        alternative_codes=["version-conflict"],
    )


def _ends_a_compilation(error: Failure) -> bool:
    if error.message_id == WHEEL_FAILED:
        return companions.is_torch_related(error.values.get("name", ""))  # another package may have nothing to compile
    return error.message_id == BUILD_FAILED or (not error.message_id and raised_in(error).endswith(_BUILDERS))


@TOOLCHAIN_UNFIT.text_rule
def module_was_not_built(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a library that torch's build at first use did not produce.

    torch tries a build once in a process, or in one process of several. The others only load its result.
    """
    failures = [failure for failure in snapshot.failures_of(MissingLibrary) if is_built_at_run_time(snapshot, failure)]
    if failures:
        advice = Advice(
            "Look for the compiler's error earlier in the output. To see it again, delete the extension's folder "
            "under torch_extensions, and run the program in one process."
        )
        yield Diagnosis(
            "an extension is compiled at its first use, and that build has left no module",
            explains=failures,
            culprits=[blame.system("compiler")],
            evidence=[quote(*failures)],
            fixes=[[advice, _COMPARE]],
        )


@TOOLCHAIN_UNFIT.rule
def build_has_left_no_module(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a module that torch's build at first use did not produce.

    A process tries each build once, so after a failure it only looks for the module.
    """
    for failure in filter(is_built_on_first_use, snapshot.failures_of(MissingModule)):
        advice = Advice(
            f"Delete the folder {failure.module} under TORCH_EXTENSIONS_DIR, which by default is torch_extensions in "
            "your cache folder. Then run the program in one new process, and read the compiler's first error."
        )
        yield Diagnosis(
            f"torch compiles {failure.module} on first use, and that build has left no module",
            explains=[failure],
            evidence=[quote(failure)],
            fixes=[[advice]],
            notes=[f"Do not install {failure.module} with pip. Its build needs ninja, a C++ compiler, and often nvcc."],
            confidence="likely",
        )


NO_PYTHON_HEADERS = "build.no-python-headers"
TOOLCHAIN_UNFIT.fallback(
    Fallback(
        NO_PYTHON_HEADERS,
        "Python's C headers are not installed",
        fix="Install the development package of this Python (python3-dev or python3-devel, or with its version, as "
        "in python3.12-dev). An embedded Python on Windows needs the include and libs folders of a full one.",
        culprit=blame.file("Python.h"),
        when=lambda snapshot: not snapshot.interpreter.has_headers,
    )
)


TRITON_HELPER_FAILED = "triton.helper-not-compiled"


@TOOLCHAIN_UNFIT.rule
def triton_cannot_compile(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report that Triton cannot compile its helper.

    The exception holds only the command: the compiler's own lines went to the terminal.
    """
    failures = reported(snapshot, TRITON_HELPER_FAILED)
    if not failures:
        return
    if snapshot.interpreter.has_headers is False:
        yield Diagnosis(
            "Triton compiles a C module at its first use, and this Python has no Python.h",
            explains=failures,
            culprits=[blame.file("Python.h")],
            evidence=[quote(*failures)],
            fixes=[[ProvideTool("Python.h")]],
        )
        return
    advice = (
        "Read the compiler's lines above the traceback, or give them to `torchdoctor explain`. The usual causes are "
        "no Python.h (python3-dev), no libcuda.so for the linker, and a CC that names an unfit compiler."
    )
    yield Diagnosis(
        "Triton compiles a C module at its first use, and the compiler failed",
        explains=failures,
        culprits=[blame.system("compiler")],
        evidence=[quote(*failures)],
        fixes=[[Advice(advice)]],
        confidence="possible",
    )
