"""How projects lay out their code: usual folder names, checkouts inside checkouts, and folders of plug-ins.

These tell from the paths of a failed import that Python found the wrong folder. The parser and the rules both ask.
"""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import name_history, popular, standard_modules
from torchdoctor.model import paths
from torchdoctor.model.failure import MissingModule, MissingName, NotFound

_USUAL_FOLDERS = frozenset("config configs data dataset lib model models modules src tools utils".split())
_FOLDERS_OF_CHECKOUTS = ("3rdparty", "repositories", "submodules", "third_party", "thirdparty")
# The folder of plug-ins, with the application's own modules.
_APPLICATIONS = {
    "custom_nodes": ("comfy", "comfy_api", "comfy_execution", "comfy_extras", "folder_paths", "nodes", "server"),
    "extensions": ("modules", "modules_forge", "ldm_patched"),
}


def is_usual_folder(module: str) -> bool:
    """Return whether many projects have a folder of this name."""
    return module in _USUAL_FOLDERS


def is_meant_for_own_folder(failure: NotFound) -> bool:
    """Return whether the program got an installed package for a name that projects give to a folder of their own."""
    if failure.package or failure.is_from_unpickling:
        return False
    if failure.top_module == "datasets":  # also Hugging Face's, so only a module that it never had counts
        is_inner_module = isinstance(failure, MissingModule) and failure.module != "datasets"
        return is_inner_module and name_history.of_module(failure.module) is None
    return failure.top_module in _USUAL_FOLDERS and bool(paths.split_site(failure.provider)[0])


def is_in_other_usual_folder(failure: NotFound) -> bool:
    """Return whether Python has found a `models` or its like, which lacks the module and is not the importer's own."""
    top = failure.top_module
    is_inner_module = isinstance(failure, MissingModule) and failure.module != top
    if not is_inner_module or failure.package or failure.is_from_unpickling or failure.top_is_file:
        return False
    return is_usual_folder(top) and failure.module.count(".") == 1 and top not in paths.parts(failure.needed_by)


def stand_in_for_library(failure: NotFound) -> str:
    """Return the program's own file or folder that Python took for a library of the same name, where the error shows
    it.
    """
    top, file = failure.top_module, failure.provider
    if not file or paths.split_site(file)[0] or failure.module != top or not popular.is_library(top):
        return ""
    if paths.basename(file) == f"{top}.py":
        return file
    # Any other folder may be a checkout of the library.
    return paths.parent(file) if top in _USUAL_FOLDERS and paths.basename(file) == "__init__.py" else ""


def is_missed_in_checkout(failure: MissingName) -> bool:
    return bool(twin_checkouts(failure) or inner_checkout(failure))


def _is_between_checkouts(failure: MissingName) -> bool:
    files = (failure.needed_by, failure.provider)
    is_outside_site = all(paths.is_absolute(file) and not paths.split_site(file)[0] for file in files)
    return is_outside_site and not failure.is_circular and not failure.is_compiled_part


def twin_checkouts(failure: MissingName) -> tuple[str, str] | None:
    """Return the importer's checkout and the imported module's, where they are two folders of the same name."""
    other = path_entry(failure)
    if paths.basename(other) == "src":
        other = paths.parent(other)
    if not other or not _is_between_checkouts(failure) or paths.is_within(failure.needed_by, other):
        return None
    own = _folder_named(paths.basename(other), failure.needed_by)
    return (own, other) if own else None


def inner_checkout(failure: MissingName) -> str:
    """Return the checkout of another project that the importer's project keeps inside itself."""
    if not _is_between_checkouts(failure):
        return ""
    for folder in _folders_above(failure.provider):
        holder = paths.parent(folder)
        if paths.basename(holder) in _FOLDERS_OF_CHECKOUTS:
            is_asked_by_project = paths.is_within(failure.needed_by, paths.parent(holder))
            return folder if is_asked_by_project and not paths.is_within(failure.needed_by, holder) else ""
    return ""


def path_entry(failure: MissingName) -> str:
    return paths.parent(_folder_named(failure.top_module, failure.provider))


def _folder_named(name: str, file: str) -> str:
    return next((folder for folder in _folders_above(file) if paths.basename(folder) == name), "")


def _folders_above(file: str) -> Iterator[str]:
    """Yield the folders that hold a file, innermost first."""
    folder = paths.parent(file)
    while folder:
        yield folder
        folder = paths.parent(folder)


def plugin_of(path: str) -> tuple[str, str]:
    """Return the folder of plug-ins that a file is in, and its plug-in's name."""
    folders = paths.parts(path)[:-1]
    for folder, name in zip(folders, folders[1:]):
        if folder in _APPLICATIONS and not paths.split_site(path)[0]:
            return folder, name
    return "", ""


def is_in_plugin(path: str) -> bool:
    return any(plugin_of(path))


def is_missed_by_plugin(failure: NotFound) -> bool:
    return is_of_application(failure) or is_of_other_plugin(failure)


def is_of_application(failure: NotFound) -> bool:
    folder, _ = plugin_of(failure.needed_by)
    if failure.subject == failure.top_module or is_in_plugin(failure.provider):
        return False
    if not failure.frames:
        return failure.top_module.startswith("comfy") and failure.top_module in _APPLICATIONS["custom_nodes"]
    return failure.top_module in _APPLICATIONS.get(folder, ())


def is_of_other_plugin(failure: NotFound) -> bool:
    (_, plugin), (_, other) = plugin_of(failure.needed_by), plugin_of(failure.provider)
    is_library = popular.is_library(failure.top_module) or standard_modules.is_standard(failure.top_module)
    return bool(plugin and other) and plugin != other and not is_library
