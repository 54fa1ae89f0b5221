"""Read the framing that pip, uv, conda and Poetry put around a build, and tell its error from what follows."""

from __future__ import annotations

import re
from dataclasses import replace

from torchdoctor.knowledge import companions
from torchdoctor.knowledge.messages import has_flag
from torchdoctor.model import paths
from torchdoctor.model.failure import F, Failure, MissingLibrary, MissingModule, Reported
from torchdoctor.model.names import canonical

_MODULE_UNSEEN = "build.module-unseen"

_REACH = 8000  # how far a build's error may stand from its framing
_REACH_AFTER = 1500

# Installers ask for a build's requirements only when they have an empty environment to fill.
_ISOLATED = re.compile(
    r"pip-build-env-|builds-v\d{1,3}[\\/]\.tmp|get_requires_for_build_|Installing build dependencies"
    r"|Getting requirements to build"
)
_OTHER_WORK = re.compile(r"^(?:Collecting |Processing |Obtaining |Successfully |\$ |\[end of output\])", re.MULTILINE)
_NAME = r"(?P<name>[A-Za-z0-9][\w.-]{0,100})"
_ON_INDEX = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"^Collecting {_NAME}(?P<specifier>==[\w.]{{1,40}})?(?![\w.+:-]| @)",
        rf"Failed to (?:download and )?build:? [`']{_NAME}(?P<specifier>==[\w.]{{1,40}})?[`']",
        rf"This error likely indicates that `{_NAME}",
        rf"Failed to fetch wheel: {_NAME}(?P<specifier>==[\w.]{{1,40}})",
        rf"Installing {_NAME} \(\d[\w.]{{0,40}}\): Failed",  # Poetry
        rf"[\\/]pip-(?:install|wheel|download)-\w{{1,20}}[\\/]{_NAME}_[0-9a-f]{{32}}",
        rf"[\\/]sdists-v\d{{1,3}}[\\/](?:pypi|index[\\/]\w{{1,32}})[\\/]{_NAME}[\\/]",
    )
)
_ELSEWHERE = re.compile(
    r"(?:^(?:Collecting|Processing|Obtaining|Building (?:wheel|editable) for|cwd:) |Failed to build:? [`'])"
    r"(?P<place>[^\s`']{1,300})",
    re.MULTILINE,
)
_INSTALLERS = {
    "conda": re.compile(r"Pip subprocess (?:error|output)|CondaEnvException|pip failed to install"),
    "poetry": re.compile(r"ChefBuildError|not a problem with poetry"),
    "uv": re.compile(r"builds-v\d|Failed to (?:download and )?build:? `|tool\.uv|This error likely indicates"),
}
_FAILED_BUILD = re.compile(rf"Failed (?:building wheel for|to (?:download and )?build:?) [`']?{_NAME}")


def in_its_build(failure: Failure, text: str, position: int) -> Failure:
    """Place a failure in the build that it belongs to.

    A module that an isolated build misses may well be installed, so that becomes a failure of another kind.
    """
    module = _missed_module(failure)
    if not module:
        return with_name_of_build(failure, text, position)
    before, after = text[max(position - _REACH, 0) : position], text[position : position + _REACH_AFTER]
    if not _is_isolated(before, after):
        return failure
    if "Failed to initialize NumPy" in before[-40:]:  # torch goes on without it
        return replace(failure, swallowed=True)
    installer = next((name for name, words in _INSTALLERS.items() if words.search(text)), "pip")
    values = {"module": module, "installer": installer, **(_last_built(before) or _last_built(after))}
    unseen = Reported(failure.words, failure.source, message_id=_MODULE_UNSEEN, values=values)
    return replace(unseen, frames=failure.frames, package=values.get("name", ""))


def with_name_of_build(failure: F, text: str, position: int) -> F:
    """Add the value `built` to the error of a build: the package that the installer says has failed."""
    if not has_flag(failure.message_id, "build"):
        return failure
    # pip names it after the error, and uv before.
    named = _FAILED_BUILD.search(text, position, position + _REACH)
    named = named or _FAILED_BUILD.search(text, max(position - _REACH, 0), position)
    return replace(failure, values={**failure.values, "built": named["name"]}) if named else failure


def _missed_module(failure: Failure) -> str:
    """Return the missing module, as Python names it or as a setup.py says of torch."""
    if isinstance(failure, MissingModule) and _may_be_installed(failure):
        return failure.module
    if (
        isinstance(failure, Reported)
        and failure.message_id == "package.states-missing-package"
        and failure.values["required"] == "torch"
    ):
        return "torch"
    return ""


def _may_be_installed(failure: MissingModule) -> bool:
    """Return whether the module is a known package. Any other module may be the project's own."""
    module = failure.module
    is_known = companions.is_known_distribution(companions.distribution_for(module))
    return module == failure.top_module and module != "distutils" and is_known


def _is_isolated(before: str, after: str) -> bool:
    own_lines = _OTHER_WORK.split(before)[-1]
    if _ISOLATED.search(own_lines):
        return True
    if "build_meta.py" in own_lines:  # the build's setuptools is the user's own
        return False
    is_in_uvs_output = _INSTALLERS["uv"].search(own_lines + after[:400]) is not None  # it isolates by default
    is_in_pips_output = "[end of output]" in after[:200]
    return is_in_uvs_output or (is_in_pips_output and "getting requirements to build" in after.lower())


def _last_built(text: str) -> dict[str, str]:
    """Return the `name` and `specifier` of a package from the index, or else the last part of its `place`."""
    on_index = [match for pattern in _ON_INDEX for match in pattern.finditer(text)]
    last = max([*on_index, *_ELSEWHERE.finditer(text)], key=lambda match: _line_of(match, text), default=None)
    if last is None:
        return {}
    if last in on_index:
        name = canonical(last["name"])
        specifiers = [match.groupdict().get("specifier") for match in on_index if canonical(match["name"]) == name]
        return {"name": name, "specifier": next(filter(None, specifiers), "")}
    place = paths.basename(last["place"]).partition("@")[0].removesuffix(".git")
    return {} if place.startswith("pip-req-build-") else {"place": place}


def _line_of(match: re.Match[str], text: str) -> int:
    return text.rfind("\n", 0, match.end())


def is_unseen(failure: Failure) -> bool:
    return isinstance(failure, Reported) and failure.message_id == _MODULE_UNSEEN


def naming_build(folder: str, text: str) -> str:
    """Return the text, after the line with which `pip -v` says where it builds.

    The folder's name holds the package's.
    """
    return f"cwd: {folder}\n{text}"


def stops_a_build(failure: Failure) -> bool:
    return isinstance(failure, Reported) and has_flag(failure.message_id, "build", "install")


def without_consequences(failures: list[Failure]) -> list[Failure]:
    """Drop the failures that only follow from a failed install or build. `failures` are in the order of the text."""
    first = next(filter(stops_a_build, failures), None)
    if first is None:
        return failures
    if not _misfits_torch(first):  # a compiler that has failed on torch's headers goes on to miss their names
        failures = [failure for failure in failures if not _misfits_torch(failure)]
    later = failures[failures.index(first) :]
    failures = [failure for failure in failures if not (failure.swallowed and isinstance(failure, MissingModule))]
    return [
        failure
        for failure in failures
        if not _only_names_the_command(failure) and not (failure in later and _misses_a_product(failure))
    ]


def _misfits_torch(failure: Failure) -> bool:
    return isinstance(failure, Reported) and failure.message_id == "build.other-torch-api"


def _only_names_the_command(failure: Failure) -> bool:
    return isinstance(failure, Reported) and failure.message_id == "triton.helper-not-compiled"


def _misses_a_product(failure: Failure) -> bool:
    if isinstance(failure, MissingLibrary):
        return "torch_extensions" in paths.parts(failure.library)
    return isinstance(failure, MissingModule)
