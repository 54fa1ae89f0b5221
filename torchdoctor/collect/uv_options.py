"""The options that give uv a project's indexes, beside those of its own settings, which uv itself is asked for."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from torchdoctor.collect.tools import output_of
from torchdoctor.collect.uv_settings import options_of_variables, settings_folder
from torchdoctor.probes.runner import scratch_folder
from torchdoctor.project.index_options import named_sources
from torchdoctor.project.requirements import with_variables
from torchdoctor.project.sources import PYPI, bare_url, options_in, words_of

_EXTRA = "--extra-index-url"
_SOURCE = re.compile(r"^(--(?:extra-)?index-url|--find-links) (\S{1,2000})", re.MULTILINE)
_AHEAD_OF_OPTIONS = ("UV_INDEX", "UV_EXTRA_INDEX_URL")


class IndexOptions(NamedTuple):
    """Words with their logins, which are therefore no part of a snapshot."""

    for_pip: Sequence[str] = ()
    for_uv: Sequence[str] = ()
    uv_folder: str = ""  # for --project
    uv_differs: bool = False  # no command has the indexes of the user's own `uv pip install -r`, in their order
    uvs_sources: Sequence[tuple[str, str]] = ()  # as options: all that uv has listed, in any of the project's folders


def ask_uv(uv: str, project: str, environ: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return the sources that uv uses for a folder, as options. Returns nothing if uv fails."""
    command = [uv, "pip", "compile", "-", "--emit-index-url", "--emit-find-links", "--project", project]
    command += ["--python", sys.executable, "--offline", "--no-cache", "--no-build", "--no-sources", "--color", "never"]
    with scratch_folder() as folder:  # its settings may name a file to write, and requirements to build
        command += ["--output-file", os.path.join(folder, "indexes.txt")]
        offline = {name: value for name, value in environ.items() if name != "UV_CONSTRAINT"}  # which may be a URL
        return _SOURCE.findall(output_of(command, {**offline, "TORCHDOCTOR": "0"}))


def with_uvs_form(uv: str, words: Sequence[str], files: Iterable[str], cwd: str) -> IndexOptions:
    """`words` are the index options of the project's `files`.

    On the command line, an extra index comes before those in uv's files, and takes the place of those in its variable.
    Only the variable's are repeated, since an option lacks the settings of an entry in a file, such as `authenticate`.
    """
    by_folder = {folder: ask_uv(uv, folder or cwd, os.environ) for folder in _folders_to_compare(files, cwd)}
    sources = [option for listed in by_folder.values() for option in listed]
    fitting = [folder for folder, listed in by_folder.items() if listed and _urls(sources) <= {PYPI, *_urls(listed)}]
    folder, differs = next(iter(fitting), ""), bool(by_folder) and not (fitting and all(by_folder.values()))
    options = options_in(words)
    if _extra_indexes(options):
        environ = {name: value for name, value in os.environ.items() if name not in _AHEAD_OF_OPTIONS}
        own = ask_uv(uv, folder or cwd, environ)
        sources += own
        # One with another login has to stay.
        known = {form for name, url in own if name == _EXTRA for form in (bare_url(url), url.rstrip("/"))}
        repeated = [(_EXTRA, word) for word in words if with_variables(word).rstrip("/") in known]
        options = [option for option in options if option not in repeated]
        ahead, behind = _extra_indexes(options), _extra_indexes(own)
        differs = differs or not own or any(first != second for first in ahead for second in behind)
    names = [name for name in (_EXTRA, "--find-links") if name in dict(options)]
    replaced = [(name, url) for name in names for url in options_of_variables(os.environ).get(name[2:], ())]
    return IndexOptions(words, words_of([*replaced, *options]), folder, differs, sources)


def _extra_indexes(options: Iterable[tuple[str, str]]) -> set[str]:
    return named_sources([with_variables(url) for name, url in options if name == _EXTRA])


def _urls(options: Iterable[tuple[str, str]]) -> set[str]:
    return {bare_url(url) for _, url in options}


def _folders_to_compare(files: Iterable[str], cwd: str) -> list[str]:
    """Return those with settings for uv, if one is not found from `cwd`. An empty one stands for `cwd`."""
    here = settings_folder(cwd)
    others = sorted(set(map(settings_folder, set(map(os.path.dirname, files)))) - {here, ""})
    return ["", *others] if here and others else others  # the user's and the system's settings hold in any folder
