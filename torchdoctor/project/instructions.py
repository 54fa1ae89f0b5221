"""The packages that a project's instructions tell its users to install, outside its requirements files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from torchdoctor.model.names import canonical
from torchdoctor.model.project import Dependency
from torchdoctor.project.environment_file import read_environment_file
from torchdoctor.project.folders import requirements_files
from torchdoctor.project.requirements import read_chain
from torchdoctor.project.sources import is_pytorchs
from torchdoctor.project.text import UnreadableFile, read_text

_LARGEST_FILE = 1 << 20
_GUIDE = re.compile(r"(?:readme|install|.{0,20}start|setup).{0,100}\.md", re.IGNORECASE)
_CONDA_FILE = re.compile(r".{0,50}(?:env|conda).{0,50}\.ya?ml", re.IGNORECASE)
# It must fill its line, since a sentence may warn against the command that it quotes.
_COMMAND = re.compile(
    r"^[ \t$!%*`-]{0,20}(?:python[\d.]* -m |uv )?pip3? install ((?:\\\n|[^\n`#&|;])+)(?:`|#.*)?$", re.MULTILINE
)
_HARMLESS_OPTIONS = ("-U", "--upgrade", "-q", "--quiet", "--user", "--no-cache-dir", "\\")
_INDEX = re.compile(
    r"""(?:index[-_]url|find[-_]links|UV_(?:DEFAULT_)?INDEX|\s-[if](?=[ "']{0,9}(?:http|file:|\$)))[ ="']{0,9}(\S*)""",
    re.IGNORECASE,
)
_SOURCE = re.compile(r"(?:git\+|-e +|install +(?=\S{0,200}/))(\S+)")


def packages_in_instructions(folders: Iterable[Path], markers: Mapping[str, str]) -> list[Dependency]:
    """Return what the `pip install` commands of its guides and the pip lists of its conda files name.

    The default index may have a stranger's package of the same name. So none counts if the project names an index
    anywhere, and neither does one that it also takes from a repository or a folder.
    """
    entries, text = _read(folders, markers)
    if not all(map(is_pytorchs, _INDEX.findall(text))):
        return []
    elsewhere = _names_in(_SOURCE.findall(text))
    return [entry for entry in entries if entry.name not in elsewhere and not entry.index]


def names_mentioned_in(folders: Sequence[Path], markers: Mapping[str, str]) -> set[str]:
    """Return the canonical name of every package that the project may ask for, wherever it comes from."""
    entries, text = _read(folders, markers)
    texts = _COMMAND.findall(text)
    for folder in folders:
        for file in (*requirements_files(folder), folder / "setup.py", folder / "setup.cfg"):
            with suppress(UnreadableFile):
                texts.append(read_text(str(file), _LARGEST_FILE))
    return {entry.name for entry in entries} | _names_in(texts)


def _read(folders: Iterable[Path], markers: Mapping[str, str]) -> tuple[list[Dependency], str]:
    entries: list[Dependency] = []
    texts = []
    for folder in folders:
        listed = [file for file in folder.glob("*") if _GUIDE.fullmatch(file.name) or _CONDA_FILE.fullmatch(file.name)]
        for file in sorted([*listed, *requirements_files(folder)]):
            with suppress(UnreadableFile):
                texts.append(read_text(str(file), _LARGEST_FILE))
                entries += _entries(file, texts[-1], markers)
    return entries, "\n".join(texts)


def _names_in(texts: Iterable[str]) -> set[str]:
    """Return every word that could be a package's name."""
    return {canonical(word) for text in texts for word in re.findall(r"[\w-]+", text) + re.findall(r"[\w.-]+", text)}


def _entries(file: Path, text: str, markers: Mapping[str, str]) -> list[Dependency]:
    if _GUIDE.fullmatch(file.name):
        return read_chain(str(file), markers, lines=enumerate(_arguments(text))).entries
    pip = read_environment_file(str(file), markers).pip if _CONDA_FILE.fullmatch(file.name) else None
    return pip.entries if pip else []


def _arguments(text: str) -> Iterator[str]:
    for command in _COMMAND.findall(text):
        words = [word.strip("'\"") for word in command.split() if word not in _HARMLESS_OPTIONS]
        if not any(word.startswith("-") or "://" in word for word in words):
            yield from words
