"""Write torchdoctor/knowledge/names: the modules, names and keyword arguments that releases add and drop.

It reads parts of wheels on the index that pip is configured for, and runs none of their code. See docs/tables.md.
"""

from __future__ import annotations

import argparse
import datetime
import gc
import gzip
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mining.changes import table_of
from mining.history import History
from mining.providers import PROVIDERS, Provider
from mining.wheels import Reader
from packaging.version import Version

from torchdoctor.collect.pip_config import pip_options
from torchdoctor.collect.pip_settings import pip_settings
from torchdoctor.model.machine import Host, Interpreter
from torchdoctor.repair.index import Index, Release

FOLDER = Path(__file__).resolve().parent.parent / "torchdoctor" / "knowledge" / "names"
PYTHONS = [f"3.{minor}" for minor in range(7, 16)]


def index_for(python: str) -> Index:
    """The same wheels are read on any machine."""
    interpreter = Interpreter(version=f"{python}.99", machine="x86_64")
    host = Host("linux", libc="glibc", libc_version="2.39")
    listing = subprocess.check_output([sys.executable, "-m", "pip", "config", "debug"], text=True)
    return Index(
        pip_settings(pip_options(listing, os.environ), os.environ, os.getcwd(), host.system), interpreter, host
    )


def releases_of(provider: Provider, index: Index, until: datetime.date) -> list[Release]:
    releases = [release for release in index.releases(provider.name) if release.version >= Version(provider.since)]
    return [release for release in releases if release.date is None or release.date.date() <= until]


def mine(provider: Provider, indexes: Mapping[str, Index], until: datetime.date, cache: Path) -> dict[str, Any]:
    """`indexes` has one for each Python, since no Python has wheels of every release."""
    releases: dict[Version, tuple[Release, Index]] = {}
    first_for_python = {}
    for python, index in indexes.items():
        if index.has_project(provider.name) is None:
            sys.exit("\n".join(index.limits()))
        if found := releases_of(provider, index, until):
            releases.update((release.version, (release, index)) for release in found)
            first_for_python[python] = str(found[-1].version)
    if not releases:
        sys.exit(f"the index has no wheel of {provider.name}")
    history = History()
    reader = Reader(provider, cache)
    try:
        for version in sorted(releases):
            history.add(str(version), reader.modules(*releases[version]))
    finally:
        reader.save()
    return {**table_of(provider, history), "first_for_python": first_for_python}


def write(folder: Path, provider: Provider, table: Mapping[str, Any], until: datetime.date) -> None:
    """The same table gives the same bytes. index.json says what each file covers."""
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps(table, sort_keys=True, separators=(",", ":"))
    with gzip.GzipFile(folder / f"{provider.name}.json.gz", "wb", mtime=0) as file:
        file.write(text.encode())
    path = folder / "index.json"
    covered = json.loads(path.read_text()) if path.exists() else {}
    covered[provider.name] = {
        "modules": " ".join(provider.top_modules),
        "first": table["releases"][0],
        "last": table["releases"][-1],
        "date": until.isoformat(),
    }
    rows = [f"  {json.dumps(name)}: {json.dumps(covered[name])}" for name in sorted(covered)]
    path.write_text("{\n" + ",\n".join(rows) + "\n}\n")


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROVIDER", help="by default, all of mining/providers.py")
    parser.add_argument(
        "--until", type=datetime.date.fromisoformat, default=datetime.date.today(), help="leave out later releases"
    )
    parser.add_argument("--cache", type=Path, help="a folder in which to keep what was read, for the next run")
    parser.add_argument("--output", type=Path, default=FOLDER)
    options = parser.parse_args(arguments)
    providers = {provider.name: provider for provider in PROVIDERS}
    if unknown := [name for name in options.names if name not in providers]:
        parser.error(f"mining/providers.py does not list {', '.join(unknown)}")

    indexes = {python: index_for(python) for python in PYTHONS}
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names or providers:
            table = mine(providers[name], indexes, options.until, options.cache or Path(scratch))
            write(options.output, providers[name], table, options.until)
            print(f"{name}: {len(table['releases'])} releases", flush=True)


if __name__ == "__main__":
    gc.set_threshold(1_000_000)  # nearly all that is made stays alive, and collecting it again and again is slow
    main(sys.argv[1:])
