"""Bring the companions' table up to date from the metadata on PyPI, and name the torch releases that are missing.

Variants, GPU targets and wheel pages are not in any metadata: docs/architecture.md says where they come from.
"""

from __future__ import annotations

import datetime
import json
import re
import sys
import urllib.request
from pathlib import Path
from typing import Any

KNOWLEDGE = Path(__file__).resolve().parent.parent / "torchdoctor" / "knowledge"
PINNING = ("torchvision", "torchaudio", "torchtext", "xformers")


def fetch(index: str, path: str) -> Any:
    with urllib.request.urlopen(f"{index}/{path}/json", timeout=60) as response:
        return json.load(response)


def final_releases(index: str, name: str) -> list[str]:
    releases = fetch(index, name)["releases"]
    return [version for version, files in releases.items() if re.fullmatch(r"[\d.]+(post\d+)?", version) and files]


def pinned_torch(index: str, name: str, version: str) -> str:
    requirements = fetch(index, f"{name}/{version}")["info"]["requires_dist"] or ()
    for requirement in requirements:
        if pin := re.match(r"torch ?\(?==([\d.]+)", requirement):
            return pin[1]
    return ""


def known_torch_versions(folder: Path) -> set[str]:
    releases = json.loads((folder / "torch.json").read_text())["releases"]
    return {version for release in releases.values() for version in release["versions"]}


def new_pairs(index: str, name: str, for_torch: dict[str, str], known: set[str]) -> dict[str, str]:
    """For each known torch that `for_torch` lacks, the first release of the package that pins it."""
    pairs: dict[str, str] = {}
    for version in final_releases(index, name):
        if f"=={version}" in for_torch.values():
            continue
        torch = pinned_torch(index, name, version)
        if torch in known and torch not in for_torch:
            pairs.setdefault(torch, version)
    return pairs


def refresh_companions(index: str, path: Path, known: set[str]) -> None:
    table = json.loads(path.read_text())
    has_changed = False
    for name in PINNING:
        for_torch = table["packages"][name]["for_torch"]
        for torch, version in new_pairs(index, name, for_torch, known).items():
            print(f"{name} {version} goes with torch {torch}")
            for_torch[torch] = f"=={version}"
            has_changed = True
    if has_changed:
        table["date"] = datetime.date.today().isoformat()
        path.write_text(json.dumps(table, indent=2) + "\n")


def main(index: str = "https://pypi.org/pypi", folder: Path = KNOWLEDGE) -> None:
    known = known_torch_versions(folder)
    refresh_companions(index, folder / "companions.json", known)
    since_torch_2 = [version for version in final_releases(index, "torch") if re.match(r"[2-9]\.", version)]
    missing = [version for version in since_torch_2 if version not in known]
    print(f"torch.json lacks: {' '.join(missing) or 'nothing'}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
