"""One place that lists files: an index or a find-links entry, on the web or on disk."""

from __future__ import annotations

import os
from pathlib import Path

from torchdoctor.repair.index.errors import IndexUnreadable
from torchdoctor.repair.index.memo import Memo
from torchdoctor.repair.index.pages import Link, file_link, html_links, json_links, web_link
from torchdoctor.repair.index.releases import ARCHIVE_SUFFIXES
from torchdoctor.repair.index.session import Session
from torchdoctor.repair.index.urls import is_local, local_path, shown

_LARGEST_PAGE = 64 << 20
_HEADERS = {
    "Accept": "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1",
    "Accept-Encoding": "gzip",
}
_S3_HOSTS = ("download.pytorch.org", "data.pyg.org")  # which answer 403 for a name that they lack


class Source:
    def __init__(self, url: str, session: Session, is_flat: bool) -> None:
        self.is_flat = is_flat  # one page lists the files of every project
        self.has_public_builds = shown(url) in (*_S3_HOSTS, "www.piwheels.org")  # of PyPI's packages, and no others
        self.is_public = self.has_public_builds or shown(url) == "pypi.org"
        self._session = session
        self._pages = Memo(self._read)
        self.place = shown(url)
        try:
            self._url = session.without_login(url)
        except ValueError:
            self._url = ""

    def is_at(self, place: str) -> bool:
        """Whether it is this URL, which has no login or final slash, or this real path."""
        return place == (os.path.realpath(local_path(self._url)) if is_local(self._url) else self._url.rstrip("/"))

    def links(self, name: str) -> list[Link]:
        """The files on the page for a canonical name. Raises IndexUnreadable. No page is fetched twice."""
        if not self._url:
            raise IndexUnreadable(f"the configured address of {self.place or 'an index'} is not valid")
        page = self._pages[self._url if self.is_flat else f"{self._url.rstrip('/')}/{name}/"]
        if isinstance(page, IndexUnreadable):
            raise page
        return page

    def _read(self, url: str) -> list[Link] | IndexUnreadable:
        try:
            return self._usable(self._from_disk(url) if is_local(url) else self._from_web(url))
        except IndexUnreadable as error:
            return error
        except ValueError:
            return IndexUnreadable(f"{self.place} sent a page that is not a list of packages")
        except OSError as error:
            return IndexUnreadable(f"cannot read {self.place}: {error.strerror}")

    def _usable(self, links: list[Link]) -> list[Link]:
        usable = []
        for link in links:
            if link.url.startswith(("http://", "https://")) and "@" not in link.url:  # nearly every link
                usable.append(link)
            elif is_local(self._url) or not is_local(link.url):  # a web page may not point into this machine
                try:
                    usable.append(link._replace(url=self._session.without_login(link.url)))
                except ValueError:  # such as a mailto: link
                    continue
        return usable

    def _from_web(self, url: str) -> list[Link]:
        if url.endswith(".whl"):
            return [web_link(url)]
        response = self._session.get(url, _HEADERS, {200: _LARGEST_PAGE})
        if response.status == 401 and self._session.log_in(self._url):
            response = self._session.get(url, _HEADERS, {200: _LARGEST_PAGE})
        host = shown(response.url)
        if response.status in (404, 410) or (response.status == 403 and host in _S3_HOSTS):
            return []
        if response.status != 200:
            raise response.refusal()
        if response.body is None:
            raise IndexUnreadable(f"{host} sent a page of more than {_LARGEST_PAGE >> 20} MB")
        text = response.body.decode("utf-8-sig", errors="replace")
        if "json" in response.headers.get("Content-Type", ""):
            return json_links(text, response.url)
        links = html_links(text, response.url)
        has_packages = any(link.filename.endswith(ARCHIVE_SUFFIXES) for link in links)
        if not has_packages and "pypi:repository-version" not in text and "Links for " not in text:
            raise IndexUnreadable(f"{self.place} sent a web page that lists no packages, which may be a sign-in page")
        return links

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
