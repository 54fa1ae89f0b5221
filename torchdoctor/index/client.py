"""GET requests to the hosts that the user's settings lead to, and to no others."""

from __future__ import annotations

import http.client
import socket
import ssl
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote, urljoin, urlsplit

from torchdoctor.index.connections import Connection, Connector
from torchdoctor.index.errors import IndexUnreachable, Unreadable
from torchdoctor.index.settings import Settings
from torchdoctor.index.urls import basic_authorization, is_local, origin, shown, split_login

_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 5
_BUSY = (429, 500, 502, 503, 504)
_PATIENCE = 4  # a whole answer may take this many times as long as one silence
_ERROR_PAGE_SIZE = 1 << 16

_Origin = tuple[str, str, int]


@dataclass(frozen=True)
class Response:
    url: str  # after redirects
    status: int
    headers: http.client.HTTPMessage
    body: bytes | None  # None where it is larger than allowed


class Client:
    """Keeps connections open, and remembers the hosts that did not answer."""

    def __init__(self, settings: Settings, site: str, timeout: float) -> None:
        self.received = 0  # bytes
        self._settings = settings
        self._timeout = timeout
        self._connector = Connector(settings, site, timeout)
        self._hosts: set[str] = set()
        self._logins: dict[_Origin, dict[str, tuple[str, str]]] = defaultdict(dict)  # by origin, then by URL
        self._idle: dict[_Origin, Connection] = {}
        self._unreachable: dict[_Origin, str] = {}

    def admit(self, url: str) -> str:
        """Allow requests to a URL's host, keep its credentials for that host, and return it without them."""
        url, login = split_login(url)
        if not is_local(url):
            place = origin(url)
            self._hosts.add(place[1])
            if login:
                self._logins[place][url] = login
        return url

    def get(self, url: str, headers: Mapping[str, str], limits: Mapping[int, int]) -> Response:
        """`limits` has the largest body to read, for each status that is wanted."""
        for _ in range(_MOST_REDIRECTS):
            response = self._get_with_retry(url, headers, limits)
            if response.status not in _REDIRECTS:
                return response
            try:
                target, _login = split_login(urljoin(url, response.headers.get("Location", "")))
                host = origin(target)[1]
            except ValueError:
                raise Unreadable(f"{shown(url)} redirects to an invalid address") from None
            if host not in self._hosts:
                raise Unreadable(f"{shown(url)} redirects to {host}, which is not a configured host")
            url = target
        raise Unreadable(f"{shown(url)} redirects too many times")

    def close(self) -> None:
        while self._idle:
            self._idle.popitem()[1].http.close()

    def _get_with_retry(self, url: str, headers: Mapping[str, str], limits: Mapping[int, int]) -> Response:
        place = origin(url)
        if self._settings.offline:
            raise IndexUnreachable(f"cannot reach {shown(url)}: the installer is set to work offline")
        if place not in self._unreachable:
            try:
                try:
                    response = self._exchange(url, headers, limits)
                    if response.status not in _BUSY:
                        return response
                except (ConnectionError, ssl.SSLEOFError, http.client.HTTPException):
                    pass  # a server may drop a connection that was kept open
                return self._exchange(url, headers, limits)
            except (OSError, ValueError, http.client.HTTPException) as error:
                self._unreachable[place] = f"cannot reach {shown(url)}: {_reason(error)}"
        raise IndexUnreachable(self._unreachable[place])

    def _exchange(self, url: str, headers: Mapping[str, str], limits: Mapping[int, int]) -> Response:
        place = origin(url)
        deadline = time.monotonic() + _PATIENCE * self._timeout
        connection = self._idle.pop(place, None) or self._connector.connect(*place)
        headers = {"User-Agent": "torchdoctor", **headers, **connection.headers}
        if login := self._login_for(url):
            headers["Authorization"] = basic_authorization(login)
        body = None
        try:
            connection.http.request("GET", _request_target(url, connection.wants_whole_url), headers=headers)
            with connection.http.getresponse() as answer:
                body = self._read(answer, limits.get(answer.status, _ERROR_PAGE_SIZE), deadline)
        finally:
            if body is None or self._idle.setdefault(place, connection) is not connection:
                connection.http.close()
        return Response(url, answer.status, answer.headers, body)

    def _read(self, answer: http.client.HTTPResponse, limit: int, deadline: float) -> bytes | None:
        if answer.length is not None and answer.length > limit:
            return None
        body = bytearray()
        while chunk := answer.read1(1 << 16):
            body += chunk
            self.received += len(chunk)
            if len(body) > limit:
                return None
            if time.monotonic() > deadline:
                raise socket.timeout
        if answer.length:
            raise http.client.IncompleteRead(b"")
        return bytes(body)

    def _login_for(self, url: str) -> tuple[str, str] | None:
        """One host can serve several indexes, each with its own login."""
        scheme, host, port = origin(url)
        logins = self._logins[scheme, host, port]
        if not logins and (scheme, port) == ("https", 443):
            logins = self._logins["http", host, 80]
        if not logins:
            return self._settings.logins.get(host)
        return logins[max(logins, key=lambda index: (url.startswith(index), len(index)))]


def _request_target(url: str, whole: bool) -> str:
    parts = urlsplit(url)._replace(fragment="")
    if not whole:
        parts = parts._replace(scheme="", netloc="", path=parts.path or "/")
    return quote(parts.geturl(), safe="%/:=&?~+!$,;'@()*[]")


def _reason(error: Exception) -> str:
    """Never the whole text of an error, which can quote a URL."""
    if isinstance(error, (socket.timeout, TimeoutError)):
        return "it did not answer in time"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if str(error).startswith("Tunnel connection failed"):
        return "the proxy refused the connection"
    if isinstance(error, ValueError):
        return "its address or its proxy's is not valid"
    return "it gave no valid answer"
