"""Pasted text shows that Python has imported another file or folder in the place of a library."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions, constraints, popular
from torchdoctor.knowledge.layouts import is_in_plugin, is_usual_folder, stand_in_for_library
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, RenameFile, Satisfy
from torchdoctor.model.failure import Failure, MissingModule, MissingName
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.causes.packages.install_corrupt import INSTALL_CORRUPT
from torchdoctor.rules.causes.packages.module_shadowed import MODULE_SHADOWED
from torchdoctor.rules.causes.packages.not_installed import NOT_INSTALLED
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import own_script_named, with_message

TURNED_OFF = "python.import-turned-off"
NO_MODULE_IN_PYTHON_2 = "python2.no-module"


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


@MODULE_SHADOWED.text_rule
def file_stands_in_for_package(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingModule):
        top = failure.top_module
        # For torch and its like, the row python.not-a-package says so.
        if failure.top_is_file and not popular.who_turns_off(top) and not top.startswith("torch"):
            advice = (
                f"Put `import {top}; print({top}.__file__)` before the import that fails. If that file is yours, "
                f"rename it. If not, put the folder above the wanted {top} first on PYTHONPATH."
            )
            yield Diagnosis(
                f"a file named {top}.py seems to hide the package {top}",
                explains=[failure],
                culprits=[blame.file(f"{top}.py")],
                evidence=[quote(failure)],
                fixes=[[Advice(advice)]],
                alternative_codes=["wrong-package", "version-conflict"],
            )


@MODULE_SHADOWED.text_rule
def script_has_name_of_library(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingName):
        module = failure.module
        if failure.by_import or any(shadow.module == module for shadow in snapshot.shadows):
            continue
        is_library = companions.unrelated_package(module) or companions.is_known_distribution(
            companions.distribution_for(module)
        )
        script = own_script_named(failure, module)
        # A wrapper inside a project may have the name too, but then the library is not half imported.
        is_what_was_imported = failure.is_circular or failure.frames[:1] == (script,)
        if is_library and script and is_what_was_imported:
            yield Diagnosis(
                f"{module}.py hides the installed {module}",
                explains=[failure],
                about=module,
                culprits=[blame.file(script)],
                evidence=[quote(failure)],
                fixes=[[RenameFile(script)]],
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


@MODULE_SHADOWED.text_rule
def error_names_the_stand_in(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingName):
        path, module = stand_in_for_library(failure), failure.module
        if path and not any(shadow.module == module for shadow in snapshot.shadows):
            yield Diagnosis(
                f"{path} hides the library {module}",
                explains=[failure],
                about=module,
                culprits=[blame.file(path)],
                evidence=[quote(failure)],
                fixes=[[Advice(f"If the import is meant for the library, rename {path}.")]],
            )


@MODULE_SHADOWED.text_rule
def library_lacks_a_basic_name(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingName):
        top = failure.module
        is_shown = any(shadow.module == top for shadow in snapshot.shadows) or failure.is_circular
        if popular.is_basic(top, failure.name) and top not in failure.stack and not is_shown:
            see = Advice(f"Put `import {top}; print({top}.__spec__)` before the line that fails.")
            then = Advice(f"If that is a file or folder of yours, rename it. If not, install {top} again.")
            yield Diagnosis(
                f"what Python imports as {top} is not the library, or only what an uninstall has left of it",
                explains=[failure],
                culprits=[blame.package(top)],
                evidence=[f"every release of {top} has {failure.name}", quote(failure)],
                fixes=[[see, then]],
                alternative_codes=["install-corrupt", "not-installed"],
            )


@INSTALL_CORRUPT.text_rule
def package_is_an_empty_folder(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in _empty_folders(snapshot):
        if not _may_be_of_project(failure):
            yield _empty_folder(failure, "as an uninstall can leave", "module-shadowed")


@MODULE_SHADOWED.text_rule
def plain_folder_stands_in_for_package(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in _empty_folders(snapshot):
        if _may_be_of_project(failure) and not _is_projects_own(failure):
            yield _empty_folder(failure, "such as the top of a checkout", "install-corrupt")


@INSTALL_CORRUPT.text_rule
def projects_folder_lacks_a_file(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in filter(_is_projects_own, _empty_folders(snapshot)):
        folder, name = failure.module, failure.name
        if name.islower():  # a class would need an __init__.py, which is the program's own matter
            advice = (
                f"If the project has {folder}/{name}.py, get a whole copy of it, and start it in the folder that "
                f"holds {folder}. If you wrote the import, name the file that defines {name}."
            )
            yield Diagnosis(
                f"the folder {folder} that Python finds has no {name}.py, and no __init__.py",
                explains=[failure],
                culprits=[blame.file(folder)],
                evidence=[quote(failure)],
                fixes=[[Advice(advice)]],
                confidence="possible",
            )


def _is_projects_own(failure: MissingName) -> bool:
    """Return whether the empty folder is the project's own.

    Projects often leave __init__.py out of such a folder. A plug-in may get that of another.
    """
    return is_usual_folder(failure.module) and not failure.package and not is_in_plugin(failure.needed_by)


def _empty_folders(snapshot: Snapshot) -> list[MissingName]:
    found = [failure for failure in snapshot.failures_of(MissingName) if failure.in_empty_folder]
    return [failure for failure in found if not companions.is_namespace(failure.module)]


def _may_be_of_project(failure: MissingName) -> bool:
    top = failure.module
    is_on_stack = any(top.lower() in paths.parts(path.lower()) for path in failure.frames)
    return not failure.package and (is_on_stack or is_usual_folder(top) or companions.is_often_checked_out(top))


def _empty_folder(failure: MissingName, origin: str, other_code: str) -> Diagnosis:
    top = failure.module
    see = Advice(f"Put `import {top}; print({top}.__path__)` before the import that fails.")
    then = Advice(
        "If that folder is in site-packages, install its distribution again at the same version, with "
        "--force-reinstall --no-deps. If not, rename it or start Python elsewhere, and see that the package which "
        "is meant is installed, or on PYTHONPATH."
    )
    return Diagnosis(
        f"Python finds only a folder named {top} with no __init__.py, {origin}",
        explains=[failure],
        culprits=[blame.package(companions.distribution_for(top))],
        evidence=[quote(failure)],
        fixes=[[see, then]],
        alternative_codes=[other_code, "not-installed"],
    )
