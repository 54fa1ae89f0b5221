"""The settings that `uv pip install` takes from its variables, uv.toml and pyproject.toml."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from torchdoctor.collect.index_settings import (
    NamedIndex,
    Settings,
    as_path,
    as_url,
    constraint_files,
    home_folder,
    is_true,
    netrc_logins,
    proxies_of,
    seconds,
)
from torchdoctor.model.errors import InputError
from torchdoctor.model.toml import parse_toml
from torchdoctor.project.sources import PYPI

_NAMED_INDEX = re.compile(r"(?:([\w.-]+)=)?(.*)", re.DOTALL)
_IndexEntry = tuple[Mapping[str, Any], str]  # its options, and its URL with the login


@dataclass(frozen=True)
class _Layer:
    """The options of one place, under uv.toml's names."""

    options: Mapping[str, Any]
    folder: str  # where its relative paths start


def uv_settings(
    environ: Mapping[str, str], cwd: str, system: str, *, for_pip: bool = True, project: str = ""
) -> Settings:
    """Without `for_pip`, return those of `uv lock`, which reads no [pip] table. `project` is uv's --project."""
    home = home_folder(environ, system)
    files = list(_config_files(environ, cwd, project or cwd, system))
    tables = [_Layer(file.options["pip"], file.folder) for file in files if isinstance(file.options.get("pip"), dict)]
    layers = [_Layer(options_of_variables(environ), cwd), *(tables if for_pip else ()), *files]  # the first one wins
    try:
        entries = _index_entries(layers, environ, home)
        indexes, flat_indexes = _general_indexes(list(entries.values()))
        find_links = [as_url(place, folder, home) for place, folder in _all(layers, "find-links")]
        trusted_hosts = [host.split("://")[-1].rstrip("/") for host, _ in _all(layers, "allow-insecure-host")]
    except (AttributeError, KeyError, TypeError):
        raise InputError("uv's configuration has an index setting of the wrong form") from None
    if _first(layers, "no-index"):
        indexes, flat_indexes = [], []
    certificates = [environ.get("SSL_CERT_FILE", ""), *environ.get("SSL_CERT_DIR", "").split(os.pathsep)]
    certificates = [as_path(path, cwd, home) for path in certificates if path]
    client_certificate = environ.get("SSL_CLIENT_CERT")
    return Settings(
        indexes=tuple(indexes),
        find_links=(*flat_indexes, *find_links),
        named={name: NamedIndex(url, entry.get("format") == "flat") for name, (entry, url) in entries.items()},
        first_index_only=_first(layers, "index-strategy") in (None, "first-index"),
        offline=bool(_first(layers, "offline")),
        timeout=seconds(environ.get("UV_HTTP_TIMEOUT", ""), 30),
        certificates=tuple(filter(os.path.exists, certificates)),
        client_certificate=as_path(client_certificate, cwd, home) if client_certificate else "",
        trusted_hosts=tuple(trusted_hosts),
        proxies=_proxies(layers, environ),
        constraint_files=constraint_files(environ.get("UV_CONSTRAINT", ""), cwd, home),
        keyring_provider=environ.get("UV_KEYRING_PROVIDER") or str(_first(layers, "keyring-provider")),
        logins=netrc_logins(environ, home),
        install_folder=str(_first(layers, "target") or _first(layers, "prefix") or ""),
    )


def settings_folder(folder: str) -> str:
    """Return the nearest folder, from this one upwards, that has a project's settings for uv."""
    try:
        layer = _project_config(Path(folder).resolve())
    except InputError:
        return folder
    return layer.folder if layer else ""


def _first(layers: list[_Layer], name: str) -> Any:
    return next((layer.options[name] for layer in layers if name in layer.options), None)


def _all(layers: list[_Layer], name: str) -> list[tuple[Any, str]]:
    """The items of a list option in every layer, each with its layer's folder."""
    return [(item, layer.folder) for layer in layers for item in layer.options.get(name, ())]


def _index_entries(layers: list[_Layer], environ: Mapping[str, str], home: str) -> dict[str, _IndexEntry]:
    """Every index by name, in order of priority."""
    entries: dict[str, _IndexEntry] = {}
    for layer in layers:
        listed = [*layer.options.get("index", ()), *({"url": url} for url in layer.options.get("extra-index-url", ()))]
        if "index-url" in layer.options:
            listed.append({"url": layer.options["index-url"], "default": True})
        for entry in listed:
            url = _with_login(as_url(entry["url"], layer.folder, home), entry.get("name", ""), environ)
            entries.setdefault(entry.get("name") or f"#{len(entries)}", (entry, url))
    return entries


def _general_indexes(entries: list[_IndexEntry]) -> tuple[list[str], list[str]]:
    """The simple indexes, with the default one last, and the flat ones."""
    others = [(entry, url) for entry, url in entries if not entry.get("default")]
    default = next(((entry, url) for entry, url in entries if entry.get("default")), ({}, PYPI))
    simple, flat = [], []
    for entry, url in [*others, default]:
        if entry.get("explicit"):  # it serves only the packages that a project sends to it
            continue
        if entry.get("format") == "flat":
            flat.append(url)
        else:
            simple.append(url)
    return simple, flat


def _with_login(url: str, name: str, environ: Mapping[str, str]) -> str:
    stem = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
    user, password = environ.get(f"{stem}_USERNAME", ""), environ.get(f"{stem}_PASSWORD", "")
    if not name or not (user or password):
        return url
    login = f"{quote(user, safe='')}:{quote(password, safe='')}"
    return re.sub(r"^(https?://)(?:[^/]*@)?", lambda match: f"{match[1]}{login}@", url)


def _proxies(layers: list[_Layer], environ: Mapping[str, str]) -> dict[str, str]:
    proxies = proxies_of(environ)
    for scheme in ("http", "https"):
        if proxy := _first(layers, f"{scheme}-proxy"):
            proxies[scheme] = str(proxy)
    if exempt := _all(layers, "no-proxy"):
        proxies["no"] = ",".join(str(host) for host, _ in exempt)
    return proxies


def options_of_variables(environ: Mapping[str, str]) -> dict[str, Any]:
    indexes = [_named_index(text) for text in environ.get("UV_INDEX", "").split()]
    if default := environ.get("UV_DEFAULT_INDEX"):
        indexes.append({**_named_index(default), "default": True})
    options = {
        "index": indexes,
        "index-url": environ.get("UV_INDEX_URL"),
        "extra-index-url": environ.get("UV_EXTRA_INDEX_URL", "").split(),
        "find-links": [place for place in environ.get("UV_FIND_LINKS", "").split(",") if place],
        "index-strategy": environ.get("UV_INDEX_STRATEGY"),
        "allow-insecure-host": environ.get("UV_INSECURE_HOST", "").split(),
        "offline": is_true(environ.get("UV_OFFLINE", "")),
    }
    return {name: value for name, value in options.items() if value}


def _named_index(text: str) -> dict[str, Any]:
    """`URL` or `NAME=URL`."""
    match = _NAMED_INDEX.fullmatch(text)
    assert match
    return {"name": match[1] or "", "url": match[2]}


def _config_files(environ: Mapping[str, str], cwd: str, project: str, system: str) -> Iterator[_Layer]:
    if chosen := environ.get("UV_CONFIG_FILE"):
        yield _read(Path(cwd, chosen))
        return
    if is_true(environ.get("UV_NO_CONFIG", "")):
        return
    if layer := _project_config(Path(project)):
        yield layer
    if system == "windows":
        user_folder, system_folders = environ.get("APPDATA", ""), [environ.get("PROGRAMDATA", r"C:\ProgramData")]
    else:
        user_folder = environ.get("XDG_CONFIG_HOME") or os.path.join(home_folder(environ, system), ".config")
        system_folders = [*(environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep), "/etc"]
    for folders in ([user_folder], system_folders):
        paths = [Path(folder, "uv", "uv.toml") for folder in folders if folder]
        if path := next(filter(os.path.isfile, paths), None):
            yield _read(path)


def _project_config(cwd: Path) -> _Layer | None:
    for folder in (cwd, *cwd.parents):
        if os.path.isfile(folder / "uv.toml"):
            return _read(folder / "uv.toml")
        try:
            tools = _read(folder / "pyproject.toml").options.get("tool")
        except InputError:  # uv passes over a pyproject.toml that it cannot read
            continue
        if isinstance(tools, dict) and isinstance(tools.get("uv"), dict):
            return _Layer(tools["uv"], str(folder))
    return None


def _read(path: Path) -> _Layer:
    if not os.path.isfile(path):
        raise InputError(f"there is no uv configuration file at {path}")
    try:
        return _Layer(parse_toml(path.read_text(encoding="utf-8-sig")), str(path.parent))
    except (OSError, ValueError):
        raise InputError(f"{path} cannot be read as TOML") from None
