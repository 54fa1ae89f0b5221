"""The installed distribution is a placeholder, or an unrelated one of the same name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchdoctor.knowledge import companions
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, Change, Remove, Satisfy
from torchdoctor.model.failure import Failure, MissingName, NotFound
from torchdoctor.model.grouping import grouped
from torchdoctor.model.packages import Requirement
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import blame
from torchdoctor.rules.cause import Cause, Tier
from torchdoctor.rules.diagnosis import Diagnosis
from torchdoctor.rules.phrases import quote
from torchdoctor.rules.queries import errors, judged, own_failures, own_script_named

WRONG_PACKAGE = Cause(
    "wrong-package",
    Tier.HIDDEN_MODULE,
    """The installed distribution only shares its name with the one that is wanted.

    PyPI's apex, clip and whisper are unrelated to NVIDIA's and OpenAI's, and its pytorch is not torch.
    """,
)


@WRONG_PACKAGE.file_rule
def unrelated_package_is_installed(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for name, failures in grouped(snapshot.failures_of(NotFound), _unrelated_package_behind).items():
        unrelated, package = companions.unrelated_package(name), snapshot.package(name)
        if unrelated and package and package.key == name and not package.origin:
            yield _wrong_package(unrelated, failures)


@WRONG_PACKAGE.text_rule
def unrelated_package_seems_to_be_installed(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for name, failures in grouped(snapshot.failures_of(NotFound), _unrelated_package_behind).items():
        unrelated = companions.unrelated_package(name)
        if unrelated and not any(own_script_named(failure, name) for failure in failures):
            yield _wrong_package(unrelated, failures)


@WRONG_PACKAGE.text_rule
def traceback_shows_unrelated_package(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for unrelated in companions.unrelated_packages():
        suspects = [error for error in errors(snapshot) if not own_script_named(error, unrelated.name)]
        if failures := [error for error in suspects if any(_shows(error, sign) for sign in unrelated.signs)]:
            yield _wrong_package(unrelated, failures)


def _shows(failure: Failure, sign: dict[str, str]) -> bool:
    files = [path for path in (*failure.frames, failure.provider) if paths.split_site(path)[0]]
    has_file = "file" not in sign or any(paths.parts(paths.short(path)) == paths.parts(sign["file"]) for path in files)
    return has_file and sign.get("error") in (None, failure.subject, failure.message_id)


def _wrong_package(unrelated: companions.UnrelatedPackage, failures: Sequence[Failure]) -> Diagnosis:
    name = unrelated.name
    source = companions.source_of(name)
    distribution = unrelated.wanted or companions.distribution_for(name)
    wanted: Change = Advice(source) if source else Satisfy(Requirement(distribution))
    notes = ["Changing its version, or those of its dependencies, does not help."]
    if unrelated.wanted:
        notes.append(f"If {distribution} is installed too, uninstall it first, since the two can share files.")
    return Diagnosis(
        f"the installed {name} is PyPI's, which is {unrelated.what} and not the one that this program needs",
        explains=failures,
        about=name,
        culprits=[blame.package(name)],
        evidence=[quote(*failures)],
        fixes=[[Remove(name), wanted]],
        notes=notes,
        alternative_codes=["module-shadowed"],
    )


def _unrelated_package_behind(failure: NotFound) -> str:
    importer, provider = companions.unrelated_package(failure.package), companions.unrelated_package(failure.module)
    if importer and failure.top_module in importer.imports:
        return importer.name
    if provider and isinstance(failure, MissingName) and failure.name in provider.lacks:
        return provider.name
    return ""


@WRONG_PACKAGE.rule
def placeholder_is_installed(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for package in judged(snapshot):
        if package.is_placeholder:
            failures = own_failures(snapshot, package)
            install = Advice(f"Install the real {package.name} from where its error or its documentation says.")
            yield Diagnosis(
                f"{package} is only a placeholder for the real package",
                explains=failures,
                about=package.name,
                culprits=[blame.package(package.name)],
                evidence=[f"{package.import_name}/__init__.py does nothing but raise an error", quote(*failures)],
                fixes=[[Remove(package.name), install]],
            )
