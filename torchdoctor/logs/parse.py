"""The one parser: a probe's error, a live exception and a pasted log all become Failures here."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Callable, NamedTuple

from torchdoctor.knowledge import companions, libraries
from torchdoctor.knowledge.messages import messages
from torchdoctor.logs import own_errors, patterns, signs
from torchdoctor.logs.tracebacks import Frame, Stacks, is_importing
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.failure import Failure, Source
from torchdoctor.model.names import canonical

Owner = Callable[[str], str]

# These frames only carry out another package's request.
_GO_BETWEEN = re.compile(r"[\\/]torch[\\/](?:_ops|library|_classes|_library[\\/]\w+|__config__)\.py$")
_DISABLED = re.compile(r"while\s*importing\s*'([\w-]+)'\.\s*Disabling\s*its\s*usage\.\s*Stacktrace:[^\n]{0,600}\n?$")
# What a launcher raises because its worker has failed.
_ECHOES = ("ChildFailedError", "CalledProcessError", "ProcessExitedException")
_FIELDS = ("subject", "needer", "provider", "package")


class Parsed(NamedTuple):
    failures: list[Failure]
    other_error: str  # the last error that is shown to be the program's own
    unknown_error: Failure | None  # one, outside any import, that is neither known nor shown to be the program's


def owner_by_path(path: str) -> str:
    """A path's distribution, as far as the path alone tells."""
    site, top = paths.split_site(path)
    if site:
        below = paths.parts(path[len(site) + 1 :])
        is_nvidia_wheel = top == "nvidia" and len(below) > 2
        return f"nvidia-{canonical(below[1])}" if is_nvidia_wheel else companions.distribution_for(top)
    folders = [part for part in paths.parts(path)[:-1] if companions.is_torch_related(part)]
    return companions.distribution_for(folders[-1]) if folders else ""


def parse(text: str, source: Source, owner: Owner = owner_by_path) -> Parsed:
    """`text` is clean. Everything that a probe meets counts; elsewhere the program's own mistakes do not."""
    stacks = Stacks(text)
    failures, explained = [], set()
    for message, match in patterns.find(text):
        frames = stacks.around(match.start())
        groups = {name: value.replace("\n", "") for name, value in match.groupdict().items() if value}
        disabled = _DISABLED.search(text, max(match.start() - 800, 0), match.start())
        named = groups.get("package") or (disabled and disabled[1]) or message.package
        failure = Failure(
            message.kind or message.name,
            subject=groups.get("subject", message.subject),
            needer=groups.get("needer", ""),
            provider=groups.get("provider", ""),
            words=" ".join(match[0].split()),
            source=source,
            package=companions.distribution_for(named.lower()) if named else "",
            details={name: value for name, value in groups.items() if name not in _FIELDS},
        )
        failure = _place(failure, frames, owner)
        if failure.kind == kinds.CRASH and not failure.package:  # a crash prints no stack, but the command may be there
            imported = re.findall(r"\bimport\s(\w+)", text[max(match.start() - 200, 0) : match.start()])
            failure = replace(failure, package=companions.distribution_for(imported[-1]) if imported else "")
        if source == "probe" or _concerns_environment(failure, frames, text):
            failures.append(failure)
            explained.add(stacks.chain_of(match.start()))
    own_error, unknown = "", None
    for raised in stacks.exceptions():
        is_repeat = any(failure.words[:100] in raised.words for failure in failures)  # which `find` passes over
        if is_repeat or stacks.chain_of(raised.position) in explained:
            continue
        failure = _place(Failure(kinds.EXCEPTION, words=raised.words, source=source), raised.frames, owner)
        if is_importing(raised.frames):
            failures.append(failure)
        elif own_errors.is_programs_own(raised):
            own_error = raised.words
        elif not (raised.type in _ECHOES and (own_error or unknown)):
            unknown = failure
    if not (own_error or unknown or _has_error(failures)) and (sign := signs.first_sign(text)):
        unknown = Failure(kinds.EXCEPTION, words=sign, source=source)
    return Parsed(merge(failures), own_error, unknown)


def _has_error(failures: list[Failure]) -> bool:
    return any(failure.kind not in messages() or messages()[failure.kind].severity != "note" for failure in failures)


def unrecognised(kind: str, subject: str, words: str, text: str, owner: Owner) -> Failure:
    """A failure that a probe saw and no message describes, placed on the last stack in its text."""
    stacks = Stacks(text)
    dump = text.rfind("most recent call first")
    frames = stacks.around(dump) if dump >= 0 else stacks.around(stacks.frames[-1].end) if stacks.frames else []
    return _place(Failure(kind, subject, words=words, source="probe"), frames, owner)


def merge(failures: Iterable[Failure]) -> list[Failure]:
    """Each failure once, without those that say less than another."""
    distinct: dict[tuple[str, str, str], Failure] = {}
    for failure in failures:
        distinct.setdefault(failure.key, failure)
    kept = list(distinct.values())
    named = {(failure.kind, failure.package) for failure in kept if failure.subject}
    placed = {(failure.kind, failure.subject) for failure in kept if failure.package}
    kept = [
        failure
        for failure in kept
        if (failure.subject or (failure.kind, failure.package) not in named)
        and (failure.package or (failure.kind, failure.subject) not in placed)
    ]
    # A package that tries each FFmpeg in turn misses most of them: what stopped the one it found is the real error.
    tried = [each for each in kept if each.kind == kinds.LIBRARY_MISSING and libraries.is_optional(each.subject)]
    real = [each for each in kept if each.kind in kinds.LOADER_KINDS and each not in tried]
    has_real = any(each.package in ("", other.package) or not other.package for each in tried for other in real)
    return [failure for failure in kept if failure not in tried[0 if has_real else 1 :]]


def _place(failure: Failure, frames: list[Frame], owner: Owner) -> Failure:
    files = [frame.path for frame in frames if not frame.path.startswith("<")]
    askers = [path for path in files if not _GO_BETWEEN.search(path) and not paths.looks_standard(path)]
    asker = askers[-1] if askers else ""
    is_python = failure.kind in kinds.PYTHON_KINDS
    needer = failure.needer or (asker if is_python else "")
    return replace(
        failure,
        needer=needer,
        frames=tuple(dict.fromkeys(files))[-20:],
        stack=tuple(filter(None, dict.fromkeys(map(owner, files)))),
        package=failure.package or owner(needer) or ("" if is_python else owner(asker)),
        provider_package=owner(failure.provider),
    )


def _concerns_environment(failure: Failure, frames: list[Frame], text: str) -> bool:
    """A name that the user's own code misses may be a typo, unless we know that it once existed."""
    if failure.kind == kinds.MODULE_MISSING:
        is_known = companions.is_known_distribution(companions.distribution_for(failure.subject))
        is_whole_package = "." not in failure.subject and (is_known or bool(frames))
        return bool(failure.package or is_whole_package or companions.last_with(failure.subject))
    if failure.kind == kinds.NAME_MISSING:
        is_import = failure.words.startswith("cannot")
        top = failure.details["from"].partition(".")[0]
        is_hidden = companions.is_torch_related(top) and any(
            paths.basename(path) == f"{top}.py" for path in (*failure.frames, failure.provider)
        )
        by_package = bool(failure.package) and (is_import or is_importing(frames) or top != failure.package)
        return by_package or is_hidden or bool(companions.last_with(failure.subject))
    if failure.kind == kinds.CRASH:
        return failure.subject == "SIGILL" or is_importing(frames) or re.search(r"\bimport\s\w", text) is not None
    return True
