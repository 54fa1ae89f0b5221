"""A package is absent, and the error shows that in another way than by failing to find its top-level module."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions, constraints, popular
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Change, ChooseTorch, Satisfy
from torchdoctor.model.failure import Failure, MissingModule, Reported
from torchdoctor.model.grouping import grouped
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Fallback
from torchdoctor.rules.causes.builds.built_without_ops import see_hidden_error, undefined_names
from torchdoctor.rules.causes.builds.numpy_abi_mismatch import TORCH_HAS_NO_NUMPY
from torchdoctor.rules.causes.gpu.gpu_unused import with_libtpu
from torchdoctor.rules.causes.packages.not_installed import NOT_INSTALLED
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import found_on_disk, is_absent, reported, with_message

NO_METADATA = "metadata.not-found"

TURNED_OFF = "python.import-turned-off"
NO_MODULE_IN_PYTHON_2 = "python2.no-module"
STATES_PACKAGE = "package.states-missing-package"
GOES_ON_WITHOUT = "package.goes-on-without"


NO_LIBTPU = "tpu.no-library"

_LOOKERS = ("importlib-metadata", "setuptools")  # they only look it up for another package
_MAY_FAIL = "If {name} is already installed, its import fails and the program hides why. Import it alone to see."


@NOT_INSTALLED.rule
def distribution_is_absent(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for name, failures in grouped(
        reported(snapshot, NO_METADATA), lambda failure: wanted_distribution(failure).name
    ).items():
        if found_on_disk(snapshot, name):
            continue
        wanted, requirer = wanted_distribution(failures[0]), requirer_of(failures[0])
        summary = f"{requirer or 'the program'} needs {wanted}, and does not find it in this Python"
        if requirer == name:
            summary = f"{name} runs without its metadata, and so does not count as installed"
        yield Diagnosis(
            summary,
            explains=failures,
            culprits=[blame.package(name)],
            evidence=[quote(*failures)],
            fixes=[[_provide(failures[0])]],
            confidence="likely",
            alternative_codes=["install-corrupt", "restart-needed"],
        )


def wanted_distribution(failure: Reported) -> Requirement:
    return Requirement(canonical(failure.values["required"]), failure.values.get("specifier", ""))


def requirer_of(failure: Reported) -> str:
    askers = [name for name in reversed(failure.stack) if name not in _LOOKERS]
    return canonical(failure.values.get("requirer", "")) or next(iter(askers), "")


def _provide(failure: Reported) -> Change:
    wanted = wanted_distribution(failure)
    if any(paths.basename(path).startswith("pyimod0") for path in failure.frames):
        return Advice(f"Build the PyInstaller bundle again with --copy-metadata {wanted.name}.")
    if requirer_of(failure) == wanted.name:
        return Advice(f"If {wanted.name} is a checkout, run `pip install -e .` in it. If not, install it again.")
    if wanted.name == "torch" and wanted.specifier:
        return Advice(f"Install {wanted} with the command for your system and GPU that pytorch.org gives for it.")
    return ChooseTorch() if wanted.name == "torch" else Satisfy(wanted)


@NOT_INSTALLED.text_rule
def basic_module_is_missing(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingModule):
        module, top = failure.module, failure.top_module
        name = companions.distribution_for(top)
        if failure.top_is_file or name in failure.stack or not constraints.is_module_of_every_release(module):
            continue
        install = f"install the {name} that goes with your torch" if companions.companion(name) else f"install {name}"
        yield Diagnosis(
            f"{name} is not installed for this Python, or a folder of its name stands in for it",
            explains=[failure],
            culprits=[blame.package(name)],
            evidence=[f"{module} does not depend on the version of {name}", quote(failure)],
            fixes=[
                [
                    Advice(f"Put `import {top}; print({top}.__path__)` before the import that fails."),
                    Advice(f"If that is a checkout or a folder of yours, rename it. Then {install} for this Python."),
                ]
            ],
            alternative_codes=["module-shadowed", "install-corrupt"],
        )


@NOT_INSTALLED.text_rule
def program_has_turned_it_off(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report a module that the program has set to None in sys.modules.

    Python calls a None in sys.modules "not a package" too, so there only the table tells it from a file.
    """
    for error in with_message(snapshot, TURNED_OFF):
        yield _turned_off(error, error.values["top"])
    for failure in snapshot.failures_of(MissingModule):
        top = failure.top_module
        if failure.top_is_file and popular.who_turns_off(top):
            yield _turned_off(failure, top)


def _turned_off(failure: Failure, top: str) -> Diagnosis:
    advice = f"Look for the option, or the line with sys.modules, that turns {top} off. {popular.who_turns_off(top)}"
    return Diagnosis(
        f"the program seems to have turned {top} off",
        explains=[failure],
        culprits=[blame.package(top)],
        evidence=[quote(failure)],
        fixes=[[Advice(advice.strip())]],
        alternative_codes=["module-shadowed"],
    )


@NOT_INSTALLED.text_rule
def member_of_namespace_is_missing(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingModule):
        module, top = failure.module, failure.top_module
        name = companions.distribution_for(module)
        if companions.is_namespace(top) and companions.is_known_distribution(name) and not failure.top_is_file:
            yield Diagnosis(
                f"{name} is not installed for this Python",
                explains=[failure],
                culprits=[blame.package(name)],
                evidence=[quote(failure)],
                fixes=[[Satisfy(Requirement(name))]],
            )


@NOT_INSTALLED.text_rule
def python_2_runs_the_program(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in with_message(snapshot, NO_MODULE_IN_PYTHON_2):
        if companions.is_known_distribution(name := companions.distribution_for(failure.values["top"])):
            yield Diagnosis(
                f"Python 2 seems to run the program, and does not find {name}",
                explains=[failure],
                culprits=[blame.package(name)],
                evidence=[quote(failure), "Python 3 would put the module's name in quotes"],
                fixes=[[Advice(f"Run it with the Python that {name} was installed for, such as python3.")]],
                alternative_codes=["python-mismatch"],
            )


@NOT_INSTALLED.rule
def stated_package_is_absent(snapshot: Snapshot) -> Iterator[Diagnosis]:
    statements = reported(snapshot, STATES_PACKAGE, GOES_ON_WITHOUT)
    for name, failures in grouped(statements, lambda failure: failure.values["required"]).items():
        if found_on_disk(snapshot, name):
            continue
        yield Diagnosis(
            f"{failures[0].package or 'the program'} needs {name}, and does not find it in this Python",
            explains=failures,
            culprits=[blame.package(name)],
            evidence=[quote(*failures)],
            fixes=[[ChooseTorch() if name == "torch" else Satisfy(Requirement(name))]],
            notes=[] if is_absent(snapshot, name) else [_MAY_FAIL.format(name=name)],
            confidence="likely",
            alternative_codes=["restart-needed"],
        )


@NOT_INSTALLED.text_rule
def name_of_failed_import(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for error, name, provider in undefined_names(snapshot):
        if provider == error.package:
            continue
        source = companions.source_of(provider) or f"Install or compile {provider} as the project's instructions say."
        yield Diagnosis(
            f"{name} is undefined, most likely because {provider} is not installed or does not load",
            explains=[error],
            about=provider,
            culprits=[blame.package(provider)],
            evidence=[quote(error)],
            fixes=[[see_hidden_error(name), Advice(source)]],
            notes=[] if name == provider else [f"A package named {name} on PyPI may be a stranger's."],
            confidence="likely",
            alternative_codes=["built-without-ops", "torch-abi-mismatch"],
        )


NOT_INSTALLED.fallback(
    Fallback(
        TORCH_HAS_NO_NUMPY,
        "numpy is not installed for this Python, and the program asks torch for an array",
        fix=Satisfy(Requirement("numpy")),
        culprit=blame.package("numpy"),
        when=lambda snapshot: is_absent(snapshot, "numpy"),
    )
)
NOT_INSTALLED.fallback(
    Fallback(
        NO_LIBTPU,
        "libtpu is not installed for this Python, and torch_xla needs it",
        fix=with_libtpu(),
        culprit=blame.package("libtpu"),
        when=lambda snapshot: not snapshot.hardware.libtpu,
    )
)
