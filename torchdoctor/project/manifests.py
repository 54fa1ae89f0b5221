"""Read the manifest of a uv, Poetry or pixi project. The result still has the logins of its indexes."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchdoctor.model.names import canonical
from torchdoctor.model.project import Dependency, Project
from torchdoctor.model.toml import parse_toml
from torchdoctor.project import pixi, poetry, pyproject
from torchdoctor.project.owner import Owner
from torchdoctor.project.sources import index_options, words_of
from torchdoctor.project.text import UnreadableFile, read_text

_LARGEST_FILE = 8 << 20
LARGEST_LOCK = 64 << 20
_NAME_AND_URL = re.compile(r" {0,20}([\w.-]{1,200})[^@;]{0,200}(@?)")
# What reading a table of the wrong form raises.
WRONG_FORM = (AttributeError, IndexError, KeyError, TypeError, ValueError)


def read_manifest(owner: Owner, prefix: str, markers: Mapping[str, str]) -> Project:
    """Read the dependencies and indexes of a project.

    A file that cannot be read gives no dependency at all, since a part would pass for the whole.
    """
    environment = os.path.basename(prefix) if owner.manager == "pixi" else ""
    file, members = owner.manifest, []
    try:
        root = read_toml(file)
        indexes, first = _indexes(root), pyproject.first_index(root)
        if owner.manager == "pixi":
            dependencies = list(pixi.dependencies(root, file, environment, markers))
            first = pixi.first_index(root, file)
        elif owner.manager == "poetry" or (not owner.manager and pyproject.tool(root, "poetry")):
            dependencies = list(poetry.dependencies(root, file, markers))
        else:
            workspace = _workspace_around(file) or root
            dependencies, indexes = of_uv(root, file, workspace, markers), _indexes(workspace) | indexes
            members = list(_members(root, owner.manifest))
            for file in members:
                dependencies += of_uv(read_toml(file), file, root, markers)
            if os.path.isfile(file := os.path.join(os.path.dirname(owner.manifest), "uv.toml")):
                dependencies += of_uv({"tool": {"uv": read_toml(file)}}, file, root, markers)
    except UnreadableFile as error:
        return Project(environment=environment, unreadable={file: str(error)})
    except WRONG_FORM:  # the entry is not quoted, since it may hold a password
        return Project(environment=environment, unreadable={file: "it has an entry of the wrong form"})
    options = words_of(index_options(first))
    project = Project(tuple(dependencies), tuple(members), indexes=indexes, index_options=options)
    has_list = not owner.manager and "dependencies" in root.get("project", {})
    return replace(project, environment=environment, pyproject=owner.manifest if has_list else "")


def read_toml(path: str, limit: int = _LARGEST_FILE) -> dict[str, Any]:
    return toml_of(read_text(path, limit))


def toml_of(text: str) -> dict[str, Any]:
    try:
        return parse_toml(text)
    except ValueError:
        raise UnreadableFile("it is not valid TOML") from None


def of_uv(table: dict[str, Any], file: str, root: dict[str, Any], markers: Mapping[str, str]) -> list[Dependency]:
    """Return the dependencies of a uv project or workspace member.

    A member of a workspace inherits the indexes that its root sends packages to.
    """
    settings = pyproject.tool(table, "uv")
    listed = list(pyproject.dependencies(table, file, markers))
    listed += pyproject.parse(settings.get("dev-dependencies", ()), Dependency("", file=file, group="dev"), markers)
    limits = [*settings.get("constraint-dependencies", ()), *settings.get("override-dependencies", ())]
    limits = [limit for limit in limits if isinstance(limit, str)]  # a table binds only one package's requirements
    listed += pyproject.parse(limits, Dependency("", file=file, is_constraint=True), markers)
    sources = pyproject.tool(root, "uv").get("sources", {}) | settings.get("sources", {})
    return [pyproject.with_uv_source(dependency, sources, markers) for dependency in listed]


def uv_requirements(manifests: Sequence[str]) -> dict[str, bool]:
    """Return each other project that a workspace requires, on any machine or to build, and whether it has a source."""
    lines, sources, own = [], set(), set()
    for manifest in manifests:
        with suppress(UnreadableFile, *WRONG_FORM):
            table = read_toml(manifest)
            project = table.get("project", {})
            settings = table if manifest.endswith("uv.toml") else pyproject.tool(table, "uv")
            lists = [*project.get("optional-dependencies", {}).values(), *table.get("dependency-groups", {}).values()]
            lists += [project.get("dependencies", ()), settings.get("dev-dependencies", ())]
            lists += [table.get("build-system", {}).get("requires", ())]
            lists += settings.get("extra-build-dependencies", {}).values()
            entries = [entry for listed in lists for entry in listed]
            lines += [entry if isinstance(entry, str) else str(entry.get("requirement", "")) for entry in entries]
            sources |= set(map(canonical, settings.get("sources", ())))
            own.add(canonical(project.get("name", "")))
    matches = [match for match in map(_NAME_AND_URL.match, lines) if match and canonical(match[1]) not in own]
    return {canonical(match[1]): bool(match[2]) or canonical(match[1]) in sources for match in matches}


def _workspace_around(manifest: str) -> dict[str, Any]:
    """Return the root's table, if the project is a member of a uv workspace."""
    for file in (str(folder / "pyproject.toml") for folder in Path(manifest).parent.parents):
        with suppress(UnreadableFile, *WRONG_FORM):
            if os.path.isfile(file) and manifest in _members(table := read_toml(file), file):
                return table
    return {}


def _members(root: dict[str, Any], manifest: str) -> Iterator[str]:
    workspace = pyproject.tool(root, "uv").get("workspace", {})
    folder = glob.escape(os.path.dirname(manifest))

    def matching(key: str) -> set[str]:
        patterns = (os.path.join(folder, pattern, "pyproject.toml") for pattern in workspace.get(key, ()))
        return {os.path.normpath(path) for pattern in patterns for path in glob.glob(pattern)}

    yield from sorted(matching("members") - matching("exclude") - {manifest})


def _indexes(root: dict[str, Any]) -> dict[str, str]:
    entries = [*pyproject.tool(root, "uv").get("index", ()), *pyproject.tool(root, "poetry").get("source", ())]
    return {entry["name"]: entry["url"].rstrip("/") for entry in entries if "name" in entry and "url" in entry}
