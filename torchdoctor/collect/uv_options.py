"""A project's index options on a command line, where uv treats them otherwise than in a requirements file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torchdoctor.collect.uv_settings import extra_indexes_in_files, options_of_variables
from torchdoctor.project.index_options import named_sources
from torchdoctor.project.requirements import with_variables
from torchdoctor.project.sources import bare_url, options_in, words_of

_EXTRA = "--extra-index-url"


class IndexOptions(NamedTuple):
    """Words with their logins, which are therefore no part of a snapshot."""

    for_pip: Sequence[str] = ()
    for_uv: Sequence[str] = ()
    changes_uvs_order: bool = False  # they come before an index in uv's files, and may have its packages' namesakes


def with_uvs_form(words: Sequence[str], environ: Mapping[str, str], cwd: str, system: str) -> IndexOptions:
    """Leave out the extra indexes that uv has already, and repeat the variables that the options would replace.

    The indexes in uv's files are not repeated, since one on the command line lacks settings such as `authenticate`.
    """
    own = set(map(bare_url, extra_indexes_in_files(environ, cwd, system)))
    known = [(_EXTRA, word) for word in words if with_variables(word).rstrip("/") in own]  # so it has no login
    options = [option for option in options_in(words) if option not in known]
    names = [name for name in (_EXTRA, "--find-links") if name in dict(options)]
    replaced = [(name, url) for name in names for url in options_of_variables(environ).get(name[2:], ())]
    ahead = named_sources([with_variables(url) for name, url in options if name == _EXTRA])
    changes_order = any(first != second for first in ahead for second in named_sources(list(own)))
    return IndexOptions(words, words_of([*replaced, *options]), changes_order)
