"""One installed distribution. Its metadata may be damaged in any way, and each part is read only on demand.

The hook must not load this module in the user's process, since importing importlib_metadata changes sys.meta_path.
"""

from __future__ import annotations

import base64
import csv
import json
import os
import re
from functools import cached_property
from typing import Any, NamedTuple, NoReturn
from urllib.parse import unquote, urlparse

import importlib_metadata
from importlib_metadata import PackageMetadata

from torchdoctor.collect.fs import read_text
from torchdoctor.collect.packages import importable
from torchdoctor.model import paths
from torchdoctor.model.names import canonical, is_name
from torchdoctor.model.packages import Requirement

_MAX_METADATA = 32 << 20
_LIBRARY_ROW = re.compile(r'\.(?:so(?:\.\d+)*|pyd|dll|dylib)"?,')
_TOP = re.compile(r'\n"?([^/\\,\n]*)')


def as_in_record(digest: bytes) -> str:
    """Encode a hash as RECORD has it."""
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


class Recorded(NamedTuple):
    size: int | None = None
    sha256: str = ""  # as RECORD writes it


class _Outline(NamedTuple):
    """What RECORD tells without the cost of parsing every row. Both are empty if it is absent or cut short."""

    top_names: list[str]
    binaries: list[str]


class _DirectUrl(NamedTuple):
    source: str = ""
    repository: str = ""
    editable: bool = False


class Distribution:
    """An installed distribution. Also the base class for conda's packages, and used for a torch with no metadata."""

    conda_name = conda_channel = conda_build = replaced_conda_name = ""
    conda_requires: tuple[Requirement, ...] = ()

    def __init__(self, location: str, info: str = "", *, name: str = "", version: str = "") -> None:
        self.location = location
        self.info = info  # its .dist-info, .egg-info or EGG-INFO
        self.hidden = False
        self.linked_project = ""  # the checkout that an .egg-link names, as `setup.py develop` leaves it
        self.located: dict[str, str] = {}  # where an editable install's modules really are
        name_in_folder, _, rest = os.path.splitext(os.path.basename(info))[0].partition("-")
        version_in_folder = rest.partition("-")[0]
        self.name = name or next(filter(is_name, _values(self._metadata, "Name")), name_in_folder)
        self.version = version or next(iter(_values(self._metadata, "Version")), version_in_folder)

    @property
    def key(self) -> str:
        return canonical(self.name)

    def read(self, name: str, limit: int = _MAX_METADATA) -> str:
        return read_text(os.path.join(self.info, name), limit) if self.info else ""

    @cached_property
    def _metadata(self) -> PackageMetadata:
        # An .egg-info may itself be the file.
        text = self.read("METADATA", 1 << 18) or self.read("PKG-INFO", 1 << 18) or read_text(self.info)
        return _headers(text)

    @cached_property
    def requirements(self) -> list[str]:
        if self.info.endswith((".egg-info", "EGG-INFO")) and "Requires-Dist" not in self._metadata:
            try:
                return list(importlib_metadata.Distribution.at(self.info).requires or ())
            except Exception:  # the file is damaged
                return []
        return _values(self._metadata, "Requires-Dist")

    @cached_property
    def tags(self) -> tuple[str, ...]:
        return tuple(_values(_headers(self.read("WHEEL")), "Tag"))

    @cached_property
    def installer(self) -> str:
        return self.read("INSTALLER", 100).strip().lower().partition(" ")[0]

    @cached_property
    def _direct_url_text(self) -> str:
        return self.read("direct_url.json")

    @property
    def is_direct(self) -> bool:
        return bool(self.linked_project or self._direct_url_text)

    @cached_property
    def _direct_url(self) -> _DirectUrl:
        if self.linked_project:
            return _DirectUrl(self.linked_project, editable=True)
        try:
            return _read_direct_url(json.loads(self._direct_url_text or "{}"))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return _DirectUrl()

    @property
    def source(self) -> str:
        return self._direct_url.source

    @property
    def repository(self) -> str:
        return self._direct_url.repository

    @property
    def editable(self) -> bool:
        return self._direct_url.editable

    def files(self) -> dict[str, Recorded]:
        """Return the files in RECORD, without C and C++ headers, which are most of torch's and are never loaded."""
        return self._recorded([line for line in self.read("RECORD").split("\n") if ".h," not in line])

    def _recorded(self, lines: list[str]) -> dict[str, Recorded]:
        files = {}
        for line in lines:
            try:
                name, digest, size = next(csv.reader([line])) if '"' in line else line.split(",")
            except (ValueError, csv.Error):
                continue
            path = f"{self.location}/{name}"
            if os.name == "nt" or name.startswith("."):  # elsewhere it is normal already, and normpath is slow
                path = os.path.normpath(path)
            is_size_valid = size.isdecimal() and len(size) < 20
            files[path] = Recorded(int(size) if is_size_valid else None, digest.partition("sha256=")[2])
        return files

    @cached_property
    def _outline(self) -> _Outline:
        record = "\n" + self.read("RECORD")
        top_names = list(dict.fromkeys(_TOP.findall(record)))
        if not any(name.endswith(".dist-info") for name in top_names):  # a whole RECORD lists itself
            return _Outline([], [])
        rows = []
        for match in _LIBRARY_ROW.finditer(record):
            start = record.rfind("\n", 0, match.start()) + 1
            rows.append(record[start : match.end()] + ",")  # with an empty hash and size
        return _Outline(top_names, list(self._recorded(rows)))

    @property
    def has_record(self) -> bool:
        """Whether a whole RECORD lists its modules. That of an editable install does not."""
        return bool(self._outline.top_names) and not self.editable

    @cached_property
    def tops(self) -> list[str]:
        """The top-level modules that it provides. Those of an editable install are set by `editable`."""
        names = [name.partition(".")[0] for name in self._outline.top_names if _is_importable(name)]
        if not names:  # without a RECORD, guess the names and keep those that exist
            candidates = self.read("top_level.txt").split() or [self.key.replace("-", "_")]
            names = [name for name in candidates if not self.info or self._has_module(name)]
        return [name for name in dict.fromkeys(names) if name.isidentifier()]

    def _has_module(self, name: str) -> bool:
        return os.path.isdir(self.folder(name)) or os.path.isfile(self.folder(name) + ".py")

    def folder(self, module: str) -> str:
        return self.located.get(module) or os.path.join(self.location, module)

    @cached_property
    def binaries(self) -> list[str]:
        if self._outline.top_names and not self.editable:
            return self._outline.binaries
        return [path for top in self.tops for path in libraries_under(self.folder(top))]

    @cached_property
    def modules(self) -> tuple[str, ...]:
        """Its top-level modules, with the one that a user would import first."""
        tops = [top for top in self.tops if top not in importable.NOT_LIBRARIES and not top.startswith("test_")]
        if len(tops) > 1:
            tops.sort(key=self._rank)
        return tuple(tops)

    def _rank(self, top: str) -> tuple[bool, ...]:
        is_package = os.path.isfile(os.path.join(self.folder(top), "__init__.py"))
        return *importable.likeness(top, self.key), not is_package

    @cached_property
    def library(self) -> str:
        return importable.library_of(self)


def _read_direct_url(record: Any) -> _DirectUrl:
    """Read direct_url.json (PEP 610). A wheel from a file or a URL counts as one from an index."""
    subdirectory = record.get("subdirectory", "")
    if vcs := record.get("vcs_info"):
        repository = vcs["vcs"] + "+" + record["url"] + "@" + vcs["commit_id"]
        if subdirectory:
            repository += f"#subdirectory={subdirectory}"
        return _DirectUrl(repository=repository)
    url = urlparse(record["url"])
    editable = bool(record["dir_info"].get("editable"))
    folder = unquote(url.path)
    if os.name == "nt":
        folder = folder.removeprefix("/")  # /C:/project
    if subdirectory:
        folder = os.path.join(folder, subdirectory)
    is_here = url.scheme == "file" and os.path.isdir(folder)
    return _DirectUrl(folder if is_here else "", editable=editable)


class _MetadataText(importlib_metadata.Distribution):
    """Hands importlib-metadata a text. It would itself read a file of any size, and fail on one that is not UTF-8."""

    def __init__(self, text: str) -> None:
        self._text = text

    def read_text(self, filename: str) -> str:
        return self._text

    def locate_file(self, path: object) -> NoReturn:
        raise NotImplementedError


def _headers(text: str) -> PackageMetadata:
    """Parse the headers of a metadata file, without the long description that follows them."""
    headers = text.removeprefix("\ufeff").partition("\n\n")[0]
    parsed: PackageMetadata = _MetadataText(headers or "\n").metadata  # an empty text would count as a missing file
    return parsed


def _values(headers: PackageMetadata, name: str) -> list[str]:
    return [" ".join(value.split()) for value in headers.get_all(name, [])]


def _is_importable(name: str) -> bool:
    return name.isidentifier() or name.endswith((".py", ".so", ".pyd"))


def libraries_under(top: str) -> list[str]:
    if os.path.isfile(top):
        return [top] if paths.is_shared_library(top) else []
    found = []
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if name not in ("__pycache__", "include", "build", ".git"))
        found += [os.path.join(folder, name) for name in sorted(names) if paths.is_shared_library(name)]
    return found
