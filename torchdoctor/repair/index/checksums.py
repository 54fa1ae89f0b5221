"""The checksums of a release's Python modules, which show that two builds are of one project."""

from __future__ import annotations

import base64
import hashlib
import io
import posixpath
import re
import tarfile

from torchdoctor.repair.index.pages import Link
from torchdoctor.repair.index.ranges import Downloader, RangedFile
from torchdoctor.repair.index.wheel import RemoteWheel

Checksums = dict[tuple[str, str], int]  # the size of each module, by its installed path and its hash

_MODULE_IN_RECORD = re.compile(r"^([\w/]{1,500}\.py),sha256=([\w-]{43}),(\d{1,12})", re.MULTILINE)
_TRIVIAL_BYTES = 200  # two projects can have such a module in common, as one that only sets __version__
_LARGEST_ARCHIVE = 4 << 20
_MOST_UNPACKED = 32 << 20


def share_module(ours: Checksums, theirs: Checksums) -> bool:
    return any(size > _TRIVIAL_BYTES and module in theirs for module, size in ours.items())


def in_record(record: str) -> Checksums:
    return {(name, digest): int(size) for name, digest, size in _MODULE_IN_RECORD.findall(record)}


def in_file(link: Link, downloader: Downloader) -> Checksums:
    """Return those of a wheel or of a small tar archive. Empty if it cannot be read."""
    if link.filename.endswith(".whl"):
        return in_record(RemoteWheel(link, downloader).record() or "")
    try:
        file = RangedFile(link, downloader)
        size = file.seek(0, io.SEEK_END)
        return _in_archive(file.fetch(0, size)) if size <= _LARGEST_ARCHIVE else {}
    except Exception:  # for a damaged archive, tarfile lets all kinds of error through
        return {}


def _in_archive(data: bytes) -> Checksums:
    checksums: Checksums = {}
    with tarfile.open(fileobj=io.BytesIO(data), mode="r|*") as archive:
        for member in archive:
            if member.offset_data + member.size > _MOST_UNPACKED:
                return {}
            if member.isfile() and member.name.endswith(".py") and (content := archive.extractfile(member)):
                digest = base64.urlsafe_b64encode(hashlib.sha256(content.read()).digest()).decode().rstrip("=")
                parts = posixpath.normpath(member.name).split("/")
                # The package is in the archive's top folder, or in a folder such as src below that.
                checksums |= {("/".join(parts[depth:]), digest): member.size for depth in (1, 2) if parts[depth:]}
    return checksums
