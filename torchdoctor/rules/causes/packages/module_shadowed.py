"""A file or folder that comes earlier on sys.path hides a module."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions, popular
from torchdoctor.knowledge.layouts import (
    is_in_other_usual_folder,
    is_in_plugin,
    is_meant_for_own_folder,
    is_of_other_plugin,
    is_usual_folder,
    path_entry,
    plugin_of,
    stand_in_for_library,
    twin_checkouts,
)
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, DropEntry, Fix, RenameFile
from torchdoctor.model.failure import Failure, MissingModule, MissingName, NotFound, Reported
from torchdoctor.model.grouping import grouped
from torchdoctor.model.packages import Shadow
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.causes.builds.built_without_ops import (
    checkout_of,
    missing_compiled_parts,
    owner_of_compiled_part,
)
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import own_script_named
from torchdoctor.rules.trials import cured_by

MODULE_SHADOWED = Cause(
    "module-shadowed",
    Tier.HIDDEN_MODULE,
    """A file or folder that comes earlier on sys.path hides torch, a package that it needs, or a standard module.

    The usual ones are a script saved as torch.py or random.py, a source checkout in the current directory, and another
    environment on PYTHONPATH.
    """,
)

_FRAMES_THAT_COUNT = 6


@MODULE_SHADOWED.rule
def earlier_on_path(snapshot: Snapshot) -> Iterator[Diagnosis]:
    # The installed copies that one PYTHONPATH entry brings are one fault.
    for shadows in grouped(snapshot.shadows, lambda shadow: shadow.entry if shadow.usable else shadow.path).values():
        shadow = min(shadows, key=lambda shadow: (not _naming(snapshot, shadow), shadow.module != "torch"))
        is_script = shadow.path.endswith(".py") and not shadow.usable
        fix: Fix = [RenameFile(shadow.path)]
        if shadow.variable and not is_script:
            fix = [DropEntry(shadow.variable, shadow.entry)]
        failures = _caused_by(snapshot, shadow, fix)
        hides_torch = not shadow.usable and not shadow.standard and companions.is_torch_related(shadow.module)
        if failures or (hides_torch and (is_script or snapshot.collected.only_files)):
            yield _shadowed(snapshot, shadow, failures, fix, paths.basename(shadow.path) if is_script else shadow.path)


def _caused_by(snapshot: Snapshot, shadow: Shadow, fix: Fix) -> list[Failure]:
    named = [] if shadow.usable else _naming(snapshot, shadow)
    # A trial leaves out a whole folder, so it cannot tell its files apart. If the error names one, the rest are clear.
    if not named and any(_naming(snapshot, other) for other in snapshot.shadows if not other.usable):
        return []
    return [*named, *cured_by(snapshot, fix)]


def _naming(snapshot: Snapshot, shadow: Shadow) -> list[Failure]:
    """Return the failures that name the shadow's file or its module."""
    named = []
    for failure in snapshot.failures:
        files = (*failure.frames[-_FRAMES_THAT_COUNT:], failure.provider, failure.needed_by)
        if _module_named_by(failure) == shadow.module or any(paths.is_within(path, shadow.path) for path in files):
            named.append(failure)
    return named


def _module_named_by(failure: Failure) -> str:
    if isinstance(failure, Reported):
        return failure.values.get("module", "")
    return failure.top_module if isinstance(failure, NotFound) else ""


def _shadowed(snapshot: Snapshot, shadow: Shadow, failures: list[Failure], fix: Fix, name: str) -> Diagnosis:
    if snapshot.collected.files and not shadow.hidden:
        hidden = shadow.module
    elif shadow.standard:
        hidden = f"Python's own {shadow.module} module"
    else:
        hidden = f"the installed {shadow.module}"
    evidence = [f"`import {shadow.module}` finds {shadow.path}"]
    if shadow.variable:
        evidence[0] += f", through {shadow.variable}"
    if shadow.hidden:
        evidence.append(f"the real one is {shadow.hidden}")
    return Diagnosis(
        f"{name} hides {hidden}",
        explains=failures,
        about=shadow.module,
        culprits=[blame.file(shadow.path), blame.variable(shadow.variable)],
        evidence=[*evidence, quote(*failures)],
        fixes=[fix],
        notes=["Reinstalling does not help: the installed files are not the ones being read."],
    )


@MODULE_SHADOWED.rule
def package_is_of_another_checkout(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingName):
        if twins := twin_checkouts(failure):
            own, other = twins
            entry = own + path_entry(failure).removeprefix(other)
            advice = f"Put {entry} first on PYTHONPATH, or run `pip install --no-deps -e .` in {own}."
            yield Diagnosis(
                f"the program is in {own}, and imports {failure.top_module} from another copy, {other}",
                explains=[failure],
                culprits=[blame.file(other)],
                evidence=[quote(failure)],
                fixes=[[Advice(advice)]],
                confidence="likely",
                alternative_codes=["version-conflict"],
            )


@MODULE_SHADOWED.rule
def plugins_share_a_module_name(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in filter(is_of_other_plugin, not_found_in_text(snapshot)):
        plugin, other = plugin_of(failure.needed_by)[1], plugin_of(failure.provider)[1]
        yield Diagnosis(
            f"{plugin} gets the module {failure.top_module} of another plug-in, {other}",
            explains=[failure],
            culprits=[blame.file(failure.provider)],
            evidence=[quote(failure)],
            fixes=[[Advice("Update both plug-ins. If it still fails, disable one of them.")]],
            alternative_codes=["version-conflict"],
        )


def not_found_in_text(snapshot: Snapshot) -> list[NotFound]:
    return [failure for failure in snapshot.failures_of(NotFound) if failure.source == "text"]


@MODULE_SHADOWED.rule
def package_hides_projects_folder(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(NotFound):
        if is_meant_for_own_folder(failure):
            name = failure.top_module
            advice = (
                f"If your project has its own {name}, put the folder above it first on PYTHONPATH. If it is a folder, "
                "also give it an __init__.py, without which an installed package always wins."
            )
            yield Diagnosis(
                f"an installed package named {name} seems to hide the project's own {name}",
                explains=[failure],
                culprits=[blame.package(name)],
                evidence=[quote(failure)],
                fixes=[[Advice(advice)]],
                confidence="likely",
                alternative_codes=["version-conflict"],
            )


@MODULE_SHADOWED.text_rule
def two_folders_share_a_name(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(NotFound):
        if is_in_other_usual_folder(failure) and not failure.is_compiled_part:
            top = failure.top_module
            see = Advice(f"Put `import {top}; print({top}.__path__)` before the import that fails.")
            then = Advice(
                f"If that is another {top} than the one that is meant, rename one of the two, or put the folder above "
                "the right one first on PYTHONPATH. If it is the right one, your copy of the project lacks the file."
            )
            yield Diagnosis(
                f"the {top} that Python finds lacks {failure.module}: it may be another {top}, or the file is missing",
                explains=[failure],
                culprits=[blame.file(top)],
                evidence=[quote(failure)],
                fixes=[[see, then]],
                confidence="possible",
                alternative_codes=["built-without-ops"],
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


@MODULE_SHADOWED.text_rule
def plain_folder_stands_in_for_package(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in names_in_empty_folders(snapshot):
        if may_be_of_project(failure) and not is_projects_own(failure):
            yield empty_folder(failure, "such as the top of a checkout", "install-corrupt")


def is_projects_own(failure: MissingName) -> bool:
    """Return whether the empty folder is the project's own.

    Projects often leave __init__.py out of such a folder. A plug-in may get that of another.
    """
    return is_usual_folder(failure.module) and not failure.package and not is_in_plugin(failure.needed_by)


def names_in_empty_folders(snapshot: Snapshot) -> list[MissingName]:
    """Return the failures to find a name in a folder with no __init__.py, apart from known namespace packages."""
    found = [failure for failure in snapshot.failures_of(MissingName) if failure.in_empty_folder]
    return [failure for failure in found if not companions.is_namespace(failure.module)]


def may_be_of_project(failure: MissingName) -> bool:
    """Return whether the empty folder may be a checkout or a part of the project, and not an uninstall's remains."""
    top = failure.module
    is_on_stack = any(top.lower() in paths.parts(path.lower()) for path in failure.frames)
    return not failure.package and (is_on_stack or is_usual_folder(top) or companions.is_often_checked_out(top))


def empty_folder(failure: MissingName, origin: str, other_code: str) -> Diagnosis:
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


@MODULE_SHADOWED.rule
def unbuilt_checkout_is_imported(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for folder, failures in grouped(missing_compiled_parts(snapshot), checkout_of).items():
        name = paths.basename(folder)
        if folder and not any(shadow.module == name for shadow in snapshot.shadows):
            elsewhere = f"If {name} is installed, start Python where it does not find {folder}, or rename that folder."
            build = f"Compile it in {paths.parent(folder)}, with `pip install --no-build-isolation -e .`."
            yield Diagnosis(
                f"{name} is imported from a source folder in which its compiled part was not built",
                explains=failures,
                about=owner_of_compiled_part(failures[0]),
                culprits=[blame.file(folder), blame.package(name)],
                evidence=[quote(*failures)],
                fixes=[[Advice(build)]] if snapshot.collected.files else [[Advice(elsewhere)], [Advice(build)]],
                notes=["Changing torch does not help."],
                alternative_codes=["built-without-ops"],
            )
