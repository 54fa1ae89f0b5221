"""Write the pages of docs/ that come from the code. With --check, fail if they are out of date."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

from torchdoctor.snapshots.store import json_schema

DOCS = Path(__file__).resolve().parent.parent / "docs"
CAUSES_INTRODUCTION = """\
# Causes

<!-- Written by scripts/write_docs.py. -->

Every finding has one of these codes, as in `error[backend-mismatch]`. For the full explanation, run
`torchdoctor codes backend-mismatch`.

"""


def causes_page() -> str:
    """List each code with the first paragraph of its description."""
    output = subprocess.check_output([sys.executable, "-m", "torchdoctor", "codes", "--json"], text=True)
    items = [f"- `{code}`: {text.splitlines()[0]}\n" for code, text in json.loads(output)["codes"].items()]
    return CAUSES_INTRODUCTION + "".join(items)


def main() -> int:
    pages = {
        "causes.md": causes_page(),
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
