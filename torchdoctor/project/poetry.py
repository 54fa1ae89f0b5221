"""Poetry's own tables of dependencies."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from packaging.specifiers import SpecifierSet

from torchdoctor.model.names import canonical
from torchdoctor.model.project import Dependency
from torchdoctor.project import pyproject
from torchdoctor.project.version_syntax import from_poetry


def dependencies(table: Mapping[str, Any], file: str, markers: Mapping[str, str]) -> Iterator[Dependency]:
    """Yield the dependencies of a Poetry project.

    Where a standard table lists a package too, Poetry's entry only adds its source.
    """
    own = list(_own_dependencies(pyproject.tool(table, "poetry"), file, markers))
    for standard in pyproject.dependencies(table, file, markers):
        detail = next((entry for entry in own if (entry.name, entry.group) == (standard.name, standard.group)), None)
        if detail:
            own.remove(detail)
            path, has_url = detail.path or standard.path, detail.has_url or standard.has_url
            standard = replace(standard, index=detail.index, path=path, has_url=has_url)
        yield standard
    yield from own


def _own_dependencies(settings: Mapping[str, Any], file: str, markers: Mapping[str, str]) -> Iterator[Dependency]:
    groups = [("", settings.get("dependencies", {})), ("dev", settings.get("dev-dependencies", {}))]
    groups += [(name, group.get("dependencies", {})) for name, group in settings.get("group", {}).items()]
    extras = {canonical(name): extra for extra, names in settings.get("extras", {}).items() for name in names}
    for group, entries in groups:
        for name, given in entries.items():
            entry = _applying(given, markers)
            if name == "python" or entry is None:
                continue
            yield Dependency(
                canonical(name),
                from_poetry(entry.get("version", "")),
                file,
                group=group,
                extra=extras.get(canonical(name), "") if entry.get("optional") else "",
                extras=tuple(entry.get("extras", ())),
                condition=_marker(entry),
                has_alternatives=isinstance(given, list) and len(given) > 1,
                index=entry.get("source", ""),
                path=entry.get("path", ""),
                has_url=pyproject.has_url(entry),
            )


def _applying(given: Any, markers: Mapping[str, str]) -> Mapping[str, Any] | None:
    """Return the entry that applies to this machine.

    An entry is a version, a table, or a list of tables for different machines.
    """
    if isinstance(given, str):
        return {"version": given}
    entries = given if isinstance(given, list) else [given]
    return next((entry for entry in entries if pyproject.holds(_marker(entry), markers)), None)


def _marker(entry: Mapping[str, Any]) -> str:
    """Return one marker for the three keys with which Poetry limits an entry to some machines."""
    ranges = [
        " and ".join(
            sorted(f'python_full_version {clause.operator} "{clause.version}"' for clause in SpecifierSet(part))
        )
        for part in from_poetry(entry.get("python", "")).split("|")
    ]
    parts = [f"({' or '.join(ranges)})" if len(ranges) > 1 else ranges[0]] if all(ranges) else []
    if "platform" in entry:
        parts.append(f'sys_platform == "{entry["platform"]}"')
    if "markers" in entry:
        parts.append(f"({entry['markers']})" if parts else entry["markers"])
    return " and ".join(parts)
