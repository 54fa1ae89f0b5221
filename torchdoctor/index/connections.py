"""Open a connection to a host, through the user's proxy and with the user's certificates."""

from __future__ import annotations

import http.client
import ipaddress
import os
import ssl
from dataclasses import dataclass, field

from torchdoctor.index.settings import Settings
from torchdoctor.index.urls import basic_authorization, origin, split_login


@dataclass
class Connection:
    http: http.client.HTTPConnection
    wants_whole_url: bool = False  # it leads to a proxy that forwards plain HTTP
    headers: dict[str, str] = field(default_factory=dict, repr=False)  # to send with every request


class Connector:
    def __init__(self, settings: Settings, site: str, timeout: float) -> None:
        self._settings = settings
        self._site = site
        self._timeout = timeout
        self._contexts: dict[bool, ssl.SSLContext] = {}

    def connect(self, scheme: str, host: str, port: int) -> Connection:
        proxy = self._proxy_for(scheme, host, port)
        address, proxy_headers = _proxy_address(proxy) if proxy else ((host, port), {})
        if scheme == "http":
            return Connection(http.client.HTTPConnection(*address, timeout=self._timeout), bool(proxy), proxy_headers)
        is_trusted = not {host, f"{host}:{port}", "*"}.isdisjoint(self._settings.trusted_hosts)
        if is_trusted not in self._contexts:
            self._contexts[is_trusted] = self._context(is_trusted)
        secure = http.client.HTTPSConnection(*address, timeout=self._timeout, context=self._contexts[is_trusted])
        if proxy:
            secure.set_tunnel(host, port, proxy_headers)
        return Connection(secure)

    def _proxy_for(self, scheme: str, host: str, port: int) -> str:
        proxies = self._settings.proxies
        if any(_covers(pattern, host, port) for pattern in proxies.get("no", "").replace(",", " ").split()):
            return ""
        return proxies.get(scheme) or proxies.get("all", "")

    def _context(self, is_trusted: bool) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        certificates = self._settings.certificates
        if is_trusted:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif not certificates:
            context.load_default_certs()
            # Some builds of Python know no authorities, and their pip works by its own bundle.
            bundle = os.path.join(self._site, "pip", "_vendor", "certifi", "cacert.pem")
            if self._site and os.path.isfile(bundle):
                certificates = (bundle,)
        try:
            for path in certificates:
                if os.path.isdir(path):
                    context.load_verify_locations(capath=path)
                else:
                    context.load_verify_locations(cafile=path)
            if path := self._settings.client_certificate:
                context.load_cert_chain(path, password="")  # without a password, OpenSSL would prompt for one
        except OSError:
            raise OSError(0, f"the certificate {path} cannot be loaded") from None
        return context


def _proxy_address(proxy: str) -> tuple[tuple[str, int], dict[str, str]]:
    url, login = split_login(proxy if "://" in proxy else f"http://{proxy}")
    if not url.startswith("http://"):
        raise OSError(0, "only an http:// proxy can be used")
    _, host, port = origin(url)
    if login:
        return (host, port), {"Proxy-Authorization": basic_authorization(login)}
    return (host, port), {}


def _covers(pattern: str, host: str, port: int) -> bool:
    """Whether one entry of no_proxy, which is a domain or a network, takes in a host."""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(pattern, strict=False)
    except ValueError:
        domain = pattern.lower().lstrip("*.")
        return pattern == "*" or any(f".{name}".endswith(f".{domain}") for name in (host, f"{host}:{port}"))
