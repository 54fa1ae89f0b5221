"""The packages that a project's instructions tell its users to install, outside its requirements files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from torchdoctor.model.project import Dependency
from torchdoctor.project.environment_file import read_environment_file
from torchdoctor.project.requirements import read_chain
from torchdoctor.project.text import UnreadableFile, read_text

_LARGEST_FILE = 1 << 20
# It must start its line, since a sentence may warn against the command that it quotes.
_COMMAND = re.compile(r"^[ \t$!%*`-]{0,20}(?:python[\d.]* -m |uv )?pip3? install ((?:\\\n|[^\n`#&|;])+)", re.MULTILINE)
_HARMLESS_OPTIONS = ("-U", "--upgrade", "-q", "--quiet", "--user", "--no-cache-dir", "\\")


def packages_in_instructions(folders: Iterable[Path], markers: Mapping[str, str]) -> Iterator[Dependency]:
    """Yield what the `pip install` commands of Markdown files and the pip lists of conda files name.

    A command or list that names an index is left out, since the default index may have a stranger's package.
    """
    for path in (str(file) for folder in folders for file in sorted(folder.glob("*"))):
        with suppress(UnreadableFile):
            suffix = os.path.splitext(path)[1].lower()
            if suffix == ".md":
                yield from read_chain(path, markers, lines=enumerate(_arguments(path))).entries
            elif suffix in (".yml", ".yaml") and (pip := read_environment_file(path, markers).pip):
                yield from () if pip.index_options else pip.entries


def _arguments(path: str) -> Iterator[str]:
    for command in _COMMAND.findall(read_text(path, _LARGEST_FILE)):
        words = [word.strip("'\"") for word in command.split() if word not in _HARMLESS_OPTIONS]
        if not any(word.startswith("-") or "://" in word for word in words):
            yield from words
