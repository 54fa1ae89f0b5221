"""GET requests, each with the login of its own host and a limit on the size of the answer."""

from __future__ import annotations

import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urljoin

from torchdoctor.collect.index_settings import Settings
from torchdoctor.repair.index.errors import IndexUnreachable, IndexUnreadable
from torchdoctor.repair.index.keyring import login_from_keyring
from torchdoctor.repair.index.memo import Memo
from torchdoctor.repair.index.urls import basic_authorization, is_local, origin, shown, split_login

_MOST_REDIRECTS = 10
_TIMEOUTS_PER_ANSWER = 4  # a whole answer may take this many times the timeout
_ERROR_PAGE_SIZE = 1 << 16


@dataclass(frozen=True)
class Response:
    url: str  # after redirects
    status: int
    headers: Mapping[str, str]
    body: bytes | None  # None where it is larger than allowed

    def refusal(self) -> IndexUnreadable:
        """The error for a status that was not wanted."""
        host = shown(self.url)
        if self.status == 401:
            return IndexUnreadable(f"{host} wants a login (HTTP status 401), and accepts none that was found")
        if self.status == 403:
            return IndexUnreadable(f"{host} refused access (HTTP status 403)")
        return IndexUnreadable(f"{host} answered with HTTP status {self.status}")


class Session:
    """Safe to use from several threads. A host that did not answer is not asked again."""

    def __init__(self, settings: Settings, site: str = "", python: str = "") -> None:
        self.received = 0  # bytes
        self._settings, self._python = settings, python
        self._has_keyring_login = Memo(self._ask_keyring)
        self._logins: dict[tuple[str, str, int], dict[str, tuple[str, str]]] = {}  # by origin, then by URL
        self._unreachable: dict[tuple[str, str, int], str] = {}
        self._transport = None
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # urllib3 warns of the LibreSSL in Apple's Python
                from torchdoctor.repair.index.transport import Transport
            self._transport = Transport(settings, site)
        except ImportError:  # we may be installed in the broken environment, where urllib3 can be the fault
            pass

    def without_login(self, url: str) -> str:
        """Return a URL without its credentials, which are kept for its host. Raises ValueError if it is invalid."""
        url, login = split_login(url)
        if not is_local(url):
            self._keep_login(url, login)
        return url

    def log_in(self, index: str) -> bool:
        """Use the keyring's login for an index from now on. Returns whether it has one."""
        return self._has_keyring_login[index]

    def get(self, url: str, headers: Mapping[str, str], limits: Mapping[int, int]) -> Response:
        """Fetch a URL. `limits` has the largest body to read, for each status that is wanted."""
        # urllib3 could follow redirects, but with the first host's proxy and its exemption from certificate checks.
        for _ in range(_MOST_REDIRECTS):
            response, location = self._request(url, headers, limits)
            if not location:
                return response
            try:
                target = self.without_login(urljoin(url, location))
                origin(target)
            except ValueError:
                raise IndexUnreadable(f"{shown(url)} redirects to an invalid address") from None
            url = target
        raise IndexUnreadable(f"{shown(url)} redirects too many times")

    def close(self) -> None:
        if self._transport:
            self._transport.close()

    def _keep_login(self, url: str, login: tuple[str, str] | None) -> None:
        place = origin(url)
        if login:
            self._logins[place] = {**self._logins.get(place, {}), url: login}

    def _ask_keyring(self, index: str) -> bool:
        user, _ = self._login_for(index) or ("", "")
        login = login_from_keyring(self._settings.keyring_provider, self._python, index, user)
        self._keep_login(index, login)
        return login is not None

    def _request(self, url: str, headers: Mapping[str, str], limits: Mapping[int, int]) -> tuple[Response, str]:
        if self._settings.offline:
            raise IndexUnreachable(f"cannot reach {shown(url)}: the installer is set to work offline")
        if self._transport is None:
            raise IndexUnreachable(f"cannot reach {shown(url)}: urllib3 fails to import")
        from torchdoctor.repair.index.transport import ERRORS, unreachable

        if failure := self._unreachable.get(origin(url)):
            raise IndexUnreachable(failure)
        headers = {"User-Agent": "torchdoctor", **headers}
        if login := self._login_for(url):
            headers["Authorization"] = basic_authorization(login)
        try:
            answer = self._transport.open(quote(url, safe="%/:=&?~+!$,;'@()*[]#"), headers)
            body = self._read(answer, limits.get(answer.status, _ERROR_PAGE_SIZE))
        except ERRORS as error:
            described = unreachable(url, error)
            self._unreachable[origin(url)] = str(described)
            raise described from None
        return Response(url, answer.status, answer.headers, body), answer.get_redirect_location()

    def _read(self, answer: Any, limit: int) -> bytes | None:
        deadline = time.monotonic() + _TIMEOUTS_PER_ANSWER * self._settings.timeout
        body = bytearray()
        try:
            if (answer.length_remaining or 0) > limit:
                return None
            for chunk in answer.stream(1 << 15, decode_content=True):
                body += chunk
                self.received += len(chunk)
                if len(body) > limit:
                    return None
                if time.monotonic() > deadline:
                    raise TimeoutError(0, "it answers too slowly")
            return bytes(body)
        finally:
            answer.close()  # a connection whose answer was read to the end is already back in its pool

    def _login_for(self, url: str) -> tuple[str, str] | None:
        """The login of the closest index on the URL's host, since one host can serve several; or else netrc's."""
        scheme, host, port = origin(url)
        logins = self._logins.get((scheme, host, port))
        if not logins and (scheme, port) == ("https", 443):
            logins = self._logins.get(("http", host, 80))
        if not logins:
            return self._settings.logins.get(host)
        user, password = logins[max(logins, key=lambda index: (url.startswith(index), len(index)))]
        return (user, password) if password else self._settings.logins.get(host, (user, password))
