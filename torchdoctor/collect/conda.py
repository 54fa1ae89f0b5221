"""conda's packages, from conda-meta. Its records outrank RECORD, which was written before conda patched the files."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from typing import Any

from torchdoctor.collect.distribution import Distribution, Recorded
from torchdoctor.collect.fs import list_folder, read_text
from torchdoctor.model import paths
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Requirement

_INFO = re.compile(r"(.*\.(?:dist|egg)-info)(?:/METADATA|/PKG-INFO)?$")


class CondaPackage(Distribution):
    installer = "conda"
    editable = False
    source = repository = ""

    def __init__(self, prefix: str, meta: str, record: dict[str, Any], python: Distribution | None) -> None:
        if python:
            super().__init__(python.location, python.info)
        else:
            super().__init__(prefix, name=record["name"], version=record["version"])
            self.tops = []
        self._prefix, self._metas = prefix, [meta]
        self.conda_name, self.conda_build = record["name"], str(record.get("build", ""))
        self.conda_channel = _channel(str(record.get("channel", "")))
        self.conda_requires = tuple(filter(None, map(_need, record.get("depends", ()))))
        libraries = [name for name in record["files"] if ".so" in name or name.endswith((".dll", ".pyd", ".dylib"))]
        self.binaries = [
            os.path.normpath(os.path.join(prefix, name)) for name in libraries if paths.is_shared_library(name)
        ]

    def absorb(self, other: CondaPackage) -> None:
        self._metas += other._metas
        self.binaries += other.binaries
        self.conda_requires = tuple(
            need for need in (*self.conda_requires, *other.conda_requires) if need.name != other.name
        )

    def files(self) -> dict[str, Recorded]:
        """Without sizes, which change when conda writes its prefix into a file."""
        names = [name for meta in self._metas for name in (_read(meta) or {}).get("files", ())]
        return {os.path.normpath(os.path.join(self._prefix, name)): Recorded() for name in names}


def with_conda_packages(prefix: str, distributions: list[Distribution]) -> list[Distribution]:
    """The distributions, with conda's in place of those that it installed, and then its other packages."""
    by_info = {each.info: each for each in distributions}
    packages = {package.info or package.name: package for package in _packages(prefix, by_info)}
    by_name = {package.conda_name: package for package in packages.values()}
    if "pytorch" in by_name and "libtorch" in by_name:  # conda-forge splits one build in two
        by_name["pytorch"].absorb(packages.pop("libtorch"))
    return [*(packages.pop(each.info, each) for each in distributions), *packages.values()]


def _packages(prefix: str, by_info: dict[str, Distribution]) -> Iterator[CondaPackage]:
    folder = os.path.join(prefix, "conda-meta")
    for name in list_folder(folder):
        meta = os.path.join(folder, name)
        if name.endswith(".json") and (record := _read(meta)):
            matches = (_INFO.match(file) for file in record["files"] if "-info" in file and "_vendor" not in file)
            infos = [os.path.normpath(os.path.join(prefix, match[1])) for match in matches if match]
            python = next((by_info[info] for info in infos if info in by_info), None)
            # pip leaves conda's record behind when it replaces a package.
            if not infos or (python and not _was_replaced(python, meta)):
                yield CondaPackage(prefix, meta, record, python)
            else:
                _mark_replacement(record["name"], infos[0], by_info)


def _mark_replacement(conda_name: str, old_info: str, by_info: dict[str, Distribution]) -> None:
    key = canonical(os.path.basename(old_info).partition("-")[0])
    for distribution in by_info.values():
        if (distribution.key, distribution.location) == (key, os.path.dirname(old_info)):
            distribution.replaced_conda_name = conda_name


def _was_replaced(python: Distribution, meta: str) -> bool:
    try:
        return python.installer in ("pip", "uv") and os.path.getmtime(python.info) > os.path.getmtime(meta) + 1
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
    """A name alone: a channel's URL can hold a token."""
    words = [word for word in text.split("/") if word and not re.fullmatch(r"noarch|(linux|osx|win)-\w+", word)]
    return "defaults" if words[-2:] == ["pkgs", "main"] else "".join(words[-1:])


def _need(spec: str) -> Requirement | None:
    """`mkl >=2025.3,<2026.0a0`, `python_abi 3.11.* *_cp311` or `libtorch 2.8.0 cpu_0`, as far as PEP 440 can say it."""
    name, version, *_ = [*spec.split(), "", ""]
    if not name or name.startswith("__"):
        return None
    if version[:1].isdigit():
        version = f"=={version}"
    return Requirement(name, version if re.fullmatch(r"[<>=!][\w.,*<>=!]+", version) else "", conda=True)
