"""Installed files are missing, truncated or overwritten."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions, constraints, libraries
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Change, Reinstall, Remove
from torchdoctor.model.failure import (
    BadFile,
    Crash,
    Failure,
    LoadFailure,
    MissingLibrary,
    MissingModule,
    MissingName,
    NotFound,
)
from torchdoctor.model.grouping import distinct, grouped
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Damage
from torchdoctor.model.report import Severity
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.missing_names import need_of
from torchdoctor.rules.phrases import listed, quote
from torchdoctor.rules.queries import is_vague, misses_own_name

INSTALL_CORRUPT = Cause(
    "install-corrupt",
    Tier.DAMAGE,
    """A package's files are missing, cut short, overwritten by another distribution, or mixed with another version's.

    A full disk, an interrupted install and scripts that slim images all do this. So do NVIDIA's cu12 and cu13 wheels,
    which share paths: one overwrites the other, and removing either breaks both. pip leaves folders such as ~orch
    when it is interrupted. A download that does not have its expected hash also belongs here.
    """,
)

_PLAIN_INSTALL = "A plain `pip install` does nothing here, because the package's metadata is intact."
_STATES = {"missing": "is missing", "truncated": "is cut short"}
_FILES_SHOWN = 3


@INSTALL_CORRUPT.rule
def files_differ_from_record(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for name, damage in grouped(snapshot.damage, lambda file: file.package).items():
        if left_over := [file for file in damage if file.state == "left over"]:
            yield _two_versions(snapshot, name, left_over[0])
        else:
            yield from _damaged(snapshot, name, damage)


def _two_versions(snapshot: Snapshot, name: str, stray: Damage) -> Diagnosis:
    versions = [package.version for package in snapshot.packages if package.key == canonical(name)]
    affected = {name}
    if name == "torch":  # until there is one torch again, there is no telling which one an extension should fit
        affected.update(extension.name for extension in snapshot.extensions)
    failures = [failure for failure in snapshot.failures if affected & {failure.package, failure.provider_package}]
    return Diagnosis(
        f"two versions of {name} are installed over each other: {listed(versions)}",
        explains=failures,
        about=name,
        culprits=[blame.package(name)],
        evidence=[
            f"files of {stray.detail} that the other lacks are still there, such as {paths.short(stray.path)}",
            quote(*failures),
        ],
        fixes=[[Reinstall(name)]],
        notes=["One `pip uninstall` removes only one of them."],
        severity="error" if failures else "warning",
    )


def _damaged(snapshot: Snapshot, name: str, damage: list[Damage]) -> Iterator[Diagnosis]:
    pairs = [(file, failure) for failure in snapshot.failures for file in damage if _causes(snapshot, file, failure)]
    failures = distinct(failure for _, failure in pairs)
    harmful = [file for file in damage if any(file is other for other, _ in pairs)]
    lost = [file for file in damage if file.state in _STATES]
    # A file that was only edited or stripped, and breaks nothing, is not reported.
    shown = harmful or lost or [file for file in damage if file.state == "overwritten"]
    if not shown:
        return
    first, package = shown[0], snapshot.package(name)
    rivals = distinct(file.other for file in shown if file.other)
    state = f"was overwritten by {first.other}" if first.other else _STATES.get(first.state, "was changed")
    evidence = [_in_words(file) for file in shown[:_FILES_SHOWN]]
    if known := libraries.system_library(first.path):
        evidence.append(f"it is part of {known.what}")
    if len(damage) > _FILES_SHOWN:
        evidence.append("more files are damaged; -v lists them")
    removals = [Remove(rival) for rival in rivals if not _is_required(snapshot, rival)]
    severity: Severity = "note"
    if failures:
        severity = "error"
    elif lost and package and package.role != "other":
        severity = "warning"
    yield Diagnosis(
        f"{package or name} is damaged: {paths.basename(first.path)} {state}",
        explains=failures,
        about=name,
        culprits=[blame.package(name), blame.file(first.path), *map(blame.package, rivals)],
        evidence=[*evidence, quote(*failures)],
        fixes=[[*removals, Reinstall(name)]],
        notes=[_PLAIN_INSTALL],
        details=[f"{file.path}: {file.state}" for file in damage],
        severity=severity,
    )


def _in_words(file: Damage) -> str:
    line = f"{paths.short(file.path)}: {file.state}"
    return f"{line} ({file.detail})" if file.detail else line


def _causes(snapshot: Snapshot, file: Damage, failure: Failure) -> bool:
    """Return whether the damage explains the failure.

    A file that was only changed may have been patched on purpose, so it takes more to blame one.
    """
    is_only_changed = file.state == "changed"
    if file.path in (failure.provider, failure.opened):
        return not (is_only_changed and isinstance(failure, MissingLibrary))
    if file.path == failure.needed_by and not is_only_changed:
        return True
    if isinstance(failure, MissingLibrary):
        return file.state == "missing" and paths.basename(failure.library).lower() == paths.basename(file.path).lower()
    if isinstance(failure, NotFound):
        dotted = ".".join(paths.parts(paths.short(file.path)))
        if is_only_changed:
            is_its_file = dotted in (f"{failure.module}.py", f"{failure.module}.__init__.py")
            return is_its_file and isinstance(failure, MissingName)
        return dotted.startswith(f"{failure.module}.")
    if not is_vague(failure):
        return False
    if not is_only_changed and file.package in (failure.package, *failure.stack):
        return True
    was_running = snapshot.library_at(file.path) is not None or file.path in failure.frames[-1:]
    return was_running and (isinstance(failure, Crash) or file.path.endswith(".py"))


def _is_required(snapshot: Snapshot, name: str) -> bool:
    required = (canonical(requirement.name) for package in snapshot.packages for requirement in package.requires)
    return canonical(name) in required


@INSTALL_CORRUPT.file_rule
def editable_folder_is_gone(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingModule):
        package = snapshot.package(failure.package or companions.distribution_for(failure.top_module))
        if package and package.editable and not package.source and failure.module == failure.top_module:
            yield Diagnosis(
                f"{package} is an editable install, and its folder has been moved or deleted",
                explains=[failure],
                about=package.name,
                culprits=[blame.package(package.name)],
                evidence=[quote(failure)],
                fixes=[[Reinstall(package.name)]],
            )


@INSTALL_CORRUPT.rule
def error_shows_damage(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report damage that the error shows, for pasted text or for a package with no RECORD."""
    for failure in snapshot.failures:
        if what := _damage_shown_by(snapshot, failure):
            yield _damaged_by_error(failure, what)


@INSTALL_CORRUPT.text_rule
def error_suggests_damage(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report likely damage, where the files cannot be compared with their RECORD."""
    for failure in snapshot.failures:
        if what := _damage_suggested_by(snapshot, failure):
            yield _damaged_by_error(failure, what)


def _damaged_by_error(failure: Failure, what: str) -> Diagnosis:
    name = failure.package
    return Diagnosis(
        f"{name or 'the installation'} is incomplete or damaged: {what}",
        explains=[failure],
        about=name,
        culprits=[blame.package(name) if name else blame.file(_damaged_file(failure))],
        evidence=[quote(failure) or f"{failure.needed_by}: {failure.words}"],
        fixes=[[_restore(failure)]],
        notes=[_PLAIN_INSTALL],
        confidence="likely",
        alternative_codes=["platform-mismatch", "python-mismatch"],
    )


def _damage_shown_by(snapshot: Snapshot, failure: Failure) -> str:
    name = canonical(failure.package)
    if isinstance(failure, BadFile) and not failure.working_copy:
        return f"{paths.basename(_damaged_file(failure)) or 'one of its files'} is not a valid library"
    if isinstance(failure, MissingLibrary) and name == "torch" and libraries.is_torch(failure.library):
        return f"its own {paths.basename(failure.library)} cannot be found"
    if isinstance(failure, MissingModule) and name and companions.distribution_for(failure.top_module) == name:
        package = snapshot.package(name)
        return "" if package and package.has_record else f"its own module {failure.module} is missing"
    return ""


def _damage_suggested_by(snapshot: Snapshot, failure: Failure) -> str:
    name = canonical(failure.package)
    if isinstance(failure, Crash) and failure.ending == "SIGBUS" and name:
        return "one of its libraries seems to be cut short"
    if isinstance(failure, MissingName) and (name == failure.top_module == "torch" or misses_own_name(failure)):
        need = need_of(snapshot, failure)
        is_anothers_need = need is not None and need.user != failure.package
        return "" if is_anothers_need else "its files seem to come from two versions"
    return ""


def _damaged_file(failure: Failure) -> str:
    """Return the file that failed to load. Windows may name only the module."""
    if isinstance(failure, LoadFailure):
        return failure.needed_by or failure.extension
    return failure.needed_by


def _restore(failure: Failure) -> Change:
    if not failure.package:
        return Advice(f"Restore {_damaged_file(failure) or 'the file that failed to load'} from where it came.")
    return Reinstall(failure.package)


BAD_BYTECODE = "python.bad-bytecode"
NULL_BYTES = "python.null-bytes"


@INSTALL_CORRUPT.text_rule
def imported_file_is_damaged(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Report damaged bytecode or source. Outside an import, these messages are about the program's data."""
    for failure in snapshot.failures:
        if failure.message_id == BAD_BYTECODE:
            summary, culprit = "the cached bytecode of a module is damaged", blame.file("__pycache__")
            advice = "Delete the __pycache__ folders of the package that is imported. Python makes them anew."
        elif failure.message_id == NULL_BYTES and failure.package:
            summary = f"a file that {failure.package} imports is damaged: it holds null bytes"
            culprit = blame.package(failure.package)
            advice = (
                "Find the file with `python -v`, and install its package again at the same version, with --no-deps "
                "and --no-cache-dir."
            )
        else:
            continue
        yield Diagnosis(
            summary,
            explains=[failure],
            about=failure.package,
            culprits=[culprit],
            evidence=[quote(failure)],
            fixes=[[Advice(advice)]],
        )


@INSTALL_CORRUPT.text_rule
def siblings_have_overwritten_it(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for failure in snapshot.failures_of(MissingName):
        name = companions.distribution_for(failure.top_module)
        is_basic = constraints.is_in_every_release(f"{failure.module}.{failure.name}")
        is_missed_by_itself = failure.package == name
        if companions.siblings(name) and (is_basic or is_missed_by_itself):
            names = ", ".join((name, *companions.siblings(name)))
            see = (snapshot.interpreter.executable or "python", "-m", "pip", "list")
            yield Diagnosis(
                f"{failure.top_module} is incomplete: its distributions overwrite and remove each other's files",
                explains=[failure],
                about=name,
                culprits=[blame.package(name)],
                evidence=[quote(failure)],
                fixes=[
                    [
                        Advice(f"See which of {names} are installed:", see),
                        Advice("Uninstall all of them, and then install the one that you need, at the same version."),
                    ]
                ],
                alternative_codes=["module-shadowed"],
            )
