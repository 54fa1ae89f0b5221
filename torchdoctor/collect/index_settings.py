"""Where an installer looks for packages and how it connects, and the parts of that which pip and uv share."""

from __future__ import annotations

import netrc
import os
import sys
import urllib.request
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from torchdoctor.project.sources import bare_url, options_in


class NamedIndex(NamedTuple):
    url: str
    is_flat: bool


@dataclass(frozen=True, repr=False)  # no repr, since most fields can hold a password
class Settings:
    indexes: tuple[str, ...] = ()  # in order of priority, with the default one last
    find_links: tuple[str, ...] = ()
    named: Mapping[str, NamedIndex] = field(default_factory=dict, compare=False)  # uv's, even the explicit ones
    first_index_only: bool = False  # a name is taken from the first index that has it
    offline: bool = False
    timeout: float = field(default=15, compare=False)  # the longest silence to wait through, in seconds
    certificates: tuple[str, ...] = ()  # files or folders to trust in place of the system's
    client_certificate: str = ""
    trusted_hosts: tuple[str, ...] = ()  # host or host:port, whose certificate is not checked
    proxies: Mapping[str, str] = field(default_factory=dict)  # by scheme, with "all" and "no"
    logins: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # from netrc, by host
    keyring_provider: str = field(default="disabled", compare=False)
    install_folder: str = ""  # where it is told to install, in place of the environment
    constraint_files: tuple[str, ...] = ()  # which bind each of its installs

    def has_source(self, url: str) -> bool:
        """Return whether it is one of the indexes or pages, whatever its login."""
        return bare_url(url) in map(bare_url, (*self.indexes, *self.find_links))

    def with_options(self, words: Sequence[str], cwd: str) -> Settings:
        """Return the settings as index options on the command line change them. --index-url leaves the extra ones."""
        settings, extra = self, []
        for name, value in options_in(words):
            url = as_url(value, cwd, os.path.expanduser("~"))
            if name == "--index-url":
                settings = replace(settings, indexes=(*settings.indexes[:-1], url))
            elif name == "--extra-index-url":
                extra.append(url)
            elif name == "--find-links":
                settings = replace(settings, find_links=(*settings.find_links, url))
            elif name == "--trusted-host":
                settings = replace(settings, trusted_hosts=(*settings.trusted_hosts, value))
        return replace(settings, indexes=() if "--no-index" in words else _each_once([*extra, *settings.indexes]))


def _each_once(urls: Sequence[str]) -> tuple[str, ...]:
    """Keep each index in its first place, and with a login if it has one anywhere."""
    bare = list(map(bare_url, urls))
    longest = dict(sorted(zip(bare, urls), key=lambda pair: len(pair[1])))
    return tuple(longest[url] for url in dict.fromkeys(bare))


def is_true(text: str) -> bool:
    return text.strip().lower() in ("1", "true", "yes", "on", "y", "t")


def seconds(text: str, default: float) -> float:
    """A timeout, or the default where the text is no positive number."""
    try:
        return float(text) if 0 < float(text) < 1e6 else default
    except ValueError:
        return default


def home_folder(environ: Mapping[str, str], system: str) -> str:
    return environ.get("USERPROFILE" if system == "windows" else "HOME") or os.path.expanduser("~")


def as_path(path: str, base: str, home: str) -> str:
    if path == "~" or path.startswith(("~/", "~\\")):
        path = home + path[1:]
    return os.path.abspath(os.path.join(base, path))


def as_url(location: str, base: str, home: str) -> str:
    """A URL as it is, and a path as a file URL."""
    if "://" in location or location.startswith("file:"):
        return location
    return Path(as_path(location, base, home)).as_uri()


def constraint_files(setting: str, base: str, home: str) -> tuple[str, ...]:
    """Return each URL as it is, and each path in full."""
    return tuple(place if "://" in place else as_path(place, base, home) for place in setting.split())


def proxies_of(environ: Mapping[str, str]) -> dict[str, str]:
    proxies = {}
    for scheme in ("http", "https", "all", "no"):
        if value := environ.get(f"{scheme}_proxy") or environ.get(f"{scheme.upper()}_PROXY"):
            proxies[scheme] = value
    if not proxies and sys.platform in ("darwin", "win32"):
        return urllib.request.getproxies()  # the system's settings
    return proxies


def netrc_logins(environ: Mapping[str, str], home: str) -> dict[str, tuple[str, str]]:
    paths = [os.path.join(home, ".netrc"), os.path.join(home, "_netrc")]
    if environ.get("NETRC"):
        paths = [environ["NETRC"]]
    for path in filter(os.path.isfile, paths):
        try:
            hosts = netrc.netrc(path).hosts
        except (OSError, ValueError, netrc.NetrcParseError):  # installers ignore a broken file too
            return {}
        return {host: (login or account or "", password or "") for host, (login, account, password) in hosts.items()}
    return {}
