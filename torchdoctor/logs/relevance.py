"""Decide which failures in a user's output are about the environment, and not slips of the program."""

from __future__ import annotations

import re
from collections import Counter

from torchdoctor.knowledge import companions, constraints, layouts, name_history, popular, standard_modules
from torchdoctor.logs import attribution
from torchdoctor.logs.tracebacks import Frame, is_importing
from torchdoctor.model import paths
from torchdoctor.model.failure import Crash, Failure, MissingModule, MissingName, NotFound, Reported

IMPORT = re.compile(r"\bimport\s(\w+)")
_SUGGESTION = re.compile(r"\b(?P<typed>\w{1,100})'?(?: from [^\n]{1,400}?)?\. Did you mean:? '(?P<meant>\w{1,100})'")
_MOST_WRONG_LETTERS = 2


def concerns_environment(failure: Failure, frames: list[Frame], text: str, position: int) -> bool:
    """Return whether a failure is about the environment.

    What the user's own code misses may be a typo, unless we know that it once existed.
    """
    if isinstance(failure, NotFound) and failure.is_compiled_part and frames:
        return True
    if isinstance(failure, NotFound) and layouts.is_meant_for_own_folder(failure):
        return True
    if isinstance(failure, NotFound) and _is_told_by_text(failure, text, position):
        return True
    if isinstance(failure, Reported) and failure.message_id == "metadata.not-found":
        return not attribution.is_remark(text, position)
    if isinstance(failure, MissingModule):
        return _module_concerns_environment(failure, frames, text, position)
    if isinstance(failure, MissingName):
        return _name_concerns_environment(failure, frames, text, position)
    if isinstance(failure, Crash):
        return failure.ending == "SIGILL" or is_importing(frames) or IMPORT.search(text) is not None
    return not _is_only_a_file(failure)


def _is_told_by_text(failure: NotFound, text: str, position: int) -> bool:
    """Return whether pasted text alone shows that a missing module or name is about the environment."""
    if failure.source != "text" or failure.is_from_unpickling:
        return False
    if attribution.is_remark(text, position) or _is_misspelled(text[position : position + 500].partition("\n")[0]):
        return False
    if failure.in_empty_folder or failure.top_is_file:
        return True
    if layouts.is_missed_by_plugin(failure) or layouts.stand_in_for_library(failure):
        return True
    if layouts.is_in_other_usual_folder(failure):
        return True
    if isinstance(failure, MissingName) and layouts.is_missed_in_checkout(failure):
        return True
    if isinstance(failure, MissingName) and popular.is_basic(failure.module, failure.name):
        return True
    if isinstance(failure, MissingModule) and _is_of_known_package(failure.module):
        return True
    if failure.is_circular and companions.distribution_for(failure.top_module) == failure.package:
        return True
    is_elsewhere = bool(failure.provider) and not failure.provider_package
    return popular.is_library(failure.top_module) and not is_elsewhere and _may_have_changed(failure)


def _is_of_known_package(module: str) -> bool:
    is_member = companions.is_namespace(module.partition(".")[0])
    is_known_member = is_member and companions.is_known_distribution(companions.distribution_for(module))
    return is_known_member or constraints.is_module_of_every_release(module)


def _may_have_changed(failure: NotFound) -> bool:
    """Return whether another version of the library may have the name.

    Of a settled library only an import counts. For torch, the table of names decides.
    """
    top = failure.top_module
    if isinstance(failure, MissingModule) and failure.module == top:
        return False
    if failure.is_circular:  # its import has not ended, or has failed before
        return False
    if not popular.is_settled(top):
        return True
    if failure.is_compiled_part or (isinstance(failure, MissingName) and not failure.by_import):
        return False
    return top != "torch"


def _module_concerns_environment(failure: MissingModule, frames: list[Frame], text: str, position: int) -> bool:
    is_known = companions.is_known_distribution(companions.distribution_for(failure.module))
    if failure.is_from_unpickling:
        is_known = is_known or companions.is_known_distribution(companions.distribution_for(failure.top_module))
        return is_known or failure.is_of_loading_library
    if failure.package or standard_modules.varies(failure.module):
        return True
    if failure.module == failure.top_module:
        return is_known or bool(frames) or attribution.has_stopped_import(text, position)
    if name_history.of_module(failure.module) is not None:
        return True
    return _is_of_untabled_library(failure) and not _is_remark(failure, text, position)


def _is_remark(failure: NotFound, text: str, position: int) -> bool:
    return failure.source == "text" and attribution.is_remark(text, position)


def _name_concerns_environment(failure: MissingName, frames: list[Frame], text: str, position: int) -> bool:
    unrelated = companions.unrelated_package(failure.module)
    if unrelated and failure.name in unrelated.lacks:
        return True
    dotted_name = f"{failure.module}.{failure.name}"
    if standard_modules.varies(dotted_name) or constraints.is_in_every_release(dotted_name):
        return True
    is_only_unfinished = failure.source == "text" and not failure.package and failure.is_circular
    if is_only_unfinished:
        return _is_in_stray_script(failure)
    if failure.by_import and _is_of_untabled_library(failure) and not _is_remark(failure, text, position):
        return True
    has_changed = name_history.of_name(failure.module, failure.name) is not None
    return has_changed or _is_missed_by_package(failure, frames) or _is_in_stray_script(failure)


def _is_of_untabled_library(failure: NotFound) -> bool:
    """Return whether the import is from a library that the table of names does not cover.

    People seldom mistype an import from a library. Where the table of names covers it, the table decides.
    """
    is_known = companions.is_known_distribution(companions.distribution_for(failure.top_module))
    is_library = bool(failure.provider_package) or (is_known and not failure.provider)
    return is_library and not name_history.covers(failure.module)


def _is_missed_by_package(failure: MissingName, frames: list[Frame]) -> bool:
    """Return whether an installed package asked for the name.

    A module's own `__getattr__` raises on behalf of whoever asked it, and that may be the user.
    """
    is_own_getattr = failure.top_module == failure.package and not failure.by_import and not is_importing(frames)
    return bool(failure.package) and not is_own_getattr


def _is_in_stray_script(failure: MissingName) -> bool:
    files = map(paths.basename, (*failure.frames, failure.provider))
    top = failure.top_module
    is_known = companions.unrelated_package(top) or companions.is_known_distribution(companions.distribution_for(top))
    return bool(companions.is_torch_related(top) or (is_known and failure.is_circular)) and f"{top}.py" in files


def _is_only_a_file(failure: Failure) -> bool:
    """Return whether a missing program may be a data file.

    Python has the same words for a file that it cannot open, and a data set may be called /data/cc.
    """
    if not isinstance(failure, Reported) or failure.message_id != "program.not-found":
        return False
    folders = paths.parts(failure.values.get("program", ""))[:-1]
    may_be_data = failure.words.startswith("[Errno 2]") and bool(folders) and folders[-1] != "bin"
    return may_be_data and bool(failure.frames) and "subprocess.py" not in map(paths.basename, failure.frames)


def _is_misspelled(words: str) -> bool:
    """Return whether Python suggests a name that differs from the missing one by a letter or two."""
    suggestion = _SUGGESTION.search(words)
    if not suggestion:
        return False
    typed, meant = Counter(suggestion["typed"].lower()), Counter(suggestion["meant"].lower())
    return sum(((typed - meant) + (meant - typed)).values()) <= _MOST_WRONG_LETTERS
