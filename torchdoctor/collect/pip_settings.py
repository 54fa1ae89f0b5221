"""The settings of `pip install`, as pip itself lists them."""

from __future__ import annotations

from collections.abc import Mapping

from torchdoctor.collect.index_settings import (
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
from torchdoctor.project.sources import PYPI


def pip_settings(options: Mapping[str, str], environ: Mapping[str, str], cwd: str, system: str) -> Settings:
    home = home_folder(environ, system)
    indexes = [*options.get("extra-index-url", "").split(), options.get("index-url", PYPI)]
    if is_true(options.get("no-index", "")):
        indexes = []
    proxies = proxies_of(environ)
    if "proxy" in options:
        proxies = {"all": options["proxy"]}
    bundle = options.get("cert") or environ.get("REQUESTS_CA_BUNDLE") or environ.get("CURL_CA_BUNDLE")
    client_certificate = options.get("client-cert")
    return Settings(
        indexes=tuple(as_url(index, cwd, home) for index in indexes),
        find_links=tuple(as_url(place, cwd, home) for place in options.get("find-links", "").split()),
        certificates=(as_path(bundle, cwd, home),) if bundle else (),
        client_certificate=as_path(client_certificate, cwd, home) if client_certificate else "",
        trusted_hosts=tuple(options.get("trusted-host", "").split()),
        proxies=proxies,
        timeout=seconds(options.get("timeout", ""), 15),
        install_folder=options.get("target") or options.get("prefix") or options.get("root", ""),
        constraint_files=constraint_files(options.get("constraint", ""), cwd, home),
        keyring_provider=options.get("keyring-provider", "auto"),
        logins=netrc_logins(environ, home),
    )
