"""Install system libraries and tools: with the system's package manager, or in a way that needs no root."""

from __future__ import annotations

from dataclasses import replace

from torchdoctor.knowledge import libraries, tools
from torchdoctor.model.changes import ProvideLibraryByConda
from torchdoctor.model.failure import MissingLibrary
from torchdoctor.model.machine import Host
from torchdoctor.model.names import is_version
from torchdoctor.model.packages import Build, Requirement
from torchdoctor.model.report import Manual, PlanStep
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.planning import recipes
from torchdoctor.planning.context import Context, knows_host
from torchdoctor.planning.installers import conda
from torchdoctor.planning.managers import manager_for
from torchdoctor.planning.operations import Install, Prerequisite, Recipe, Uninstall, by_hand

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
_COMPILER_BY_SYSTEM = {
    "macos": Manual("Install Apple's command line tools.", ("xcode-select", "--install")),
    "windows": Manual(
        "Install the Visual Studio Build Tools with the C++ workload, and start Python from their x64 Native Tools "
        "Command Prompt."
    ),
}
_TITLE = "take OpenCV's headless build, which needs no root"
_NO_WINDOWS = "The headless build opens no windows, so it has no cv2.imshow."
_IN_TEXT = ("`sudo ", "&& sudo ")


def provide_library(context: Context, name: str) -> Recipe:
    snapshot = context.snapshot
    known, manager = libraries.system_library(name), _manager(snapshot)
    if not known:
        search = (*_FIND[manager], name) if manager in _FIND and libraries.is_plain_name(name) else ()
        text = f"Install the package that has {name}, or add its folder to the library path."
        return by_hand(f"install {name}", text, search)
    # In text, "conda" in a path is weaker evidence than the name of the system.
    prefers_conda = knows_host(snapshot) or manager not in known.packages
    if snapshot.interpreter.conda and "conda" in known.packages and prefers_conda:
        return recipes.satisfy(context, conda_requirement(snapshot, name))
    if "nixos" in snapshot.host.distros:
        text = f"Put {known.what} on LD_LIBRARY_PATH in your dev shell, or use nixpkgs' own torch."
        return by_hand(f"expose {known.what}", text)
    recipe = Recipe(f"install {known.what}", [_install(snapshot, known.what, known.packages)])
    if manager == "brew":
        folders = "DYLD_FALLBACK_LIBRARY_PATH=/opt/homebrew/lib:/usr/local/lib:/usr/lib"
        recipe.operations.append(Manual("If it is still not found, add Homebrew's folder:", ("export", folders)))
    return recipe


def conda_requirement(snapshot: Snapshot, name: str) -> Requirement:
    """Return the conda package for a library. Of several FFmpeg releases that a package tries, it is the newest."""
    known = libraries.system_library(name)
    assert known is not None
    missing = [failure.library for failure in snapshot.failures_of(MissingLibrary)]
    release = max(map(libraries.ffmpeg_release, [name, *missing])) if libraries.ffmpeg_release(name) else 0
    return Requirement(known.packages["conda"], f"=={release}.*" if release else "", conda=True)


def supply_tool(context: Context, name: str) -> Recipe:
    """Return the recipe that installs a tool. conda needs no administrator, so it comes first where it has one."""
    snapshot, tool = context.snapshot, tools.TOOLS.get(name)
    if tool and "conda" in tool.packages and snapshot.interpreter.conda and knows_host(snapshot):
        return recipes.satisfy(context, Requirement(tool.packages["conda"], conda=True))
    return Recipe(f"install {tool.what if tool else name}", [provide_tool(snapshot, name, context.torch_build)])


def provide_tool(snapshot: Snapshot, name: str, torch: Build) -> Manual:
    if name == "c++" and snapshot.host.system in _COMPILER_BY_SYSTEM:
        return _COMPILER_BY_SYSTEM[snapshot.host.system]
    if tool := tools.TOOLS.get(name):
        step = _install(snapshot, tool.what, tool.packages)
        if step.command or not tool.packages:
            return step
        examples = [f"{package} with {manager}" for manager, package in list(tool.packages.items())[:2]]
        return Manual(f"Install {tool.what}, for example {' or '.join(examples)}.")
    home = "CUDA_HOME" if name == "nvcc" else "ROCM_HOME"
    toolkit = f"the {torch.label} toolkit" if torch.runtime else "the toolkit of torch's GPU build"
    return Manual(f"Install {toolkit}, which has {name}, and point {home} at it.")


def _install(snapshot: Snapshot, what: str, names: dict[str, str]) -> Manual:
    manager = _manager(snapshot)
    return Manual(f"Install {what}.", (*_INSTALL[manager], names[manager]) if manager in names else ())


def _manager(snapshot: Snapshot) -> str:
    by_distro = next(filter(None, map(_MANAGERS.get, snapshot.host.distros)), "")
    return {"macos": "brew", "windows": "winget"}.get(snapshot.host.system, by_distro)


def use_headless(context: Context) -> Recipe:
    """Replace OpenCV with its headless build.

    All builds write into one folder, so each one with a GUI is removed. The fullest is installed as headless.
    """
    snapshot, twins = context.snapshot, libraries.headless_twins()
    with_windows = [package for package in map(snapshot.package, twins) if package and is_version(package.version)]
    if not with_windows:
        text = (
            "See which OpenCV this lists. Uninstall it, and install the same version with -headless after its name, "
            "such as opencv-python-headless or opencv-contrib-python-headless."
        )
        return by_hand(_TITLE, text, (context.python, "-m", "pip", "list"))
    fullest = with_windows[0]
    twin = Requirement(twins[fullest.key], f"=={fullest.version}")
    recipe = Recipe(_TITLE, [Uninstall(package.name) for package in with_windows], [_NO_WINDOWS])
    recipe.operations.append(Install((twin,), force=True, location=fullest.location))

    manager = manager_for(snapshot)
    if manager is None:
        recipe.notes.append(f"Installing a package that requires {fullest.name} brings that back; then repeat this.")
        return recipe
    required = {requirement.key for package in snapshot.packages for requirement in package.requires}
    names = [package.key for package in with_windows]
    unwanted = [name for name in names if name in required or not manager.manifest.declared(name)]
    if unwanted and manager.name != "uv":
        return Recipe()  # it has no way to leave out what another package requires
    if unwanted:
        overrides = ", ".join(f"\"{name}; sys_platform == 'never'\"" for name in unwanted)
        recipe.operations.append(Prerequisite(manager.by_hand(["[tool.uv]", f"override-dependencies = [{overrides}]"])))
    return recipe


def provide_by_conda(context: Context, change: ProvideLibraryByConda) -> Recipe:
    tool = conda.program(context.snapshot)
    wanted = conda_requirement(context.snapshot, change.name)
    command = (tool or "micromamba", "create", "-y", "-p", change.folder, "-c", "conda-forge", str(wanted))
    text = "Fill that folder:" if tool else "Get micromamba, which is a single file, and fill that folder:"
    return Recipe(f"take {wanted.name} from conda-forge, which needs no root", [Prerequisite(Manual(text, command))])


def with_users_rights(host: Host, step: PlanStep) -> PlanStep:
    if not isinstance(step, Manual) or host.rights not in ("root", "none"):
        return step
    text = step.text
    for words in _IN_TEXT:
        text = text.replace(words, words.removesuffix("sudo "))
    command = step.command[1:] if step.command[:1] == ("sudo",) else step.command
    without_sudo = replace(step, text=text, command=command)
    if host.rights == "root" or without_sudo == step:
        return without_sudo
    command = tuple("YOUR_USER_NAME" if word == "$USER" else word for word in command)  # another person runs it
    who = "whoever builds the image" if host.container else "an administrator"
    return Manual(f"This needs root, and there is no sudo, so ask {who}. {text}", command)
