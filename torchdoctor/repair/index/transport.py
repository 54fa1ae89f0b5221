"""urllib3, set up with the installer's proxies, certificates and timeout."""

from __future__ import annotations

import ipaddress
import os
import ssl
import threading
from typing import Any

import urllib3
from urllib3 import exceptions

from torchdoctor.collect.index_settings import Settings
from torchdoctor.repair.index.errors import IndexUnreachable, IndexUnreadable
from torchdoctor.repair.index.urls import basic_authorization, origin, shown, split_login

ERRORS = (exceptions.HTTPError, OSError, ValueError)
_CONNECTIONS_PER_HOST = 32
_LONGEST_WAIT = 30  # seconds, where a server sends Retry-After


class _Retry(urllib3.Retry):
    def get_retry_after(self, response: Any) -> float | None:
        seconds = super().get_retry_after(response)
        if seconds and seconds > _LONGEST_WAIT:
            raise _LongWait(f"it answered with HTTP status {response.status}, and asks to wait {seconds:.0f} seconds")
        return seconds


class _LongWait(exceptions.HTTPError):
    pass


_RETRIES = _Retry(
    total=3, connect=0, read=1, status_forcelist=(429, 500, 502, 503, 504), backoff_factor=0.1, raise_on_status=False
)


class Transport:
    def __init__(self, settings: Settings, site: str) -> None:
        self._settings = settings
        self._site = site
        self._managers: dict[tuple[str, bool], urllib3.PoolManager] = {}
        self._lock = threading.Lock()
        if settings.trusted_hosts:
            urllib3.disable_warnings(exceptions.InsecureRequestWarning)

    def open(self, url: str, headers: dict[str, str]) -> Any:
        """Send one request, and return urllib3's response with its body unread."""
        options: dict[str, Any] = {"redirect": False, "preload_content": False, "enforce_content_length": True}
        manager = self._manager_for(*origin(url))
        return manager.urlopen("GET", url, headers=headers, retries=_RETRIES, timeout=self._settings.timeout, **options)

    def close(self) -> None:
        with self._lock:
            for manager in self._managers.values():
                for key in manager.pools.keys():  # noqa: SIM118 - the container refuses iteration
                    manager.pools[key].close()
            self._managers.clear()

    def _manager_for(self, scheme: str, host: str, port: int) -> urllib3.PoolManager:
        proxies = self._settings.proxies
        is_exempt = any(_covers(entry, host, port) for entry in proxies.get("no", "").replace(",", " ").split())
        proxy = "" if is_exempt else proxies.get(scheme) or proxies.get("all", "")
        is_checked = {host, f"{host}:{port}", "*"}.isdisjoint(self._settings.trusted_hosts)
        with self._lock:
            if (proxy, is_checked) not in self._managers:
                self._managers[proxy, is_checked] = self._new_manager(proxy, is_checked)
            return self._managers[proxy, is_checked]

    def _new_manager(self, proxy: str, is_checked: bool) -> urllib3.PoolManager:
        options: dict[str, Any] = {
            "maxsize": _CONNECTIONS_PER_HOST,
            "cert_reqs": "CERT_REQUIRED" if is_checked else "CERT_NONE",
            "ssl_context": self._certificates(),
        }
        if not proxy:
            return urllib3.PoolManager(**options)
        url, login = split_login(proxy if "://" in proxy else f"http://{proxy}")
        if not url.startswith(("http://", "https://")):
            raise IndexUnreadable("only an HTTP proxy can be used to read the index")
        headers = {"Proxy-Authorization": basic_authorization(login)} if login else {}
        return urllib3.ProxyManager(url, proxy_headers=headers, **options)

    def _certificates(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False  # urllib3 then checks it, unless the host is trusted
        paths = self._settings.certificates
        if not paths:
            context.load_default_certs()
            # Some builds of Python know no authorities, and their pip works by its own bundle.
            bundle = os.path.join(self._site, "pip", "_vendor", "certifi", "cacert.pem")
            paths = (bundle,) if self._site and os.path.isfile(bundle) else ()
        try:
            for path in paths:
                context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
            if path := self._settings.client_certificate:
                context.load_cert_chain(path, password="")  # without a password, OpenSSL would prompt for one
        except OSError:
            raise IndexUnreadable(f"the certificate {path} cannot be loaded") from None
        return context


def unreachable(url: str, error: BaseException) -> IndexUnreachable:
    """Describe one of ERRORS. Its own text is not used, since that can quote a URL with a token."""
    reason = "it gave no valid answer"
    cause: BaseException | None = error
    while cause:  # the innermost cause says most
        if isinstance(cause, _LongWait):
            reason = str(cause)
        elif isinstance(cause, ssl.CertificateError) or type(cause).__name__ == "CertificateError":
            reason = f"its certificate is not trusted ({getattr(cause, 'verify_message', 'it is for another host')})"
        elif isinstance(cause, OSError) and cause.strerror:
            reason = cause.strerror
        elif str(cause).startswith("Tunnel connection failed"):
            reason = "the proxy refused the connection"
        elif isinstance(cause, exceptions.TimeoutError):
            reason = "it did not answer in time"
        elif isinstance(cause, exceptions.LocationValueError):
            reason = "its address or its proxy's is not valid"
        cause = cause.__cause__ or cause.__context__
    return IndexUnreachable(f"cannot reach {shown(url)}: {reason}")


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether one entry of no_proxy, which is a domain or a network, includes a host."""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        domain = entry.lower().lstrip("*.")
        return entry == "*" or any(f".{name}".endswith(f".{domain}") for name in (host, f"{host}:{port}"))
