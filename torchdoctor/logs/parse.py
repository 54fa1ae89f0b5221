"""The one parser: a probe's error, a live exception and a pasted log all become Failures here."""

from __future__ import annotations

import functools
import re
from dataclasses import fields, replace
from typing import Any, Callable, NamedTuple

from torchdoctor.knowledge import companions
from torchdoctor.knowledge.messages import Message, has_flag
from torchdoctor.logs import attribution, patterns
from torchdoctor.logs.attribution import owner_by_path
from torchdoctor.logs.merging import merge
from torchdoctor.logs.relevance import IMPORT, concerns_environment
from torchdoctor.logs.tracebacks import Frame, Raised, Stacks, is_importing
from torchdoctor.model import paths
from torchdoctor.model.failure import (
    Crash,
    F,
    Failure,
    NotFound,
    PythonFailure,
    Reported,
    Source,
    UnknownError,
)
from torchdoctor.model.grouping import distinct

Owner = Callable[[str], str]  # from a file to the name of its distribution

# These frames only carry out another package's request.
_GO_BETWEEN = re.compile(r"[\\/]torch[\\/](?:_ops|library|_classes|_library[\\/]\w+|__config__)\.py$")
# What a launcher raises because its worker has failed.
_ECHOES = ("ChildFailedError", "CalledProcessError", "ProcessExitedException")
# torch raises a worker's error again, and prints the original after it.
_PASSED_ON = re.compile(r"Caught \w{1,60} in (?:DataLoader worker process|replica|pin memory thread)")
# torch_geometric puts these words before the error of the package that they name.
_NAMED_BY_PYG = re.compile(
    r"while\s*importing\s*'(?P<package>[\w-]+)'\.\s*Disabling\s*its\s*usage\.\s*Stacktrace:[^\n]{0,600}\n?$"
)
_MAX_FRAMES = 20


class Parsed(NamedTuple):
    failures: list[Failure]
    own_error: str  # the last error that is shown to be the program's own
    unknown_error: UnknownError | None  # one, outside any import, that is neither known nor the program's own


def parse(text: str, source: Source, owner: Owner = owner_by_path) -> Parsed:
    """Find the failures in clean text. Outside a probe, the program's own errors are not failures."""
    if not text:
        return Parsed([], "", None)
    from torchdoctor.logs import installs, own_errors, signs  # slow to compile, and a check seldom has text

    stacks = Stacks(text)
    exceptions = stacks.exceptions()
    failures, known_chains = _known_failures(text, source, stacks, exceptions, owner)

    own_error, unknown = "", None
    for raised in exceptions:
        # `patterns.find` gives a repeated error once, so the chains of its repeats are not among the known ones.
        is_repeat = any(failure.words[:100] in raised.words for failure in failures)
        if is_repeat or stacks.chain_of(raised.position) in known_chains:
            continue
        if _PASSED_ON.search(raised.words) and raised is not exceptions[-1]:
            continue
        if own_errors.says_nothing_more(raised, exceptions):
            continue
        error = _placed(labelled_by_weak_row(UnknownError(words=raised.words, source=source)), raised.frames, owner)
        error = attribution.with_parties_of_call(error, raised)
        if statement := _statement_in(raised, error):
            failures.append(installs.in_its_build(statement, text, raised.position))
        elif is_importing(raised.frames):
            failures.append(error)
        elif own_errors.is_programs_own(raised):
            own_error = own_errors.in_words(raised)
        elif raised.type in _ECHOES and (own_error or unknown):
            continue  # the worker's error says more
        else:
            unknown = error
    foreground = [failure for failure in failures if not _is_background(failure)]
    if failures and not (foreground or own_error or unknown or signs.first_grave_sign(text)):
        return Parsed(merge(failures), "", None)  # the background is all that there is
    if not unknown and all(map(_is_harmless, foreground)):
        # The program's own error accounts for a lesser sign, such as an exit status, but not for a crash.
        sign = signs.first_grave_sign(text) if own_error else signs.first_sign(text)
        unknown = labelled_by_weak_row(UnknownError(words=sign, source=source)) if sign else None
    return Parsed(merge(installs.without_consequences(foreground)), own_error, unknown)


def _known_failures(
    text: str, source: Source, stacks: Stacks, exceptions: list[Raised], owner: Owner
) -> tuple[list[Failure], set[int]]:
    """Return the failures that a row describes, and the chains of tracebacks that they account for."""
    from torchdoctor.logs import installs

    fatal = [raised for raised in exceptions if raised.frames and not attribution.is_in_warning(text, raised.position)]
    failures: list[Failure] = []
    warnings: list[Failure] = []
    chains = set()
    for hit in patterns.find(text):
        position = hit.match.start()
        frames = stacks.around(position)
        failure = installs.in_its_build(_failure_of(hit, text, source, frames, owner), text, position)
        if isinstance(failure, NotFound) and not failure.module:
            continue
        is_seen = any(other.key[:2] == failure.key[:2] for other in failures)
        if is_seen and attribution.wrapper_before(text, position):
            chains.add(stacks.chain_of(position))
        elif source != "probe" and not concerns_environment(failure, frames, text, position):
            continue
        elif source == "text" and fatal and attribution.is_in_warning(text, position):
            warnings.append(replace(failure, swallowed=True))
        else:
            failures.append(failure)
            if not _is_background(failure):
                chains.add(stacks.chain_of(position))
    return [*failures, *warnings], chains  # of a warning and an error that say the same, `merge` keeps the first


def on_last_stack(failure: F, text: str, owner: Owner) -> F:
    """Place a failure that a probe saw, and that no row describes."""
    stacks = Stacks(text)
    position = text.rfind("most recent call first")  # faulthandler's dump
    if position < 0 and stacks.frames:
        position = stacks.frames[-1].end
    return _placed(labelled_by_weak_row(failure), stacks.around(position) if position >= 0 else [], owner)


def labelled_by_weak_row(failure: F) -> F:
    """Label a failure with the weak row that its words match, if one does."""
    message_id, values = patterns.match_weak_row(failure.words)
    return replace(failure, message_id=message_id, values=values)


def _failure_of(hit: patterns.Hit, text: str, source: Source, frames: list[Frame], owner: Owner) -> Failure:
    match = hit.match
    groups = {name: value.replace("\n", "") for name, value in match.groupdict().items() if value}
    failure = _as_failure(hit.row, groups)
    named = match.groupdict().get("package") or _named_before(text, match.start()) or failure.package
    package = companions.distribution_for(named.lower()) if named else ""
    failure = _placed(replace(failure, words=" ".join(match[0].split()), source=source, package=package), frames, owner)
    failure = attribution.reattributed(failure, text, match, frames)
    if isinstance(failure, Crash) and not failure.package:  # a crash prints no stack, but the command may be there
        imported = IMPORT.findall(text[max(match.start() - 200, 0) : match.start()])
        return replace(failure, package=companions.distribution_for(imported[-1])) if imported else failure
    return failure


def _statement_in(raised: Raised, error: UnknownError) -> Reported | None:
    from torchdoctor.logs import stated_requirements  # its patterns are slow to compile

    if requirement := stated_requirements.needed_version(raised.words):
        message_id, values = (
            "package.states-version",
            {"required": requirement.name, "specifier": requirement.specifier},
        )
    elif name := stated_requirements.needed_package(raised.words, raised.type, error.package):
        message_id, values = "package.states-missing-package", {"required": name}
    else:
        return None
    return Reported(**vars(replace(error, words=" ".join(error.words.split()), message_id=message_id, values=values)))


def _as_failure(row: Message, groups: dict[str, str]) -> Failure:
    """Build the Failure for a row.

    Each named group fills the Failure's field of that name, or else becomes one of a `Reported` failure's values.
    """
    values: dict[str, Any] = {**row.implies, **groups}
    if row.is_typed:
        values |= {name: True for name in groups if name.startswith("is_")}
        return _variants()[row.id](**values)
    own = {name: values.pop(name) for name in [field.name for field in fields(Failure)] if name in values}
    return Reported(**own, message_id=row.id, values=values)


@functools.cache
def _variants() -> dict[str, type[Failure]]:
    found = [Failure]
    for variant in found:
        found += variant.__subclasses__()
    return {variant.kind: variant for variant in found if hasattr(variant, "kind")}


def _named_before(text: str, position: int) -> str:
    match = _NAMED_BY_PYG.search(text, max(position - 800, 0), position)
    return match["package"] if match else ""


def _placed(failure: F, frames: list[Frame], owner: Owner) -> F:
    files = [frame.path for frame in frames if not frame.path.startswith("<")]
    callers = [path for path in files if not _GO_BETWEEN.search(path) and not paths.looks_standard(path)]
    caller = callers[-1] if callers else ""
    needed_by = caller if isinstance(failure, PythonFailure) else failure.needed_by
    return replace(
        failure,
        needed_by=needed_by,
        frames=tuple(distinct(files)[-_MAX_FRAMES:]),
        stack=tuple(distinct(filter(None, map(owner, files)))),
        package=failure.package or owner(needed_by) or owner(caller),
        provider_package=owner(failure.provider),
    )


def _is_harmless(failure: Failure) -> bool:
    return isinstance(failure, Reported) and has_flag(failure.message_id, "harmless")


def _is_background(failure: Failure) -> bool:
    return isinstance(failure, Reported) and has_flag(failure.message_id, "background")
