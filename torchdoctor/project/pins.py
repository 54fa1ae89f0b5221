"""The versions that the user's project asks for, where that project belongs to the examined environment.

1. A project that has an environment of its own, other than this one, does not belong.
2. Where this environment lies inside the project, the main files count, such as requirements.txt. Another, such as
   requirements-docs.txt, counts if two thirds of what it requires is installed.
3. Elsewhere a file counts if two thirds of what it requires is installed, and half of its pins on those are met.
   Constraints count only beside requirements that do.
4. Of files that contradict each other, or are named for different hardware, only the best fit counts.

A pylock.toml counts as a requirements file does. The inline metadata of a script that the user runs always counts.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchdoctor.knowledge.specifiers import can_hold, satisfies
from torchdoctor.model.grouping import distinct
from torchdoctor.model.machine import Interpreter
from torchdoctor.model.markers import marker_values
from torchdoctor.model.packages import Requirement
from torchdoctor.model.project import Dependency
from torchdoctor.project import folders
from torchdoctor.project.index_options import PackageList, merged_options, with_rival_indexes
from torchdoctor.project.requirements import RequirementsFile, read_chain
from torchdoctor.project.sources import words_of
from torchdoctor.project.standard_files import is_pylock, read_pylock, read_script

_MAIN_FILES = ("requirements.txt", "constraints.txt", "base.txt", "common.txt", "main.txt", "pylock.toml")
_HARDWARE = re.compile(
    r"(?<![a-z])(?:cpu|gpu|cuda|cu(?=\d)|nvidia|rocm|amd|mps|xpu|tpu|npu|hpu)(?:[-_.]?\d+)*(?![a-z])"
)


@dataclass(frozen=True)
class Requirements:
    entries: tuple[Dependency, ...] = ()  # met or not, in the files' order; a name may have several
    urls: tuple[Requirement, ...] = ()  # `name @ URL`, with any login
    index_options: tuple[str, ...] = ()  # as they are written, with any login
    rival_indexes: tuple[str, ...] = ()  # the files that differ in theirs, so that no choice is safe
    lists: tuple[PackageList, ...] = ()  # one for each file
    files: tuple[str, ...] = ()  # the requirements files that count, the main one first
    unreadable: dict[str, str] = field(default_factory=dict)  # why, by file


@dataclass(frozen=True)
class _Candidate:
    chain: RequirementsFile
    folder: Path
    is_constraints: bool
    is_at_home: bool  # the environment lies inside its project, or runs a script of it


def find_pins(
    interpreter: Interpreter, system: str, cwd: str, installed: Mapping[str, str], near: Sequence[str] = ()
) -> Requirements:
    """Find the requirements files that describe this environment.

    `installed` has versions by canonical name. `near` has the scripts that the user runs in this environment.
    """
    candidates = _find_candidates(interpreter, system, cwd, near)
    # Requirements come before constraints, which depend on them, and the better fit comes first.
    candidates.sort(key=lambda file: (file.is_constraints, measure(file.chain.entries, installed).misfit))

    accepted: list[_Candidate] = []
    unreadable: dict[str, str] = {}
    for candidate in candidates:
        chain = candidate.chain
        if not chain.files:
            unreadable |= chain.unreadable
        elif _fits(candidate, accepted, installed) and not any(_are_rivals(chain, other.chain) for other in accepted):
            accepted.append(candidate)
            unreadable |= chain.unreadable

    scripts = [read_script(os.path.join(cwd, script), marker_values(interpreter, system)) for script in near]
    chains = [*(candidate.chain for candidate in accepted), *scripts]
    unreadable |= {file: why for script in scripts for file, why in script.unreadable.items()}
    files = [file.chain.path for file in accepted if not file.is_constraints and not is_pylock(file.chain.path)]
    return Requirements(
        files=tuple(sorted(files, key=lambda path: os.path.basename(path).lower() not in _MAIN_FILES)),
        entries=tuple(distinct(entry for chain in chains for entry in chain.entries)),
        urls=tuple(distinct(url for chain in chains for url in chain.urls)),
        index_options=merged_options(chains),
        rival_indexes=with_rival_indexes(chains),
        lists=tuple(PackageList.of(chain.entries, words_of(chain.index_options)) for chain in chains),
        unreadable=dict(sorted(unreadable.items())),
    )


def _find_candidates(interpreter: Interpreter, system: str, cwd: str, near: Sequence[str]) -> list[_Candidate]:
    """Return the files that may count: those of the projects nearby that have no other environment."""
    markers = marker_values(interpreter, system)
    prefix = folders.real(interpreter.prefix)
    scripts = folders.real_scripts(cwd, near)

    candidates: dict[str, _Candidate] = {}
    for folder in folders.nearby_folders(cwd, interpreter.prefix, scripts):
        files = folders.requirements_files(folder)
        if not files or folders.other_environment(folder, prefix):
            continue
        for file in files:
            path = str(folders.real(file))
            if path not in candidates:
                is_constraints = "constraint" in file.name.lower()
                is_at_home = folders.uses_environment(folder, prefix, scripts)
                chain = read_pylock(path, markers) if is_pylock(path) else read_chain(path, markers, is_constraints)
                candidates[path] = _Candidate(chain, folder, is_constraints, is_at_home)
    return list(candidates.values())


def _fits(candidate: _Candidate, accepted: Sequence[_Candidate], installed: Mapping[str, str]) -> bool:
    """Return whether a file describes this environment."""
    chain = candidate.chain
    if candidate.is_at_home and os.path.basename(chain.path).lower() in _MAIN_FILES:
        return True
    if candidate.is_constraints and not candidate.is_at_home:
        neighbours = [other.chain for other in accepted if other.folder == candidate.folder]
        if not any(neighbour.entries for neighbour in neighbours):
            return False
    fit = measure(chain.entries, installed)
    # A file's own lines are judged too, so that a long file which it includes cannot speak for it.
    own_fit = measure([entry for entry in chain.entries if entry.file == chain.path], installed)
    return fit.is_mostly_installed and own_fit.is_mostly_installed and (fit.is_mostly_met or candidate.is_at_home)


def _are_rivals(chain: RequirementsFile, other: RequirementsFile) -> bool:
    """Return whether two files cannot both count: they are named for different hardware, or their pins conflict."""
    if other.path in chain.files or chain.path in other.files:
        return False
    are_alternatives = _without_hardware(other.path) == _without_hardware(chain.path)
    return are_alternatives or _have_conflict(chain.entries, other.entries)


def _without_hardware(path: str) -> tuple[str, str]:
    folder, name = os.path.split(path)
    return folder, _HARDWARE.sub("*", name.lower())


@dataclass(frozen=True)
class Fit:
    """How well a list of requirements fits what is installed, in counts of distributions."""

    required: int
    missing: int  # of those required
    pinned: int  # installed, and limited in version
    unmet: int  # of those pinned

    @property
    def is_mostly_installed(self) -> bool:
        return self.missing <= self.required / 3

    @property
    def is_mostly_met(self) -> bool:
        return self.unmet <= self.pinned / 2

    @property
    def misfit(self) -> float:
        """The share of requirements that are missing or unmet: from 0, for a perfect fit, to 1."""
        return (self.missing + self.unmet) / max(self.required, self.pinned + self.missing, 1)


def measure(entries: Sequence[Dependency], installed: Mapping[str, str]) -> Fit:
    required = {entry.name for entry in entries if not entry.is_constraint}
    pins = [entry for entry in entries if entry.specifier and entry.name in installed]
    unmet = {pin.name for pin in pins if not satisfies(installed[pin.name], pin.specifier)}
    return Fit(len(required), len(required - installed.keys()), len({pin.name for pin in pins}), len(unmet))


def _have_conflict(entries: Sequence[Dependency], others: Sequence[Dependency]) -> bool:
    """Return whether the two lists have entries of one name that cannot both be met."""
    specifiers = {entry.name: entry.specifier for entry in entries if entry.specifier}
    shared = [other for other in others if other.name in specifiers]
    return any(not can_hold(f"{other.specifier},{specifiers[other.name]}") for other in shared)
