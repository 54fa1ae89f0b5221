"""The Python cells of a Jupyter notebook."""

from __future__ import annotations

import json
import re
from typing import Any

from torchdoctor.project.text import UnreadableFile

_CELL_MAGIC = re.compile(r"(?:\s*#.*\n)*\s*%%(\w+)")
_RUN_THEIR_CELL = ("capture", "time")  # as Python, in the notebook's own namespace


def python_cells(text: str) -> list[str]:
    try:
        notebook = json.loads(text)
        language = _language(notebook)
        sources = ["".join(cell.get("source") or cell.get("input") or "") for cell in _code_cells(notebook)]
    except json.JSONDecodeError as error:
        raise UnreadableFile(f"it is not a notebook: line {error.lineno} is not valid JSON") from None
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise UnreadableFile("it is not a notebook: it has no list of cells") from None
    if "python" not in language.lower():
        raise UnreadableFile(f"it is a notebook for {language[:40]!r}, not for Python")
    return [re.sub(r"\r\n?", "\n", source) for source in sources if _is_python(source)]


def _language(notebook: Any) -> str:
    metadata = notebook.get("metadata") or {}
    of_kernel = (metadata.get("kernelspec") or {}).get("language")
    return str(of_kernel or (metadata.get("language_info") or {}).get("name") or "python")


def _code_cells(notebook: Any) -> list[Any]:
    sheets = notebook.get("worksheets", [notebook])  # format 3 has worksheets
    return [cell for sheet in sheets for cell in sheet["cells"] if cell.get("cell_type") == "code"]


def _is_python(source: str) -> bool:
    magic = _CELL_MAGIC.match(source)
    return magic is None or magic[1] in _RUN_THEIR_CELL
