"""Do once, in the fork server, what each run of torchdoctor would do again: load its code and its messages."""

import gc
import importlib
from pathlib import Path

import pytest  # noqa: F401  each child imports the main module again

import torchdoctor
from torchdoctor.knowledge.messages import messages
from torchdoctor.logs.patterns import compiled

_PACKAGE = Path(torchdoctor.__file__).parent

for part in ("cli", "collect", "logs", "native", "planning", "project", "render", "repair", "rules", "snapshots"):
    for file in sorted((_PACKAGE / part).rglob("[!_]*.py")):
        importlib.import_module(".".join(file.relative_to(_PACKAGE.parent).with_suffix("").parts))
for row in messages():
    compiled(row.pattern)
gc.freeze()
