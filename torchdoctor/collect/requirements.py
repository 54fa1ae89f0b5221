"""Requirements, evaluated for the examined interpreter and followed through their extras."""

from __future__ import annotations

import re
from collections.abc import Iterable

from torchdoctor.collect.distribution import Distribution
from torchdoctor.collect.site import Site
from torchdoctor.model.machine import Interpreter
from torchdoctor.model.names import series
from torchdoctor.model.packages import Requirement

_SYSTEMS = {
    "linux": ("linux", "Linux", "posix"),
    "macos": ("darwin", "Darwin", "posix"),
    "windows": ("win32", "Windows", "nt"),
}
_MACHINES = {("macos", "aarch64"): "arm64", ("windows", "aarch64"): "ARM64", ("windows", "x86_64"): "AMD64"}


def markers(interpreter: Interpreter, system: str) -> dict[str, str]:
    return {
        **dict(zip(("sys_platform", "platform_system", "os_name"), _SYSTEMS[system])),
        "platform_machine": _MACHINES.get((system, interpreter.machine), interpreter.machine),
        "python_version": series(interpreter.version),
        "python_full_version": interpreter.version,
        "implementation_version": interpreter.version,
    }


def requires_torch(distribution: Distribution) -> bool:
    return any(re.match(r"torch(?![\w.-])(?!.*\bextra\b)", line) for line in distribution.requirements)


def follow(
    site: Site, roots: Iterable[Distribution], environment: dict[str, str]
) -> dict[Distribution, list[Requirement]]:
    """The needs of the roots, and of everything installed that they need."""
    needs: dict[Distribution, list[Requirement]] = {}
    pending = [(root, "") for root in roots]
    done = set()
    while pending:
        distribution, extra = item = pending.pop()
        if item in done:
            continue
        done.add(item)
        known = needs.setdefault(distribution, [])
        for need, extras in _needs(distribution, extra, environment):
            if need not in known:
                known.append(need)
            if provider := site.get(need.name):
                pending += [(provider, wanted) for wanted in ("", *extras)]
    return needs


def _needs(
    distribution: Distribution, extra: str, environment: dict[str, str]
) -> list[tuple[Requirement, Iterable[str]]]:
    if distribution.conda_name:
        return [(need, ()) for need in distribution.conda_requires]
    from packaging.requirements import Requirement as Parsed

    needs: list[tuple[Requirement, Iterable[str]]] = []
    word = re.split("[-_.]", extra.lower())[0]
    for line in distribution.requirements:
        marker = line.partition(";")[2].lower()
        if ("extra" in marker) != bool(
            extra
        ) or word not in marker:  # parsing is slow, and most lines are for other extras
            continue
        try:
            requirement = Parsed(line)
            if not requirement.marker or requirement.marker.evaluate({**environment, "extra": extra}):
                needs.append((Requirement(requirement.name, str(requirement.specifier)), requirement.extras))
        except (ValueError, KeyError):
            continue
    return needs
