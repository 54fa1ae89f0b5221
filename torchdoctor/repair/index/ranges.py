"""A wheel on a server or on disk as a seekable file, of which only the parts that are read get fetched."""

from __future__ import annotations

import io
import os
import re
from dataclasses import dataclass

from torchdoctor.repair.index.errors import IndexUnreadable
from torchdoctor.repair.index.pages import Link
from torchdoctor.repair.index.session import Session
from torchdoctor.repair.index.urls import is_local, local_path, shown

# A round trip costs more than these bytes do. The tail holds the whole directory of all but the largest wheels.
_TAIL = 384 << 10
_SMALL_FILE = 768 << 10
_READ_AHEAD = 96 << 10
_LARGEST_PART = 32 << 20
_LARGEST_WHOLE = 24 << 20
_LARGEST_METADATA = 4 << 20
_CONTENT_RANGE = re.compile(r"bytes (\d{1,15})-\d+/(\d{1,15})")


@dataclass(frozen=True)
class Part:
    start: int
    data: bytes
    file_size: int

    @property
    def end(self) -> int:
        return self.start + len(self.data)


class Downloader:
    """Fetches parts of files. From a server with no ranges it takes small files whole, until its budget is spent."""

    def __init__(self, session: Session, budget: int) -> None:
        self.remarks: list[str] = []
        self._session = session
        self._budget = budget
        self._without_ranges: set[str] = set()

    def tail(self, link: Link) -> Part:
        if is_local(link.url):
            size = os.path.getsize(local_path(link.url))
            return self.part(link, size, size)
        if link.size:
            return self.part(link, 0 if link.size <= _SMALL_FILE else link.size - _TAIL, link.size)
        try:
            return self._request(link, f"-{_TAIL}")
        except _RangeRefused:  # some servers take only ranges that are counted from the start
            size = self._request(link, "0-0").file_size
            return self.part(link, max(size - _TAIL, 0), size)

    def part(self, link: Link, start: int, end: int) -> Part:
        if end - start > _LARGEST_PART:
            raise IndexUnreadable(f"{link.filename} has a part that is too large to read")
        if not is_local(link.url):
            return self._request(link, f"{start}-{end - 1}")
        with open(local_path(link.url), "rb") as file:
            file.seek(start)
            return Part(start, file.read(end - start), os.fstat(file.fileno()).st_size)

    def metadata(self, link: Link) -> bytes | None:
        """The wheel's METADATA, where the index serves it separately."""
        if not link.has_metadata or is_local(link.url):
            return None
        path, mark, query = link.url.partition("?")
        response = self._session.get(f"{path}.metadata{mark}{query}", {}, {200: _LARGEST_METADATA})
        return response.body if response.status == 200 else None

    def _request(self, link: Link, span: str) -> Part:
        host = shown(link.url)
        allowance = min(self._budget, _LARGEST_WHOLE)
        no_ranges = f"{host} serves no range requests, so only small wheels can be read"
        if host in self._without_ranges and (link.size or 0) > allowance:
            raise IndexUnreadable(no_ranges)
        response = self._session.get(link.url, {"Range": f"bytes={span}"}, {200: allowance, 206: _LARGEST_PART})
        if response.status == 200:
            if response.body is not None:
                self._budget -= len(response.body)
            elif "Content-Length" not in response.headers:  # it was read as far as allowed
                self._budget -= allowance
            # A server with ranges may also answer so, when the range takes in the whole file.
            if response.headers.get("Accept-Ranges") != "bytes" or response.body is None:
                self._without_ranges.add(host)
                self.remarks.append(no_ranges)
            if response.body is None:
                raise IndexUnreadable(no_ranges)
            return Part(0, response.body, len(response.body))
        match = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if response.status == 206 and match and response.body:
            return Part(int(match[1]), response.body, int(match[2]))
        if response.status in (401, 403):
            raise response.refusal()
        error = _RangeRefused if response.status in (400, 405, 416, 501) else IndexUnreadable
        raise error(f"{host} answered a request for part of a wheel with HTTP status {response.status}")


class _RangeRefused(IndexUnreadable):
    pass


class RangedFile(io.RawIOBase):
    def __init__(self, link: Link, downloader: Downloader) -> None:
        self._link = link
        self._downloader = downloader
        self._parts = [downloader.tail(link)]
        self._size = self._parts[0].file_size
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        data = self.fetch(self._position, self._size if size < 0 else self._position + size)
        self._position += len(data)
        return data

    def fetch(self, start: int, end: int) -> bytes:
        """The bytes from start to end, in one request at most. They are kept for later reads."""
        end = min(end, self._size)
        if start >= end:
            return b""
        part = next((part for part in self._parts if part.start <= start and end <= part.end), None)
        if part is None:
            part = self._downloader.part(self._link, start, min(max(end, start + _READ_AHEAD), self._size))
            if part.file_size != self._size or part.start > start or part.end < end:
                raise IndexUnreadable(f"{shown(self._link.url)} sent another part of a wheel than was asked for")
            self._parts.append(part)
        return part.data[start - part.start : end - part.start]
