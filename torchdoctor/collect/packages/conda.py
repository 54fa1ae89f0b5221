"""conda's packages, from conda-meta. Its records outrank RECORD, which was written before conda patched the files."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from typing import Any

from torchdoctor.collect.fs import list_folder, read_text
from torchdoctor.collect.packages.distribution import Distribution, Recorded, as_in_record
from torchdoctor.logs.credentials import remove_credentials
from torchdoctor.model import paths
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import WHEEL_INSTALLERS, Requirement

_INFO = re.compile(r"(.*\.(?:dist|egg)-info)(?:/METADATA|/PKG-INFO)?$")


class CondaPackage(Distribution):
    installer = "conda"
    editable = is_direct = False  # it keeps the address of the folder in which it was built
    source = repository = ""

    def __init__(self, prefix: str, meta: str, record: dict[str, Any], metadata: Distribution | None) -> None:
        """`meta` is its file in conda-meta. `metadata` is the .dist-info that it installed, if it has one."""
        if metadata:
            super().__init__(metadata.location, metadata.info)
        else:
            super().__init__(prefix, name=record["name"], version=record["version"])
            self.tops = []
        self._prefix = prefix
        self._metas = [meta]
        self.conda_name = record["name"]
        self.conda_build = str(record.get("build", ""))
        self.conda_channel = _channel(str(record.get("url") or "").rpartition("/")[0] or str(record.get("channel", "")))
        self.conda_requires = tuple(filter(None, map(_requirement, record.get("depends", ()))))
        self.binaries = [_in_prefix(prefix, name) for name in record["files"] if _is_library(name)]

    def absorb(self, other: CondaPackage) -> None:
        self._metas += other._metas
        self.binaries += other.binaries
        requirements = (*self.conda_requires, *other.conda_requires)
        self.conda_requires = tuple(requirement for requirement in requirements if requirement.name != other.name)

    def files(self) -> dict[str, Recorded]:
        """Return its files with their hashes, and without sizes, which change when conda writes its prefix into one."""
        files: dict[str, Recorded] = {}
        for record in filter(None, map(_read, self._metas)):
            hashes = _hashes(record)
            files |= {_in_prefix(self._prefix, name): Recorded(None, hashes.get(name, "")) for name in record["files"]}
        return files


def _hashes(record: dict[str, Any]) -> dict[str, str]:
    """Return the hash of each file by its name, in the encoding of RECORD."""
    try:
        return {
            row["_path"]: as_in_record(bytes.fromhex(row["sha256_in_prefix"]))
            for row in record["paths_data"]["paths"]
            if row.get("path_type") == "hardlink" and "sha256_in_prefix" in row
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}


def with_conda_packages(prefix: str, distributions: list[Distribution]) -> list[Distribution]:
    """Return the distributions, with conda's in place of those that it installed, and then its other packages."""
    by_info = {distribution.info: distribution for distribution in distributions}
    packages = {package.info or package.name: package for package in _packages(prefix, by_info)}
    by_name = {package.conda_name: package for package in packages.values()}
    if "pytorch" in by_name and "libtorch" in by_name:  # conda-forge splits one build in two
        by_name["pytorch"].absorb(packages.pop("libtorch"))
    python_packages = [packages.pop(distribution.info, distribution) for distribution in distributions]
    return [*python_packages, *packages.values()]


def _packages(prefix: str, by_info: dict[str, Distribution]) -> Iterator[CondaPackage]:
    folder = os.path.join(prefix, "conda-meta")
    for name in list_folder(folder):
        meta = os.path.join(folder, name)
        record = _read(meta) if name.endswith(".json") else None
        if not record:
            continue
        infos = _metadata_folders(prefix, record["files"])
        metadata = next((by_info[info] for info in infos if info in by_info), None)
        if not infos:  # it is no Python package
            yield CondaPackage(prefix, meta, record, None)
        elif metadata and not _was_replaced(metadata, meta):
            yield CondaPackage(prefix, meta, record, metadata)
        else:  # pip leaves conda's record behind when it replaces a package
            _mark_replacement(record["name"], infos[0], by_info)


def _metadata_folders(prefix: str, names: list[str]) -> list[str]:
    matches = (_INFO.match(name) for name in names if "-info" in name and "_vendor" not in name)
    return [_in_prefix(prefix, match[1]) for match in matches if match]


def _in_prefix(prefix: str, name: str) -> str:
    return os.path.normpath(os.path.join(prefix, name))


def _is_library(name: str) -> bool:
    may_be_library = ".so" in name or name.endswith((".dll", ".pyd", ".dylib"))  # quicker than the full test
    return may_be_library and paths.is_shared_library(name)


def _mark_replacement(conda_name: str, old_info: str, by_info: dict[str, Distribution]) -> None:
    key = canonical(os.path.basename(old_info).partition("-")[0])
    for distribution in by_info.values():
        if (distribution.key, distribution.location) == (key, os.path.dirname(old_info)):
            distribution.replaced_conda_name = conda_name


def _was_replaced(metadata: Distribution, meta: str) -> bool:
    """Return whether pip or uv wrote the metadata after conda wrote its record."""
    if metadata.installer not in WHEEL_INSTALLERS:
        return False
    try:
        return os.path.getmtime(metadata.info) > os.path.getmtime(meta) + 1
    except OSError:
        return False


def _read(meta: str) -> dict[str, Any] | None:
    try:
        record = json.loads(read_text(meta, 1 << 28))
        texts = [record["name"], record["version"], *record["files"], *record.get("depends", ())]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return dict(record) if all(isinstance(text, str) for text in texts) else None


def _channel(text: str) -> str:
    """Return its address without a login or token, or its name if it is on the server where conda looks names up."""
    address = re.sub(r"(?<=://)[^/]*@|/t/[^/]+(?=/)|\?.*|/(?:noarch|(?:linux|osx|win)-\w+)/?$", "", text).rstrip("/")
    if re.fullmatch(r"(?:https://repo\.anaconda\.com/)?pkgs/main", address):
        return "defaults"
    return remove_credentials(address.removeprefix("https://conda.anaconda.org/"))


def _requirement(spec: str) -> Requirement | None:
    """Convert a conda dependency, as far as PEP 440 can express it.

    Examples are `mkl >=2025.3,<2026.0a0`, `python_abi 3.11.* *_cp311` and `libtorch 2.8.0 cpu_0`.
    """
    words = spec.split()
    if not words or words[0].startswith("__"):  # a virtual package, such as __glibc
        return None
    version = words[1] if len(words) > 1 else ""
    if version[:1].isdigit():
        version = f"=={version}"
    is_specifier = re.fullmatch(r"[<>=!][\w.,*<>=!]+", version)
    return Requirement(words[0], version if is_specifier else "", conda=True)
