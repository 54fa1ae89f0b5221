"""A build has failed, or has left no module."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions
from torchdoctor.model.changes import Advice, ProvideTool
from torchdoctor.model.failure import Failure, MissingLibrary, MissingModule, UnknownError
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Fallback
from torchdoctor.rules.causes.installing.toolchain import TOOLCHAIN_UNFIT
from torchdoctor.rules.causes.loading.library_missing import is_built_at_run_time
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import errors, is_built_on_first_use, raised_in, reported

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


@TOOLCHAIN_UNFIT.rule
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
