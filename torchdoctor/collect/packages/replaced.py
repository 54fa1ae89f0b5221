"""The packages that an install has replaced since the user's process imported them."""

from __future__ import annotations

import os
import re

from torchdoctor.collect.fs import read_text
from torchdoctor.collect.packages.site import Site
from torchdoctor.model.failure import Failure, Reported
from torchdoctor.model.names import numbers
from torchdoctor.model.request import Incident
from torchdoctor.rules.causes.packages.restart_needed import REPLACED
from torchdoctor.rules.queries import involves

_VERSION_FILES = ("version.py", "_version.py", "__version__.py")
_WORD = re.compile(r"[\w.+-]+")


def replaced_packages(incident: Incident, site: Site, errors: list[Failure]) -> list[Reported]:
    """Return a failure for each replaced package that took part in one of the errors.

    A module inside a package has a version of its own: setuptools' distutils gives Python's.
    """
    replaced = []
    for file, loaded in incident.versions.items():
        distribution = site.get(site.owner(file))
        if not distribution or not any(involves(error, [distribution.name]) for error in errors):
            continue
        is_its_own = any(distribution.folder(top) in (os.path.dirname(file), file[:-3]) for top in distribution.tops)
        if is_its_own and _differ(loaded, distribution.version) and not _is_written_in(file, loaded):
            values = {"loaded": loaded, "installed": distribution.version}
            replaced.append(Reported(source="exception", package=distribution.name, message_id=REPLACED, values=values))
    return replaced


def _differ(loaded: str, installed: str) -> bool:
    """Return whether the loaded version differs from the installed one.

    A module may give fewer numbers than its metadata, and only one of them a local tag.
    """
    tags = {version.partition("+")[2] for version in (loaded, installed)} - {""}
    return len(tags) > 1 or any(ours != theirs for ours, theirs in zip(numbers(loaded), numbers(installed)))


def _is_written_in(file: str, version: str) -> bool:
    """Return whether the module's files still hold this version.

    Some packages give a version that is not their metadata's. Their files then still hold it.
    """
    folder = os.path.dirname(file)
    candidates = [file, *(os.path.join(folder, name) for name in _VERSION_FILES)]
    return any(version in _WORD.findall(read_text(path)) for path in candidates)
