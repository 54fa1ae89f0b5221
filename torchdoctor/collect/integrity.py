"""Compare installed files with what their distribution recorded. Sizes first; only suspects are hashed."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from torchdoctor.collect.distribution import Distribution, Recorded
from torchdoctor.collect.site import Site
from torchdoctor.model.packages import Damage
from torchdoctor.native.binary import BadBinary
from torchdoctor.native.files import Files, mapped

_MAX_PER_PACKAGE = 20
_CODE = re.compile(r"\.(?:py|so(?:\.\d+)*|pyd|dll|dylib)$|/bin/[\w-]{1,100}$")
# People strip these from images on purpose.
_DISPENSABLE = re.compile(r"[\\/](?:tests?|examples?|benchmarks?|include|share|docs?)[\\/]|_test\.so$")


def find_damage(
    site: Site, distributions: Iterable[Distribution], suspects: Collection[str], files: Files
) -> list[Damage]:
    """`suspects` are the files that a failure names."""
    suspects = {os.path.normpath(path) for path in suspects}
    found: list[Damage] = []
    for distribution in distributions:
        damage = [*_compare(distribution, site, suspects, files), *_left_over(distribution, site)]
        damage.sort(key=lambda each: (each.path not in suspects, each.path.endswith(".py")))
        found += damage[:_MAX_PER_PACKAGE]
    return found


def _compare(distribution: Distribution, site: Site, suspects: Collection[str], files: Files) -> Iterator[Damage]:
    shared = {path for path in distribution.binaries if _rival(site, distribution, path)}
    for path, recorded in distribution.files().items():
        if not _CODE.search(path, len(path) - 24) or _is_script_of_environment(path, distribution):
            continue
        try:
            size = os.stat(path).st_size
        except (FileNotFoundError, NotADirectoryError):
            is_compiled_only = path.endswith(".py") and os.path.exists(path + "c")
            # NVIDIA's wheels share an empty __init__.py, which goes with the first of them to be removed.
            is_harmless = (
                recorded.size == 0 or is_compiled_only or _DISPENSABLE.search(path, len(distribution.location))
            )
            if path in suspects or not is_harmless:
                yield Damage(distribution.name, path, "missing")
            continue
        except (OSError, ValueError):
            continue
        differs = recorded.size not in (None, size)
        if differs or path in suspects or path in shared:
            yield from _inspect(distribution, site, path, recorded, size, files)


def _is_script_of_environment(path: str, distribution: Distribution) -> bool:
    """No import needs those, unlike the programs inside a package's own folder."""
    folder = os.path.dirname(path)
    is_inside_package = os.path.dirname(folder).startswith(distribution.location + os.sep)
    return os.path.basename(folder) == "bin" and not is_inside_package


def _inspect(
    distribution: Distribution, site: Site, path: str, recorded: Recorded, size: int, files: Files
) -> Iterator[Damage]:
    sizes = f"{size:,} bytes" + (f", recorded as {recorded.size:,}" if recorded.size is not None else "")
    binary = files.binary(path)
    if (binary and binary.truncated) or (not size and (recorded.size or not path.endswith(".py"))):
        yield Damage(distribution.name, path, "truncated", sizes)
        return
    rival = _rival(site, distribution, path)
    if recorded.size is None:  # conda's: all that we can tell is whether pip wrote over it
        theirs = rival.files().get(path) if rival else None
        if rival and theirs and theirs.size == size and not os.path.islink(path):
            yield Damage(distribution.name, path, "overwritten", other=rival.name)
    elif recorded.size != size or (recorded.sha256 and _sha256(path) not in (recorded.sha256, "")):
        detail = sizes if recorded.size != size else "its hash differs from the recorded one"
        yield Damage(
            distribution.name, path, "overwritten" if rival else "changed", detail, rival.name if rival else ""
        )


def _rival(site: Site, distribution: Distribution, path: str) -> Distribution | None:
    return next((each for each in reversed(site.claimants(path)) if each.key != distribution.key), None)


def _left_over(distribution: Distribution, site: Site) -> Iterator[Damage]:
    """Code of another version that was installed in the same place and never removed."""
    for other in site.all:
        if other is not distribution and (other.key, other.location) == (distribution.key, distribution.location):
            strays = (path for path in other.files().keys() - distribution.files().keys() if _CODE.search(path))
            for path in islice(filter(os.path.exists, sorted(strays)), _MAX_PER_PACKAGE):
                yield Damage(distribution.name, path, "left over", other.version, other.name)


def _sha256(path: str) -> str:
    import hashlib

    try:
        with mapped(path) as data:
            return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    except BadBinary:
        return ""
