"""The standard tables of pyproject.toml, and the sources that uv adds to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.markers import Marker

from torchdoctor.model.names import canonical
from torchdoctor.model.packages import parse_line
from torchdoctor.model.project import Dependency
from torchdoctor.project.sources import is_pytorchs


def tool(table: Mapping[str, Any], name: str) -> dict[str, Any]:
    return dict(table.get("tool", {}).get(name, {}))


def dependencies(table: Mapping[str, Any], file: str, markers: Mapping[str, str]) -> Iterator[Dependency]:
    project = table.get("project", {})
    yield from parse(project.get("dependencies", ()), Dependency("", file=file), markers)
    for extra, lines in project.get("optional-dependencies", {}).items():
        yield from parse(lines, Dependency("", file=file, extra=extra), markers)
    for group, entries in table.get("dependency-groups", {}).items():
        lines = [entry for entry in entries if isinstance(entry, str)]  # a table includes another group
        yield from parse(lines, Dependency("", file=file, group=group, is_in_composite=lines != entries), markers)


def parse(lines: Iterable[str], place: Dependency, markers: Mapping[str, str]) -> Iterator[Dependency]:
    """Parse requirement lines, and yield those that apply. `place` says where they are listed."""
    requirements = [parse_line(line) for line in lines]
    counts = Counter(canonical(requirement.name) for requirement in requirements)
    for requirement in requirements:
        if requirement.marker and not requirement.marker.evaluate({**markers, "extra": place.extra}):
            continue
        url = urlsplit(requirement.url or "")
        yield replace(
            place,
            name=canonical(requirement.name),
            specifier=str(requirement.specifier),
            extras=tuple(sorted(requirement.extras)),
            condition=str(requirement.marker or ""),
            has_alternatives=counts[canonical(requirement.name)] > 1,
            path=url2pathname(url.path) if url.scheme == "file" else "",
            has_url=url.scheme not in ("", "file"),
        )


def with_uv_source(dependency: Dependency, sources: Mapping[str, Any], markers: Mapping[str, str]) -> Dependency:
    entries: Any = next((entry for name, entry in sources.items() if canonical(name) == dependency.name), [])
    for source in entries if isinstance(entries, list) else [entries]:
        is_for_extra = source.get("extra", dependency.extra) == dependency.extra
        is_for_group = source.get("group", dependency.group) == dependency.group
        if is_for_extra and is_for_group and holds(source.get("marker", ""), markers):
            index, path = source.get("index", ""), source.get("path", "")
            return replace(dependency, index=index, path=path, has_url=has_url(source))
    return dependency


def has_url(entry: Mapping[str, Any]) -> bool:
    """Return whether uv's or Poetry's entry takes a package from a URL or from the workspace."""
    return any(map(entry.get, ("git", "url", "workspace")))


def first_index(table: Mapping[str, Any]) -> str:
    """Return the index that the project's manager asks first for any package. Empty if that is PyPI."""
    urls = uv_indexes(table)
    for source in tool(table, "poetry").get("source", ()):
        if source.get("priority", "primary") in ("primary", "default") and not source.get("secondary"):
            urls.append(source.get("url", ""))
    others = [*tool(table, "pdm").get("source", ()), *tool(table, "rye").get("sources", ())]
    urls += [source["url"] for source in others if "url" in source]
    return next((url.rstrip("/") for url in urls if not is_pytorchs(url)), "")


def uv_indexes(table: Mapping[str, Any]) -> list[str]:
    """Return the indexes that uv asks for any package, in order."""
    uv = tool(table, "uv")
    general = [entry for entry in uv.get("index", ()) if not entry.get("explicit")]
    urls = [entry["url"] for entry in sorted(general, key=lambda entry: bool(entry.get("default")))]
    return [*urls, *uv.get("extra-index-url", ()), *filter(None, [uv.get("index-url")])]


def holds(marker: str, markers: Mapping[str, str]) -> bool:
    return not marker or Marker(marker).evaluate(dict(markers))
