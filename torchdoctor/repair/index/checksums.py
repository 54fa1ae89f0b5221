"""What shows that two files are builds of one release: the hashes of its modules and libraries."""

from __future__ import annotations

import functools
import hashlib
import io
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torchdoctor.collect.packages.distribution import as_in_record
from torchdoctor.native.files import sha256_of
from torchdoctor.repair.index.pages import Link
from torchdoctor.repair.index.ranges import Downloader, RangedFile

_MODULE_IN_RECORD = re.compile(
    r"^(?:[^/\n]{1,200}\.data/(?:pure|plat)lib/)?([\w/]{1,500}\.py),sha256=([\w-]{43}),", re.MULTILINE
)
_LIBRARY_IN_RECORD = re.compile(r"\.(?:so|pyd|dll|dylib)[.\d]{0,30},sha256=([\w-]{43}),")
_GENERATED = re.compile(r"(?<![a-z])version(?![a-z])")  # as in _version.py, which each build writes anew
_EMPTY = as_in_record(hashlib.sha256().digest())
_LARGEST_ARCHIVE = 4 << 20
_MOST_UNPACKED = 32 << 20


@dataclass(frozen=True)
class Checksums:
    modules: frozenset[tuple[str, str]] = frozenset()  # the installed path and the hash of each
    libraries: frozenset[str] = frozenset()  # a build for a GPU may differ in these alone
    is_archive: bool = False  # which also has modules that are not installed

    def is_build_of(self, other: Checksums, *, may_add: bool = False) -> bool:
        """With `may_add`, it may have a few modules that an archive lacks, since a build can generate them."""
        if not other.is_archive:
            return self.modules == other.modules
        shared = [path for path, digest in self.modules & other.modules if digest != _EMPTY]
        added = [path for path, _ in self.modules - other.modules]
        is_unchanged = bool(shared) and {path for path, _ in other.modules}.isdisjoint(added)
        return is_unchanged and len(added) <= (len(shared) // 4 if may_add else 0)


def in_record(record: str) -> Checksums:
    modules, libraries = _MODULE_IN_RECORD.findall(record), _LIBRARY_IN_RECORD.findall(record)
    return Checksums(_without_generated(modules), frozenset(libraries))


def in_archive(link: Link, downloader: Downloader) -> Checksums:
    """Return those of a small source archive. Empty if it cannot be read."""
    try:
        file = RangedFile(link, downloader)
        size = file.seek(0, io.SEEK_END)
        modules = _modules_in(file.fetch(0, size)) if size <= _LARGEST_ARCHIVE else []
    except Exception:  # for a damaged archive, tarfile lets all kinds of error through
        modules = []
    return Checksums(_without_generated(modules), is_archive=True)


@functools.cache
def of_file(path: str) -> str:
    """Return its SHA-256, as an index gives it. Empty if it cannot be read."""
    return sha256_of(path).hex()


def _modules_in(data: bytes) -> list[tuple[str, str]]:
    modules = []
    for name, code in _code_in_zip(data) if data.startswith(b"PK") else _code_in_tar(data):
        digest = as_in_record(hashlib.sha256(code).digest())
        parts = posixpath.normpath(name).split("/")
        # The package is in the archive's top folder, or in a folder such as src below that.
        modules += [("/".join(parts[depth:]), digest) for depth in (1, 2) if parts[depth:]]
    return modules


def _code_in_tar(data: bytes) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(data), mode="r|*") as archive:
        for member in archive:
            if member.offset_data + member.size > _MOST_UNPACKED:
                raise ValueError("too large")
            if member.isfile() and member.name.endswith(".py") and (content := archive.extractfile(member)):
                yield member.name, content.read()


def _code_in_zip(data: bytes) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".py")]
        if sum(member.file_size for member in members) > _MOST_UNPACKED:
            raise ValueError("too large")
        yield from ((member.filename, archive.read(member)) for member in members)


def _without_generated(modules: Iterable[tuple[str, str]]) -> frozenset[tuple[str, str]]:
    return frozenset(module for module in modules if not _GENERATED.search(posixpath.basename(module[0])))
