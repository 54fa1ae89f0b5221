"""A project's index options on a command line, where uv treats them otherwise than in a requirements file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torchdoctor.collect.uv_settings import options_of_variables
from torchdoctor.project.index_options import named_sources
from torchdoctor.project.requirements import with_variables
from torchdoctor.project.sources import bare_url, options_in, words_of

_EXTRA = "--extra-index-url"


class IndexOptions(NamedTuple):
    """Words with their logins, which are therefore no part of a snapshot."""

    for_pip: Sequence[str] = ()
    for_uv: Sequence[str] = ()
    ahead_of: str = ""  # uv's file with the last extra index that another of the project's would come before


def with_uvs_form(words: Sequence[str], in_files: Mapping[str, str], environ: Mapping[str, str]) -> IndexOptions:
    """Leave out the extra indexes that uv has `in_files`, and repeat the variables that the options would replace.

    The indexes in uv's files are not repeated, since one on the command line lacks settings such as `authenticate`.
    """
    own = {form for url in in_files for form in (bare_url(url), url.rstrip("/"))}  # one with another login must stay
    known = [(_EXTRA, word) for word in words if with_variables(word).rstrip("/") in own]
    options = [option for option in options_in(words) if option not in known]
    names = [name for name in (_EXTRA, "--find-links") if name in dict(options)]
    replaced = [(name, url) for name in names for url in options_of_variables(environ).get(name[2:], ())]
    ahead = named_sources([with_variables(url) for name, url in options if name == _EXTRA])
    behind = [file for url, file in in_files.items() if named_sources([url]) and ahead - {bare_url(url)}]
    return IndexOptions(words, words_of([*replaced, *options]), behind[-1] if behind else "")
