"""Installed files that are not what was installed."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions, libraries
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Rebuild, Reinstall, Remove
from torchdoctor.model.failure import Failure
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Damage
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis, Fix
from torchdoctor.rules.leftovers import interrupted_installs
from torchdoctor.rules.queries import is_vague

_PLAIN_INSTALL = "A plain `pip install` does nothing here, because the package's metadata is intact."


def install_corrupt(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A package's files are missing, cut short, overwritten by another distribution, or mixed with another version's.

    A full disk, an interrupted install and scripts that slim images all do this. So do NVIDIA's cu12 and cu13 wheels,
    which share paths: one overwrites the other, and removing either breaks both. pip leaves folders such as ~orch
    when it is interrupted.
    """
    yield from interrupted_installs(snapshot)
    for name, damage in say.grouped(snapshot.damage, lambda each: each.package).items():
        if left_over := [each for each in damage if each.state == "left over"]:
            yield _overlaid(snapshot, name, left_over)
        else:
            yield from _damaged(snapshot, name, damage)
    yield from _unreadable(snapshot)


def _overlaid(snapshot: Snapshot, name: str, left_over: list[Damage]) -> Diagnosis:
    versions = [each.version for each in snapshot.packages if each.key == canonical(name)]
    # Until there is one torch again, there is no telling which one an extension should fit.
    touched = {name, *(each.name for each in snapshot.extensions if name == "torch")}
    failures = [each for each in snapshot.failures if not touched.isdisjoint((each.package, each.provider_package))]
    return Diagnosis(
        f"two versions of {name} are installed over each other: {say.listed(versions)}",
        explains=failures,
        about=name,
        culprits=[say.package(name)],
        evidence=[
            f"files of {left_over[0].detail} that the other lacks are "
            f"still there, such as {paths.short(left_over[0].path)}",
            say.quoted(failures),
        ],
        fixes=[[Reinstall(name)]],
        notes=["One `pip uninstall` removes only one of them."],
        severity="error" if failures else "warning",
    )


def _damaged(snapshot: Snapshot, name: str, damage: list[Damage]) -> Iterator[Diagnosis]:
    harmful = [each for each in damage if any(_accounts_for(snapshot, each, failure) for failure in snapshot.failures)]
    failures = [
        failure for failure in snapshot.failures if any(_accounts_for(snapshot, each, failure) for each in harmful)
    ]
    # A file that was only edited or stripped, and breaks nothing, is its owner's business.
    lost = [each for each in damage if each.state in ("missing", "truncated")]
    shown = harmful or lost or [each for each in damage if each.state == "overwritten"]
    if not shown:
        return
    first = shown[0]
    package, known = snapshot.package(name), libraries.system_library(first.path)
    rivals = list(dict.fromkeys(each.other for each in shown if each.other))
    state = (
        f"was overwritten by {first.other}"
        if first.other
        else {"missing": "is missing", "truncated": "is cut short"}.get(first.state, "was changed")
    )
    yield Diagnosis(
        f"{package or name} is damaged: {paths.basename(first.path)} {state}",
        explains=failures,
        about=name,
        culprits=[say.package(name), say.file(first.path), *map(say.package, rivals)],
        evidence=[
            *(
                f"{paths.short(each.path)}: {each.state}" + f" ({each.detail})" * bool(each.detail)
                for each in shown[:3]
            ),
            f"it is part of {known.what}" if known else "",
            "more files are damaged; -v lists them" * (len(damage) > 3),
            say.quoted(failures),
        ],
        fixes=[[*(Remove(rival) for rival in rivals if not _is_needed(snapshot, rival)), Reinstall(name)]],
        notes=[_PLAIN_INSTALL],
        details=[f"{each.path}: {each.state}" for each in damage],
        severity="error" if failures else "warning" if lost and _is_central(snapshot, name) else "note",
    )


def _accounts_for(snapshot: Snapshot, damage: Damage, failure: Failure) -> bool:
    if damage.path in (failure.provider, failure.opened) or (
        damage.path == failure.needer and damage.state != "changed"
    ):
        return damage.state != "changed" or failure.kind != kinds.LIBRARY_MISSING
    if failure.kind == kinds.LIBRARY_MISSING:
        return (
            damage.state == "missing" and paths.basename(failure.subject).lower() == paths.basename(damage.path).lower()
        )
    if failure.kind in (kinds.MODULE_MISSING, kinds.NAME_MISSING):
        module = failure.details.get("from", failure.subject)
        dotted = ".".join(paths.parts(paths.short(damage.path)))
        return dotted.startswith(f"{module}.") and (damage.state != "changed" or failure.kind == kinds.NAME_MISSING)
    is_loaded = snapshot.library_at(damage.path) is not None or damage.path in failure.frames[-1:]
    is_lost_here = damage.state != "changed" and damage.package in (failure.package, *failure.stack)
    return is_vague(failure) and (
        is_lost_here or (is_loaded and (failure.kind == kinds.CRASH or damage.path.endswith(".py")))
    )


def _is_needed(snapshot: Snapshot, name: str) -> bool:
    return any(canonical(need.name) == canonical(name) for package in snapshot.packages for need in package.needs)


def _is_central(snapshot: Snapshot, name: str) -> bool:
    package = snapshot.package(name)
    return package is not None and (package.build is not None or package.key.startswith("nvidia-"))


def _unreadable(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """Damage that shows in the error alone, as it must for pasted text or a package with no RECORD."""
    for failure in snapshot.failures:
        name = failure.package
        module = failure.details.get("from", failure.subject).partition(".")[0]
        fix: Fix = [Reinstall(name)] if name else [Advice(f"Restore {failure.needer} from where it came.")]
        if failure.kind == kinds.BAD_FILE and not failure.spare:
            what = f"{say.needer(failure)} is not a valid library"
        elif failure.kind == kinds.CRASH and failure.subject == "SIGBUS" and name and not snapshot.examined:
            what = "one of its libraries seems to be cut short"
        elif failure.kind == kinds.LIBRARY_MISSING and name == "torch" and libraries.is_torch(failure.subject):
            what = f"its own {paths.basename(failure.subject)} cannot be found"
        elif failure.kind == kinds.MODULE_MISSING and name and companions.distribution_for(module) == canonical(name):
            what, fix = f"its own module {failure.subject} is missing", fix if name == "torch" else [Rebuild(name)]
        elif failure.kind == kinds.NAME_MISSING and name == module == "torch" and not snapshot.examined:
            what = "its files seem to come from two versions"
        else:
            continue
        yield Diagnosis(
            f"{name or 'the installation'} is incomplete or damaged: {what}",
            explains=[failure],
            about=name,
            culprits=[say.package(name) if name else say.file(failure.needer)],
            evidence=[say.quoted([failure]) or f"{failure.needer}: {failure.words}"],
            fixes=[fix],
            notes=[_PLAIN_INSTALL],
            confidence="likely",
            others=["platform-mismatch", "python-mismatch"],
        )
