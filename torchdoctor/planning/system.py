"""Things that come from the system's package manager, which only the user may run."""

from __future__ import annotations

from torchdoctor.knowledge import libraries
from torchdoctor.model.packages import Build, Need
from torchdoctor.model.report import Manual
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning import packages
from torchdoctor.planning.actions import Recipe
from torchdoctor.planning.packages import Context

_MANAGERS = {
    "debian": "apt",
    "ubuntu": "apt",
    "fedora": "dnf",
    "rhel": "dnf",
    "centos": "dnf",
    "arch": "pacman",
    "alpine": "apk",
}
_INSTALL = {
    "apt": ("sudo", "apt-get", "install"),
    "dnf": ("sudo", "dnf", "install"),
    "pacman": ("sudo", "pacman", "-S"),
    "apk": ("sudo", "apk", "add"),
    "brew": ("brew", "install"),
    "winget": ("winget", "install"),
}
_FIND = {"apt": ("apt-file", "search"), "dnf": ("dnf", "provides"), "pacman": ("pacman", "-F")}
_TOOLS = {
    "c++": ("a C++ compiler", {"apt": "build-essential", "dnf": "gcc-c++", "pacman": "gcc", "apk": "g++"}),
    "Python.h": ("this Python's C headers", {"apt": "python3-dev", "dnf": "python3-devel", "apk": "python3-dev"}),
}


def provide_library(context: Context, name: str) -> Recipe:
    snapshot = context.snapshot
    known, manager = libraries.system_library(name), _manager(snapshot)
    if not known:
        search = (*_FIND[manager], name) if manager in _FIND and libraries.is_plain_name(name) else ()
        return Recipe(
            f"install {name}",
            [Manual(f"Install the package that has {name}, or add its folder to the library path.", search)],
        )
    if (
        snapshot.interpreter.conda
        and "conda" in known.packages
        and (snapshot.examined or manager not in known.packages)
    ):
        return packages.satisfy(context, Need(known.packages["conda"], conda=True))
    if "nixos" in snapshot.host.distros:
        return Recipe(
            f"expose {known.what}",
            [Manual(f"Put {known.what} on LD_LIBRARY_PATH in your dev shell, or use nixpkgs' own torch.")],
        )
    notes = ["If Homebrew has it already, set DYLD_FALLBACK_LIBRARY_PATH=/opt/homebrew/lib before Python starts."] * (
        manager == "brew"
    )
    return Recipe(f"install {known.what}", [_install(snapshot, known.what, known.packages)], notes)


def provide_tool(snapshot: Snapshot, tool: str, torch: Build) -> Manual:
    if tool in _TOOLS:
        return _install(snapshot, *_TOOLS[tool])
    home = "CUDA_HOME" if tool == "nvcc" else "ROCM_HOME"
    return Manual(f"Install the {torch.label} toolkit, which has {tool}, and point {home} at it.")


def _install(snapshot: Snapshot, what: str, names: dict[str, str]) -> Manual:
    manager = _manager(snapshot)
    return Manual(f"Install {what}.", (*_INSTALL[manager], names[manager]) if manager in names else ())


def _manager(snapshot: Snapshot) -> str:
    by_distro = next(filter(None, map(_MANAGERS.get, snapshot.host.distros)), "")
    return {"macos": "brew", "windows": "winget"}.get(snapshot.host.system, by_distro)
