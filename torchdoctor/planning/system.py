"""Things that come from the system's package manager, which only the user may run."""

from __future__ import annotations

from torchdoctor.knowledge import libraries
from torchdoctor.model.packages import Build, Requirement
from torchdoctor.model.report import Manual
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning import recipes
from torchdoctor.planning.context import Context
from torchdoctor.planning.operations import Recipe, by_hand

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
        text = f"Install the package that has {name}, or add its folder to the library path."
        return by_hand(f"install {name}", text, search)
    # In text, "conda" in a path is weaker evidence than the name of the system.
    prefers_conda = snapshot.collected.files or manager not in known.packages
    if snapshot.interpreter.conda and "conda" in known.packages and prefers_conda:
        return recipes.satisfy(context, Requirement(known.packages["conda"], conda=True))
    if "nixos" in snapshot.host.distros:
        text = f"Put {known.what} on LD_LIBRARY_PATH in your dev shell, or use nixpkgs' own torch."
        return by_hand(f"expose {known.what}", text)
    recipe = Recipe(f"install {known.what}", [_install(snapshot, known.what, known.packages)])
    if manager == "brew":
        recipe.notes.append(
            "If Homebrew has it already, set DYLD_FALLBACK_LIBRARY_PATH=/opt/homebrew/lib before Python starts."
        )
    return recipe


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
