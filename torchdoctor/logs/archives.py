"""Open compressed files and archives, known by their first bytes, down to the files that they hold."""

from __future__ import annotations

import contextlib
import importlib
import io
import itertools
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from torchdoctor.model.errors import InputError

MAX_BYTES = 1 << 30

_CHUNK_BYTES = 1 << 17
_MAX_DEPTH = 4
_MAX_MEMBERS = 10_000


class _Format(NamedTuple):
    name: str
    mark: re.Pattern[bytes]
    module: str = ""  # of the standard library; there is none for a format that is only named


_FORMATS = (
    _Format("gzip", re.compile(rb"\x1f\x8b"), "gzip"),
    _Format("bzip2", re.compile(rb"BZh\d1AY&SY"), "bz2"),
    _Format("xz", re.compile(rb"\xfd7zXZ"), "lzma"),
    _Format("zip", re.compile(rb"PK\x03\x04|PK\x05\x06"), "zipfile"),
    _Format("tar", re.compile(rb"(?s).{257}ustar(?:\0|  \0)"), "tarfile"),
    _Format("zstd", re.compile(rb"\x28\xb5\x2f\xfd")),
    _Format("lz4", re.compile(rb"\x04\x22\x4d\x18")),
    _Format("7z", re.compile(rb"7z\xbc\xaf")),
    _Format("RAR", re.compile(rb"Rar!\x1a")),
)
# These are zip files too. The text in them would be misread as a log.
_NOT_LOGS = {
    ".dist-info/WHEEL": "is a wheel, not a log; use `torchdoctor libs`",
    "/data.pkl": "is a checkpoint, not a log; pass the error that loading it gives",
    "[Content_Types].xml": "is an Office document; save it as text or CSV",
}


def files_in(file: IO[bytes], name: str, limit: int = MAX_BYTES) -> Iterator[Iterator[bytes]]:
    """Yield the chunks of each plain file, to be read before the next is asked for. A plain file holds only itself."""
    unpacker = _Unpacker(name, limit)
    unpacker.check_size(_known_size(file), depth=0)
    return unpacker.files(file, depth=0)


def _known_size(file: IO[bytes]) -> int:
    """Return the file's size, or 0 for a pipe or a stream in memory."""
    try:
        status = os.fstat(file.fileno())
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


class _Unpacker:
    """The limit holds for all the files at one depth together, so that no layer can hide a larger one."""

    def __init__(self, name: str, limit: int) -> None:
        self._name, self._limit = name, limit
        self._sizes: Counter[int] = Counter()  # by depth
        self._members = 0

    def check_size(self, size: int, depth: int) -> None:
        if size > self._limit:
            state = " when unpacked" if depth else ""
            raise self._refusal(f"is larger than {self._limit >> 20} MB{state}; pass only the part with the error")

    def files(self, file: IO[bytes], depth: int) -> Iterator[Iterator[bytes]]:
        chunks = self._chunks(file, depth)
        start = next(chunks, b"")
        chunks = itertools.chain([start], chunks)
        form = next((form for form in _FORMATS if form.mark.match(start)), None)
        if form is None:
            yield chunks
            return
        if depth == _MAX_DEPTH:
            raise self._refusal(f"is packed more than {_MAX_DEPTH} times over; unpack it first")
        module = self._module_for(form)
        with self._unpacking():
            if form.name == "zip":
                members = self._zip_members(file, chunks, depth)
            elif form.name == "tar":
                members = self._tar_members(_as_file(chunks))
            else:
                members = iter([module.open(_as_file(chunks))])
            for member in members:
                yield from self.files(member, depth + 1)

    def _module_for(self, form: _Format) -> Any:
        if form.module:
            with contextlib.suppress(ImportError):  # a Python can be built without bz2 or lzma
                return importlib.import_module(form.module)
        raise self._refusal(f"is packed with {form.name}, which torchdoctor cannot read here; unpack it first")

    def _chunks(self, file: IO[bytes], depth: int) -> Iterator[bytes]:
        with self._unpacking() if depth else contextlib.nullcontext():
            while chunk := file.read(_CHUNK_BYTES):
                self._sizes[depth] += len(chunk)
                self.check_size(self._sizes[depth], depth)
                yield chunk

    def _zip_members(self, file: IO[bytes], chunks: Iterator[bytes], depth: int) -> Iterator[IO[bytes]]:
        import tempfile
        import zipfile

        with contextlib.ExitStack() as stack:
            if depth or not file.seekable():  # the list of members is at the end
                file = stack.enter_context(tempfile.TemporaryFile())
                file.writelines(chunks)
            archive = stack.enter_context(zipfile.ZipFile(file))
            entries = archive.infolist()
            if complaint := _why_no_log(archive.namelist()):
                if depth:
                    return  # like any other binary file beside the logs
                raise self._refusal(complaint)
            self.check_size(sum(entry.file_size for entry in entries), depth + 1)
            for entry in entries:
                self._count_member()
                if entry.flag_bits & 1:
                    raise self._refusal("is a zip file with a password; unpack it first")
                # For the other methods, zipfile puts no bound on what one read unpacks.
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise self._refusal("is a zip file with another method than deflate; unpack it first")
                with archive.open(entry) as member:
                    yield member

    def _tar_members(self, file: IO[bytes]) -> Iterator[IO[bytes]]:
        import tarfile

        with tarfile.open(fileobj=file, mode="r|") as archive:
            for entry in archive:
                self._count_member()
                if entry.isfile() and (member := archive.extractfile(entry)):
                    yield member

    def _count_member(self) -> None:
        self._members += 1
        if self._members > _MAX_MEMBERS:
            raise self._refusal(f"holds more than {_MAX_MEMBERS:,} files; pass only the one with the error")

    @contextlib.contextmanager
    def _unpacking(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # each format's module has errors of its own, and lets others through
            raise self._refusal(f"cannot be unpacked; it may be damaged or cut short ({error})") from None

    def _refusal(self, complaint: str) -> InputError:
        return InputError(f"{self._name} {complaint}")


def _why_no_log(names: list[str]) -> str:
    for ending, complaint in _NOT_LOGS.items():
        if any(name.endswith(ending) for name in names):
            return complaint
    return ""


def _as_file(chunks: Iterator[bytes]) -> IO[bytes]:
    return io.BufferedReader(_ChunkReader(chunks))


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._current = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._current.readinto(buffer):
            return count
        self._current = io.BytesIO(next(self._chunks, b""))
        return self._current.readinto(buffer)
