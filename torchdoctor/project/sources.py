"""Convert a project's package source into pip's options, for a command that does not read the manifest.

That is always one index. Given several, pip would take the highest version from any, perhaps a stranger's.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence

PYPI = "https://pypi.org/simple"


def main_index(indexes: Iterable[str]) -> str:
    """Return the one that most packages come from. PyTorch's serves only torch and what that requires."""
    counts = Counter(index for index in indexes if not is_pytorchs(index))
    return max(counts, key=lambda index: counts[index], default="")


def without_login(word: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", word)


def bare_url(url: str) -> str:
    """Return an index's URL in the form in which two are compared."""
    return without_login(url).rstrip("/")


def is_pytorchs(index: str) -> bool:
    return "//download.pytorch.org/" in index


def has_only_builds(url: str) -> bool:
    """Return whether it is PyTorch's index or PyG's, where no stranger can publish."""
    return is_pytorchs(url) or "//data.pyg.org/" in url


def index_options(index: str) -> list[tuple[str, ...]]:
    """Return the options for an index. PyPI is left to the installer's own settings, which may name a mirror."""
    if index in ("", PYPI):
        return []
    return [("--index-url", index)] if "://" in index else [("--no-index",), ("--find-links", index)]


def words_of(options: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(word for option in options for word in option if word)


def options_in(words: Sequence[str]) -> list[tuple[str, str]]:
    """Return each index option with its value, which is empty for --no-index."""
    pairs = zip(words, [*words[1:], ""])
    return [(name, "" if name == "--no-index" else value) for name, value in pairs if name.startswith("--")]
