"""One place that lists files: an index or a find-links entry, on the web or on disk."""

from __future__ import annotations

import os
import zlib
from dataclasses import replace
from pathlib import Path

from torchdoctor.index.client import Client, Response
from torchdoctor.index.errors import IndexUnreachable, Unreadable
from torchdoctor.index.pages import Link, file_link, html_links, json_links, web_link
from torchdoctor.index.urls import is_local, local_path, shown

_LARGEST_PAGE = 64 << 20
_HEADERS = {
    "Accept": "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1",
    "Accept-Encoding": "gzip",
}
_ABSENT = (403, 404, 410)  # an index kept in S3, such as PyTorch's, answers 403 for a name that it lacks


class Source:
    def __init__(self, url: str, client: Client, is_flat: bool) -> None:
        self.is_flat = is_flat  # one page lists the files of every project
        self.is_local = is_local(url)
        self.failure = ""
        self._client = client
        self._pages: dict[str, list[Link]] = {}
        try:
            self._url = client.admit(url)
        except ValueError:
            self.failure = f"the configured address of {shown(url) or 'an index'} is not valid"

    def links(self, name: str) -> list[Link]:
        """The files on the page for a canonical name. Once this has raised IndexUnreachable, it always does."""
        if not self.failure:
            url = self._url if self.is_flat else f"{self._url.rstrip('/')}/{name}/"
            try:
                if url not in self._pages:
                    self._pages[url] = self._admitted(self._from_disk(url) if self.is_local else self._from_web(url))
                return self._pages[url]
            except (IndexUnreachable, Unreadable) as error:
                self.failure = str(error)
            except (ValueError, zlib.error):
                self.failure = f"{shown(self._url)} sent a page that is not a list of packages"
            except OSError as error:
                self.failure = f"cannot read {shown(self._url)}: {error.strerror}"
        raise IndexUnreachable(self.failure)

    def _admitted(self, links: list[Link]) -> list[Link]:
        admitted = []
        for link in links:
            if is_local(link.url) and not self.is_local:  # a web page may not point into this machine
                continue
            try:
                admitted.append(replace(link, url=self._client.admit(link.url)))
            except ValueError:  # such as a mailto: link
                continue
        return admitted

    def _from_web(self, url: str) -> list[Link]:
        if url.endswith(".whl"):
            return [web_link(url)]
        response = self._client.get(url, _HEADERS, {200: _LARGEST_PAGE})
        if response.status in _ABSENT:
            return []
        if response.status == 401:
            raise Unreadable(f"{shown(url)} wants a login, and accepts none from the index's URL or netrc")
        if response.status != 200:
            raise Unreadable(f"{shown(url)} answered with HTTP status {response.status}")
        parse = json_links if "json" in response.headers.get_content_type() else html_links
        return parse(_text(response), response.url)

    def _from_disk(self, url: str) -> list[Link]:
        path = os.path.abspath(local_path(url))
        if not os.path.isdir(path):
            return _local_links(path)
        if not self.is_flat:
            return _local_links(os.path.join(path, "index.html"))
        return [link for name in sorted(os.listdir(path)) for link in _local_links(os.path.join(path, name))]


def _local_links(path: str) -> list[Link]:
    """The links of a page, or else the file itself."""
    if not os.path.isfile(path):
        return []
    if not path.endswith((".html", ".htm")):
        return [file_link(path)]
    with open(path, encoding="utf-8", errors="replace") as file:
        return html_links(file.read(_LARGEST_PAGE), Path(path).as_uri())


def _text(response: Response) -> str:
    body = response.body
    if body is not None and response.headers.get("Content-Encoding") == "gzip":
        body = zlib.decompressobj(wbits=31).decompress(body, _LARGEST_PAGE + 1)
    if body is None or len(body) > _LARGEST_PAGE:
        raise Unreadable(f"{shown(response.url)} sent a page of more than {_LARGEST_PAGE >> 20} MB")
    return body.decode("utf-8-sig", errors="replace")
