"""Write knowledge/torch_wheels.json and knowledge/companion_wheels.json from the published wheels.

It reads the index that pip is configured for, PyTorch's index and PyG's pages. See docs/tables.md.
"""

from __future__ import annotations

import argparse
import datetime
import json
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version
from refreshing import companion_rows, torch_rows
from refreshing.reader import Reader

from torchdoctor.collect.pip_settings import pip_settings

KNOWLEDGE = Path(__file__).resolve().parent.parent / "torchdoctor" / "knowledge"
_ROW_DEPTH = 4  # what lies deeper in a table shares a line


def refresh(folder: Path, reader: Reader, pypi: str, *, pypi_only: bool) -> list[str]:
    """Returns the indexes on which no torch was found, whose rows would go stale unnoticed."""
    index = _load(folder, "torch")["index"]
    documents = _load(folder, "companions")
    torch, companions = _load(folder, "torch_wheels"), _load(folder, "companion_wheels")

    is_pypi_read = torch_rows.from_pypi(torch["releases"], reader, pypi)
    torch["releases"] = _oldest_first(torch["releases"])
    variants = [] if pypi_only else torch_rows.from_index(torch["releases"], reader, index)
    torch["folders_read"] = sorted({*torch["folders_read"], *variants})

    for name in companion_rows.FIRST_RELEASES:
        known = documents["packages"][name]
        package = companions["packages"].setdefault(name, {"for_torch": {}, "folders_read": [], "releases": {}})
        companion_rows.from_pypi(name, package["releases"], reader, pypi)
        package["releases"] = _oldest_first(package["releases"])
        pinning = _with_exact_pins(package["releases"]) if known.get("ended") else package["releases"]
        package["for_torch"] = companion_rows.pins(pinning, torch["releases"], known.get("for_torch", {}))
        if known.get("has_variants"):
            for variant in variants:
                companion_rows.from_folder(name, package, reader, index, variant)
    if not pypi_only:
        for publisher, pages in documents["pages"].items():
            rows = companions["pages"].setdefault(publisher, {})
            companion_rows.from_pages(rows, reader, pages["url"], torch["releases"])

    _save(folder, "torch_wheels", torch)
    _save(folder, "companion_wheels", companions)
    unread = [] if is_pypi_read else ["pip's index"]
    if not pypi_only and not variants:
        unread.append(index)
    return unread


def _oldest_first(releases: dict[str, Any]) -> dict[str, Any]:
    return {version: releases[version] for version in sorted(releases, key=Version)}


def _with_exact_pins(releases: dict[str, Any]) -> dict[str, Any]:
    """The last release of a project that has ended admits later torches, and loads with none of them."""
    return {version: row for version, row in releases.items() if row["torch"].startswith("==")}


def _load(folder: Path, name: str) -> Any:
    return json.loads((folder / f"{name}.json").read_text())


def _save(folder: Path, name: str, table: dict[str, Any]) -> None:
    """The date moves only with a row, so that a run which finds nothing new leaves no difference."""
    if table != _load(folder, name):
        table["date"] = datetime.date.today().isoformat()
    (folder / f"{name}.json").write_text(_layout(table) + "\n")


def _layout(value: Any, depth: int = 0) -> str:
    """JSON with a line for each row."""
    if depth == 1 and isinstance(value, list) and value:
        return "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in value) + "\n  ]"
    if depth == _ROW_DEPTH or not isinstance(value, dict) or not value:
        return json.dumps(value)
    margin = "  " * depth
    lines = [f"{margin}  {json.dumps(key)}: {_layout(item, depth + 1)}" for key, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{margin}}}"


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pypi-only", action="store_true", help="ask no host but that of pip's index")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep what was read, for the next run")
    parser.add_argument("--tables", type=Path, default=KNOWLEDGE, help="the folder of the tables")
    options = parser.parse_args(arguments)
    settings = pip_settings(sys.prefix, os.environ, os.getcwd(), "windows" if os.name == "nt" else "linux")
    if not settings.indexes:
        parser.error("pip is configured to use no index")

    with tempfile.TemporaryDirectory() as scratch:
        reader = Reader(settings, options.cache or Path(scratch))
        try:
            unread = refresh(options.tables, reader, settings.indexes[0], pypi_only=options.pypi_only)
        finally:
            reader.close()
    for problem in dict.fromkeys(reader.problems):
        print(f"not read, so its rows stay: {problem}")
    if unread:
        sys.exit(f"no torch was found on {' or '.join(unread)}")


if __name__ == "__main__":
    main(sys.argv[1:])
