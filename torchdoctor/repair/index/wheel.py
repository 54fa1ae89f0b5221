"""What a wheel holds, read without installing it."""

from __future__ import annotations

import email.parser
import re
import struct
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from packaging.requirements import InvalidRequirement, Requirement

from torchdoctor.repair.index.errors import IndexUnreadable
from torchdoctor.repair.index.modules import Modules
from torchdoctor.repair.index.pages import Link
from torchdoctor.repair.index.ranges import Downloader, RangedFile

_Answer = TypeVar("_Answer")

_LARGEST_MEMBER = 16 << 20
_HEADER_ROOM = 1024  # for a member's local header, whose length the directory does not give
_LIBRARY_FOLDER = re.compile(r"^[^/]+\.data/(?:purelib|platlib)/")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, struct.error)


class WheelFiles(Mapping[str, bytes]):
    """A wheel's members, by the paths that they would have in site-packages."""

    def __init__(self, file: RangedFile) -> None:
        self._file = file
        self._archive = zipfile.ZipFile(file)
        members = [member for member in self._archive.infolist() if not member.filename.endswith("/")]
        self._members = {_LIBRARY_FOLDER.sub("", member.filename): member for member in members}
        self.unpacked_size = sum(member.file_size for member in members)

    def __getitem__(self, path: str) -> bytes:
        member = self._members[path]
        if member.file_size > _LARGEST_MEMBER:
            raise IndexUnreadable("a wheel has a source file that is too large to read")
        # zipfile reads the header and the data apart, which would take two requests.
        self._file.fetch(member.header_offset, member.header_offset + _HEADER_ROOM + member.compress_size)
        with self._archive.open(member) as content:
            return content.read(member.file_size)

    def checksum(self, path: str) -> tuple[int, int]:
        """A member's CRC and size, which cost no request."""
        member = self._members[path]
        return member.CRC, member.file_size

    def __contains__(self, path: object) -> bool:
        return path in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


class RemoteWheel:
    """No question raises. None means that reading cannot tell; where the index is why, `Index.limits` says so."""

    def __init__(self, link: Link, downloader: Downloader) -> None:
        self._link = link
        self._downloader = downloader
        self._files: WheelFiles | None = None
        self._modules: Modules | None = None
        self._metadata: bytes | None = None
        self._failure: Exception | None = None
        self._lock = threading.Lock()

    @property
    def unpacked_size(self) -> int | None:
        return self._attempt(lambda: self._open_files().unpacked_size)

    def requires(self) -> list[Requirement] | None:
        """Every Requires-Dist, with its marker not evaluated."""
        return self._attempt(self._requirements)

    def record(self) -> str | None:
        return self._attempt(lambda: self._from_dist_info("RECORD").decode(errors="replace"))

    def has_module(self, module: str) -> bool | None:
        return self._attempt(lambda: self._open_modules().has_module(module))

    def has_name(self, module: str, name: str) -> bool | None:
        return self._attempt(lambda: self._open_modules().has_name(module, name))

    def source(self, module: str) -> str | None:
        """The text of a module's .py file. None if the wheel has no such file."""
        return self._attempt(lambda: self._open_modules().source(module))

    def _attempt(self, question: Callable[[], _Answer]) -> _Answer | None:
        try:
            with self._lock:
                return question()
        except IndexUnreadable as error:
            self._downloader.remarks.append(str(error))
        except _DAMAGE:
            self._downloader.remarks.append(f"{self._link.filename} cannot be read as a wheel")
        return None

    def _open_files(self) -> WheelFiles:
        if self._failure:
            raise self._failure
        if self._files is None:
            try:
                self._files = WheelFiles(RangedFile(self._link, self._downloader))
            except (IndexUnreadable, *_DAMAGE) as error:
                self._failure = error
                raise
        return self._files

    def _open_modules(self) -> Modules:
        if self._modules is None:
            self._modules = Modules(self._open_files())
        return self._modules

    def _requirements(self) -> list[Requirement] | None:
        if self._metadata is None:
            self._metadata = self._downloader.metadata(self._link) or self._from_dist_info("METADATA")
        headers = email.parser.HeaderParser().parsestr(self._metadata.decode(errors="replace"))
        try:
            return [Requirement(" ".join(line.split())) for line in headers.get_all("Requires-Dist", [])]
        except InvalidRequirement:  # a part of the list would pass for the whole
            return None

    def _from_dist_info(self, name: str) -> bytes:
        files = self._open_files()
        for path in files:
            if path.endswith(f".dist-info/{name}") and path.count("/") == 1:
                return files[path]
        raise ValueError(f"no {name}")
