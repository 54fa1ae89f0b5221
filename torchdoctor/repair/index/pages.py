"""The files that a page or a folder lists: the simple API in JSON and HTML, and find-links."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

_TIME = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d):(\d\d)[.\d]*(?:([+-]\d\d):?(\d\d))?)?")


class Link(NamedTuple):
    """One file on a page. A page can list tens of thousands, so making one does as little as possible."""

    filename: str
    url: str
    size: int | None = None
    upload_time: str = ""
    requires_python: str = ""
    yanked: bool = False
    has_metadata: bool = False  # at the same URL with .metadata added (PEP 658)
    sha256: str = ""

    @property
    def date(self) -> datetime | None:
        return _parse_time(self.upload_time)


def json_links(text: str, url: str) -> list[Link]:
    """Raises ValueError for a page of another form."""
    try:
        return [_json_link(file, url) for file in json.loads(text)["files"]]
    except (AttributeError, KeyError, RecursionError, TypeError):
        raise ValueError("not a project page") from None


def html_links(text: str, url: str) -> list[Link]:
    page = _Anchors()
    try:
        page.feed(text)
    except AssertionError:  # how the parser refuses a malformed declaration
        raise ValueError("not HTML") from None
    base = urljoin(url, page.base)
    return [_html_link(anchor, base) for anchor in page.anchors]


def file_link(path: str) -> Link:
    return Link(os.path.basename(path), Path(path).as_uri(), size=os.path.getsize(path))


def web_link(url: str) -> Link:
    return _html_link({"href": url}, url)


def _json_link(file: Mapping[str, Any], base: str) -> Link:
    size = file.get("size")
    return Link(
        filename=str(file["filename"]),
        url=_absolute(base, file["url"]),
        size=size if isinstance(size, int) and size > 0 else None,
        upload_time=str(file.get("upload-time") or ""),
        requires_python=str(file.get("requires-python") or ""),
        yanked=bool(file.get("yanked")),
        has_metadata=file.get("core-metadata", file.get("dist-info-metadata")) not in (None, False),
        sha256=str((file.get("hashes") or {}).get("sha256", "")).lower(),
    )


def _html_link(anchor: Mapping[str, str], base: str) -> Link:
    url = _absolute(base, anchor["href"])
    return Link(
        filename=unquote(url.partition("?")[0].rpartition("/")[2]),
        url=url,
        upload_time=anchor.get("data-upload-time", ""),
        requires_python=anchor.get("data-requires-python", ""),
        yanked="data-yanked" in anchor,
        has_metadata=anchor.get("data-core-metadata", anchor.get("data-dist-info-metadata", "false")) != "false",
        sha256=anchor["href"].partition("#sha256=")[2][:64].lower(),
    )


def _absolute(base: str, href: str) -> str:
    """`urljoin` without the fragment. The usual forms of link take a shorter way."""
    href = href.partition("#")[0]
    if href.startswith(("https://", "http://")):
        return href
    path = href.lstrip("./")
    start = href[: len(href) - len(path)]
    if start.endswith("/") and "//" not in start and "/." not in path:
        return _joined(base, start) + path
    return urljoin(base, href)


@lru_cache(maxsize=64)
def _joined(base: str, start: str) -> str:
    return urljoin(base, start)


def _parse_time(text: str) -> datetime | None:
    match = _TIME.match(text)
    if not match:
        return None
    year, month, day, hour, minute, second, zone_hours, zone_minutes = map(int, match.groups("0"))
    offset = timedelta(hours=zone_hours, minutes=-zone_minutes if zone_hours < 0 else zone_minutes)
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc) - offset
    except (OverflowError, ValueError):
        return None


class _Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.base = ""
        self.anchors: list[dict[str, str]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        if tag == "base" and not self.base:
            self.base = attributes.get("href", "")
        elif tag == "a" and attributes.get("href"):
            self.anchors.append(attributes)
