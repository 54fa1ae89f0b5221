"""Read pip's requirements files, and the files that they include."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit
from urllib.request import url2pathname

from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Requirement, parse_line
from torchdoctor.model.project import UNNAMED_SOURCE, Dependency
from torchdoctor.project.text import UnreadableFile, read_text

_LARGEST_FILE = 8 << 20
_MOST_FILES = 200  # in one chain
_COMMENT = re.compile(r"(?:^|\s)#.*")
_INCLUDE = re.compile(r"(?:-([rc])\s*|--([rc])(?:equirements?|onstraints?)(?:\s*=\s*|\s+))(.+)")
_EDITABLE = re.compile(r"^(?:-e|--editable)[ =]{0,200}")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]{1,200})\}")
_OPTION = re.compile(r"-[efi]|--[a-z]")
_INDEX_OPTION = re.compile(
    r"(?<!\S)(?:--no-index\b|(-i|-f|--index-url|--pypi-url|--extra-index-url|--find-links|--trusted-host)[ \t=]*(\S+))"
)
_LONG_NAMES = {"-i": "--index-url", "--pypi-url": "--index-url", "-f": "--find-links"}
_TRAILING_OPTIONS = re.compile(r"\s--[a-z].*|\s-C.*")
_NAMED_URL = re.compile(
    r"([A-Za-z0-9][\w.-]{0,200}(?:\s{0,20}\[[^\]]{0,500}\])?)\s{0,200}@\s{0,200}(\S.*?)(\s;.*|;\s.*)?"
)
_EGG = re.compile(r"[#&]egg=([A-Za-z0-9](?:[\w.]|-(?!\d)){0,200}[A-Za-z0-9])")
_LOCATION = re.compile(r"\.|\$\{|[^;<>=]*[/\\]|[^;<>=]*\.(?:whl|zip|tgz|tar(?:\.\w+)?)(?:[\[;\s]|$)")


@dataclass
class RequirementsFile:
    """A requirements file, with all that it includes."""

    path: str
    entries: list[Dependency] = field(default_factory=list)  # those with an empty specifier too
    urls: list[Requirement] = field(default_factory=list)  # `name @ URL`, with any login
    files: list[str] = field(default_factory=list)  # those that were read
    folders: list[str] = field(default_factory=list)  # the local projects that an install would build
    index_options: list[tuple[str, ...]] = field(default_factory=list)  # each with its value, as it is written
    unreadable: dict[str, str] = field(default_factory=dict)  # why all or a line of it is, by file


def read_chain(
    path: str, markers: Mapping[str, str], is_constraints: bool = False, lines: Iterable[tuple[int, str]] | None = None
) -> RequirementsFile:
    """Read a requirements file and those that it includes.

    `lines`, each with its number, stand for the file's own, as with the pip list of an environment.yml.
    """
    chain = RequirementsFile(path)
    pending: list[tuple[str, bool, str, tuple[int, ...]]] = [(path, is_constraints, "", ())]
    options = {}  # by the places of the lines that lead to them, since pip reads a file where it is included
    visited = set()
    while pending:
        file, constrains, includer, place = pending.pop(0)
        if (file, constrains) in visited:
            continue
        visited.add((file, constrains))
        try:
            if len(visited) > _MOST_FILES:
                raise UnreadableFile(f"more than {_MOST_FILES} files are included")
            found = lines if lines is not None and file == path else _logical_lines(_text_of(file))
        except UnreadableFile as error:
            chain.unreadable[file] = f"{error} (named at {includer})" if includer else str(error)
            continue
        chain.files.append(file)
        for count, (number, line) in enumerate(found):
            if include := _INCLUDE.fullmatch(line):
                included = _included_path(include[3], file)
                pending.append((included, "c" in (include[1], include[2]), f"{file}:{number}", (*place, count)))
                continue
            options[(*place, count)] = list(_index_options(line, file))
            try:
                _add_line(chain, line, file, constrains, markers)
            except (KeyError, ValueError):  # the line is not quoted, since it may hold a password
                chain.unreadable.setdefault(file, f"line {number} is not a requirement that pip accepts")
    chain.index_options = [option for place in sorted(options) for option in options[place]]
    return chain


def _add_line(chain: RequirementsFile, line: str, file: str, is_constraint: bool, markers: Mapping[str, str]) -> None:
    chain.folders += filter(None, [local_folder(line)])
    text, url = _without_url(line if "://" in line else with_variables(line))
    if not text:
        return
    parsed = parse_line(text)
    if parsed.marker and not parsed.marker.evaluate(dict(markers)):
        return
    name, extras, index = canonical(parsed.name), tuple(sorted(parsed.extras)), UNNAMED_SOURCE if url else ""
    chain.entries.append(
        Dependency(name, str(parsed.specifier), file, extras=extras, index=index, is_constraint=is_constraint)
    )
    if url:
        chain.urls.append(Requirement(name, f" @ {with_variables(url)}", extras=extras))


def with_variables(text: str) -> str:
    """Replace each ${NAME} that is set, as pip does."""
    return _VARIABLE.sub(lambda variable: os.environ.get(variable[1]) or variable[0], text)


def _index_options(line: str, file: str) -> Iterator[tuple[str, ...]]:
    for name, value in _INDEX_OPTION.findall(line) if line.startswith("-") else ():
        name, value = _LONG_NAMES.get(name, name), value.strip("\"'")
        beside = os.path.join(os.path.dirname(file), value)
        if name == "--find-links" and os.path.exists(beside):
            value = os.path.normpath(beside)
        yield (name, value) if name else ("--no-index",)


def local_folder(line: str) -> str:
    """Return the folder that a line installs from, if it does.

    As with pip, a relative one starts at the current folder.
    """
    line = with_variables(line)
    place = _EDITABLE.sub("", _TRAILING_OPTIONS.sub("", line)).partition(";")[0]
    if "file:" in place:
        place = url2pathname(urlsplit(place[place.index("file:") :].strip()).path)
    elif _NAMED_URL.fullmatch(place):
        place = place.partition("@")[2]
    elif not _EDITABLE.match(line) and not _LOCATION.match(line):
        return ""
    place = place.partition("[")[0].strip(" '\"")
    return os.path.abspath(place) if os.path.isdir(place) else ""


def _text_of(path: str) -> str:
    if "://" in path:
        raise UnreadableFile("it is on the web, and is not fetched")
    return read_text(path, _LARGEST_FILE)


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its continuations joined, and the number of its first line."""
    pieces: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        # A comment continues nothing: in Shift-JIS, its last character can end in the byte of a backslash.
        if line.rstrip().endswith("\\") and not _COMMENT.search(line):
            pieces.append(line.rstrip()[:-1])
            continue
        pieces.append(_COMMENT.sub("", line))
        if joined := _COMMENT.sub("", "".join(pieces)).strip():
            yield number - len(pieces) + 1, joined
        pieces = []


def _without_url(line: str) -> tuple[str, str]:
    """Return the requirement and its URL, of which pip accepts more than packaging does.

    The requirement is empty for an option, and for a URL or a path that names no package.
    """
    if _OPTION.match(line) and not _EGG.search(line):
        return "", ""
    line = _TRAILING_OPTIONS.sub("", line)
    if named := _NAMED_URL.fullmatch(line):
        return named[1] + (named[3] or ""), named[2]
    if egg := _EGG.search(line):
        return egg[1], _EDITABLE.sub("", line)
    return "" if _LOCATION.match(line) else line, ""


def _included_path(text: str, includer: str) -> str:
    target = text.strip("\"'") if "://" in text else with_variables(text).strip("\"'")
    if target.startswith("file:"):
        target = url2pathname(urlsplit(target).path)
    elif "://" in target:
        return re.sub(r"(?<=://).*@|\?.*", "", target)  # without credentials
    return os.path.realpath(os.path.join(os.path.dirname(includer), target.replace("\\", "/")))
