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
    pins = (re.match(r"torch ?\(?==([\d.]+)", each) for each in requirements)
    return next((pin[1] for pin in pins if pin), "")


def main(index: str = "https://pypi.org/pypi", folder: Path = KNOWLEDGE) -> None:
    known = [
        version
        for row in json.loads((folder / "torch.json").read_text())["releases"].values()
        for version in row["versions"]
    ]
    path = folder / "companions.json"
    table = json.loads(path.read_text())
    added = 0
    for name in PINNING:
        for_torch = table["packages"][name]["for_torch"]
        for version in final_releases(index, name):
            if (
                f"=={version}" not in for_torch.values()
                and (torch := pinned_torch(index, name, version)) in known
                and torch not in for_torch
            ):
                for_torch[torch] = f"=={version}"
                added += 1
                print(f"{name} {version} goes with torch {torch}")
    if added:
        table["date"] = datetime.date.today().isoformat()
        path.write_text(json.dumps(table, indent=2) + "\n")
    newer = [each for each in final_releases(index, "torch") if each not in known and re.match(r"[2-9]\.", each)]
    print(f"torch.json lacks: {' '.join(newer) or 'nothing'}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
