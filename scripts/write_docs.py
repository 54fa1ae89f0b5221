"""Write the pages of docs/ that come from the code. With --check, fail if they are out of date."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

from torchdoctor.snapshots.store import json_schema

DOCS = Path(__file__).resolve().parent.parent / "docs"


def main() -> int:
    codes = subprocess.check_output([sys.executable, "-m", "torchdoctor", "codes", "--format", "markdown"], text=True)
    pages = {
        "causes.md": f"# Causes\n\nWritten by `scripts/write_docs.py` from `torchdoctor/rules/causes`.\n\n{codes}",
        "snapshot.schema.json": json.dumps(json_schema(), indent=1) + "\n",
    }
    stale = [name for name, text in pages.items() if not (DOCS / name).exists() or (DOCS / name).read_text() != text]
    if "--check" in sys.argv:
        for name in stale:
            print(f"docs/{name} is out of date; run scripts/write_docs.py")
        return 1 if stale else 0
    for name in stale:
        (DOCS / name).write_text(pages[name])
    return 0


if __name__ == "__main__":
    sys.exit(main())
