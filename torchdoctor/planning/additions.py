"""Write the lines that make a fix last in requirements.txt, environment.yml or a Dockerfile, which no tool edits."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from torchdoctor.knowledge import releases
from torchdoctor.knowledge.companions import companion
from torchdoctor.knowledge.specifiers import can_hold
from torchdoctor.model import paths
from torchdoctor.model.grouping import distinct, grouped
from torchdoctor.model.names import numbers, public
from torchdoctor.model.packages import Requirement
from torchdoctor.model.project import Project
from torchdoctor.model.report import Addition, SetEnv
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning.context import platform_of
from torchdoctor.planning.operations import (
    Compile,
    CondaInstall,
    CondaRemove,
    Install,
    Operation,
    Uninstall,
    at_least,
    names_of,
    unused_in,
)

_CONDA_TORCHES = ("pytorch", "pytorch-gpu", "pytorch-cpu", "pytorch-cuda", "cpuonly")  # each selects a build


def additions_for(snapshot: Snapshot, operations: Sequence[Operation]) -> list[Addition]:
    """Return the lines to add to the project's files, or to replace in them.

    A fresh install takes the newest release anyway, so an upgrade needs a line only in place of a pin.
    """
    upgrades = [step for step in operations if isinstance(step, (Install, CondaInstall)) and step.upgrade]
    upgrades = [step for step in upgrades if all(wanted.specifier for wanted in step.requirements[:1])]
    lines = [str(wanted) for upgrade in upgrades for wanted in upgrade.requirements]
    replacing = [
        replace(addition, lines=(str(at_least(Requirement.parse(addition.lines[0]))),))
        for addition in _replacements(snapshot.project, lines)
    ]
    return [*replacing, *_additions(snapshot, [operation for operation in operations if operation not in upgrades])]


def _additions(snapshot: Snapshot, operations: Sequence[Operation]) -> list[Addition]:
    project = snapshot.project
    if snapshot.tools.project_manager:
        return _around_manager(snapshot, operations)
    pip_lines = distinct(line for operation in operations for line in _pip_lines(snapshot, operation))
    conda_lines = distinct(line for operation in operations for line in _conda_lines(snapshot, operation))
    docker_lines = [line for operation in operations for line in _docker_lines(operation)]

    additions = [*_replacements(project, pip_lines), *_replacements(project, conda_lines)]
    needed = [entry for entry in project.dependencies if entry.is_required and not entry.conda]
    listed = {wanted for entry in needed for wanted in (entry.requirement, Requirement(entry.name))}
    pip_lines = [line for line in _without_replacements(project, pip_lines) if Requirement.parse(line) not in listed]
    items = [f"- {line}" for line in _without_replacements(project, conda_lines)]
    if project.requirements_file:
        additions.append(Addition(project.requirements_file, tuple(pip_lines)))
    elif project.has_pip_list:  # conda reads only the last of two
        additions.append(Addition(project.environment_file, tuple(f"- {line}" for line in pip_lines), "- pip:"))
    elif project.environment_file and pip_lines:
        items += ["- pip:", *(f"  - {line}" for line in pip_lines)]
    elif pip_lines:
        if not any(line.startswith("-") for line in pip_lines):  # a pyproject.toml has no place for pip's options
            additions.append(Addition(project.pyproject, tuple(pip_lines), "dependencies"))
        words = [word for line in pip_lines for word in line.split(" ")]
        docker_lines.insert(0, f"RUN python -m pip install {shlex.join(words)}")
    additions.append(Addition(project.environment_file, tuple(items), "dependencies:"))
    additions.append(Addition(project.dockerfile, tuple(docker_lines)))
    return [addition for addition in additions if addition.file and addition.lines]


def notes_on(project: Project, operations: Sequence[Operation], additions: Sequence[Addition]) -> list[str]:
    """Return notes on what else must change in those files, for the lines to work."""
    notes = []
    if project.has_hashes and any(addition.file == project.requirements_file for addition in additions):
        notes.append(
            f"{project.requirements_file} has hashes, so pip refuses a bare line. Compile it again with these."
        )
    files = " and ".join(distinct(addition.file for addition in additions))
    unwanted = _removed_packages(operations)
    has_unread_lines = project.unreadable or any(addition.file == project.dockerfile for addition in additions)
    if (install := _install_of_torch(operations)) and (has_unread_lines or _names_other_torch(project, install)):
        unwanted.append("another build of torch, by its name or by an index's URL")
    if files and unwanted:
        notes.append(f"Also take out of {files} whatever asks for {' or '.join(unwanted)}.")
    return notes


def _removed_packages(operations: Sequence[Operation]) -> list[str]:
    removals = [operation for operation in operations if isinstance(operation, (Uninstall, CondaRemove))]
    installed = [name for operation in operations if operation not in removals for name in names_of(operation)]
    unused = unused_in(removals)
    return distinct(name for removal in removals for name in names_of(removal) if name not in (*installed, *unused))


def _install_of_torch(operations: Sequence[Operation]) -> Install | CondaInstall | None:
    installs = (operation for operation in operations if isinstance(operation, (Install, CondaInstall)))
    return next((step for step in installs if {"torch", "pytorch-gpu", "pytorch-cpu"} & set(names_of(step))), None)


def _names_other_torch(project: Project, install: Install | CondaInstall) -> bool:
    """Return whether the project selects another build of torch: by an index, a URL, a local tag or conda's name."""
    variant = paths.basename(install.index) if isinstance(install, Install) else ""
    for entry in project.dependencies:
        if entry.conda and entry.name in _CONDA_TORCHES and entry.name not in names_of(install):
            return True
        has_other_tag = "+" in entry.specifier and not (variant and entry.specifier.endswith(variant))
        if has_other_tag and (entry.name == "torch" or companion(entry.name)):
            return True
        if entry.name == "torch" and (entry.index or isinstance(install, CondaInstall)):
            return True
    indexes = filter(_is_torch_index, project.index_options)
    return any(not variant or variant not in paths.parts(url) for url in indexes)


def _is_torch_index(url: str) -> bool:
    """Return whether it is PyTorch's index, or looks like a mirror of it."""
    return "//download.pytorch.org/" in url or bool(releases.parse_variant(paths.basename(url))[0])


def _around_manager(snapshot: Snapshot, operations: Sequence[Operation]) -> list[Addition]:
    """Return the additions for a plan that bypasses the project's manager.

    Packages that are built for torch are left out: they fit the installed torch, and the manifest has another.
    """
    installs = [operation for operation in operations if isinstance(operation, Install)]
    plain = [install for install in installs if not install.index and not install.page and not install.has_torch]
    wanted = [Requirement.parse(line) for install in plain for line in _pip_lines(snapshot, install)]
    lines = [str(requirement) for requirement in wanted if not _is_built_for_torch(requirement.name)]
    additions = list(_replacements(snapshot.project, lines))
    if new := tuple(_without_replacements(snapshot.project, lines)):
        additions.append(Addition(snapshot.tools.project_file, new, "dependencies"))
    return additions


def _is_built_for_torch(name: str) -> bool:
    known = companion(name)
    return known is not None and bool(known.sdist or known.for_torch)


def _replacements(project: Project, lines: Iterable[str]) -> Iterator[Addition]:
    """Yield a replacement for each pin that conflicts with one of these lines."""
    for wanted in map(Requirement.parse, lines):
        for pin in project.dependencies:
            if pin.name == wanted.key and not can_hold(f"{pin.specifier},{wanted.specifier}"):
                old = pin.requirement
                new = replace(wanted, extras=tuple(distinct([*pin.extras, *wanted.extras])))
                yield Addition(pin.file, (str(new),), replaces=str(old))


def _without_replacements(project: Project, lines: Iterable[str]) -> list[str]:
    return [line for line in lines if not any(_replacements(project, [line]))]


def merged(additions: Iterable[Addition]) -> list[Addition]:
    """Join the additions that go to the same place."""
    by_place = grouped(additions, lambda addition: (addition.file, addition.under, addition.replaces))
    return [
        Addition(file, tuple(distinct(line for addition in together for line in addition.lines)), under, replaces)
        for (file, under, replaces), together in by_place.items()
    ]


def _pip_lines(snapshot: Snapshot, operation: Operation) -> Iterator[str]:
    if not isinstance(operation, Install) or is_reinstall(snapshot, operation):
        return
    if operation.index:  # as an extra index, it would also serve its old copies of other packages
        names = [
            *names_of(operation),
            *(wanted.name for wanted in only_on_index(operation.requirements, operation.index)),
        ]
        yield from (f"--find-links {operation.index}/{name}/" for name in names)
    if operation.page:
        yield f"--find-links {operation.page}"
    for requirement in operation.requirements:
        # Beside PyPI, only the local tag keeps pip to the index's build.
        if operation.index:
            requirement = releases.with_local_tag(
                requirement, paths.basename(operation.index), platform_of(snapshot)[1]
            )
        yield str(requirement)


def only_on_index(requirements: Iterable[Requirement], index: str) -> list[Requirement]:
    """Return the triton that a ROCm or XPU torch requires, which only PyTorch's index has. 2.10 renamed it."""
    backend = releases.parse_variant(paths.basename(index))[0]
    torch = next((wanted for wanted in requirements if wanted.key == "torch"), None)
    if torch is None or backend not in ("rocm", "xpu"):
        return []
    return [Requirement(f"pytorch-triton-{backend}" if numbers(torch.specifier) < (2, 10) else f"triton-{backend}")]


def _conda_lines(snapshot: Snapshot, operation: Operation) -> list[str]:
    if not isinstance(operation, CondaInstall) or operation.force:
        return []
    return [str(wanted) for wanted in operation.requirements if not is_installed_version(snapshot, wanted)]


def _docker_lines(operation: Operation) -> Iterator[str]:
    """Yield the Dockerfile lines for a variable or a source build.

    A requirements file cannot ask for a build against the installed torch.
    """
    if isinstance(operation, SetEnv) and (operation.value or "").isprintable():
        escaped = "".join(f"\\{letter}" if letter in '"$\\' else letter for letter in operation.value or "")
        yield f'ENV {operation.name}="{escaped}"'
    if isinstance(operation, Compile) and not operation.origin:
        settings = [f"{name}={shlex.quote(value)}" for name, value in operation.env.items()]
        name, wanted = operation.requirement.name, str(operation.requirement)
        words = ["--force-reinstall", "--no-deps", "--no-build-isolation", "--no-binary", name, wanted]
        yield " ".join(["RUN", *settings, "python -m pip install", shlex.join(words)])


def is_reinstall(snapshot: Snapshot, install: Install) -> bool:
    """Return whether the install leaves every version and build as it is, so that the project needs no change."""
    is_same = all(is_installed_version(snapshot, wanted) for wanted in install.requirements)
    return install.force and is_same and not install.index and not install.page


def is_installed_version(snapshot: Snapshot, wanted: Requirement) -> bool:
    package = snapshot.package(wanted.name)
    return package is not None and public(wanted.specifier) in ("", f"=={public(package.version)}")
