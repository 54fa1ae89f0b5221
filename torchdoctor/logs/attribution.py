"""Find which package a failure belongs to, where the stack is missing or only shows who passed the error on."""

from __future__ import annotations

import re
from dataclasses import replace

from torchdoctor.knowledge import companions, libraries, popular
from torchdoctor.logs.tracebacks import Frame, Raised
from torchdoctor.model import paths
from torchdoctor.model.failure import (
    Failure,
    LoadFailure,
    MissingLibrary,
    MissingModule,
    MissingName,
    NotFound,
    UnknownError,
    is_unpickler,
)
from torchdoctor.model.names import canonical

# A library that imports its parts lazily repeats their errors in these words.
_WRAPPER = re.compile(
    r"Failed\sto\simport\s(?P<module>\w{1,100})[\w.]{0,200}\sbecause\sof\sthe\sfollowing\serror[^:]{0,100}:"
    r"(?:\s[^\n]{0,400})?\Z"
)
_BINARY = re.compile(r"(?<![^\s'\"(\[])[^\s'\"()\[\]]{1,400}\.(?:so|pyd|dll|dylib)\b")
_EXTENSION_MODULE = re.compile(r"\.(?:cpython-[\w-]{1,40}\.so|abi3\.so|pyd)$")
_NOT_A_PACKAGE = re.compile(r"""[;,]\s['"](?P<top>\w{1,100})['"]\sis\snot\sa\spackage""")
_FROM_IMPORT = re.compile(r'\bfrom\s(?P<module>[\w.]{1,200})\simport\s(?P<names>\([^()"]{0,1000}|[\w, ]{1,300})')
_DOTTED_CALL = re.compile(r"(?<![\w.])(\w{1,60})\.(?:\w{1,60}\.){0,5}(\w{1,60})\(")
_LOG_LEVEL = re.compile(r"\b(?:DEBUG|INFO|WARN|WARNING)\b|Warning:")
_HEADING = re.compile("Error|Exception|NotFound|for custom nodes")
_AS_ERROR = re.compile(r"(?:ModuleNotFoundError|ImportError|for\scustom\snodes):\s?\Z")
_TYPED_IMPORT = re.compile(r"""(?:>>>\s|-c\s["'])(?:import|from)\s(\w{1,100})""")
_WARNING = re.compile(
    r"Warning:|Error caught was:|\bWARN(?:ING)?\b|\[W[ :]|\bW(?:\d{4} [\d:. ]{1,40})? [\w/]{1,200}\.cc:\d"
)
# Code that torch.hub has downloaded, and the standard library of an environment that is named, say, "torch".
_ONLY_NAMED_AFTER_PACKAGE = re.compile(r"\.cache[\\/]torch[\\/]hub[\\/]|[\\/]envs[\\/][^\\/]{1,100}[\\/][Ll]ib[\\/]")
_REACH = 1200


def owner_by_path(path: str) -> str:
    """Return a path's distribution, as far as the path alone tells."""
    site, _ = paths.split_site(path)
    if not site:
        return _checkout_of(path)
    below = [part for part in paths.parts(path[len(site) + 1 :]) if part]
    if below[0].endswith(".egg") and len(below) > 1:
        below = below[1:]
    top = below[0].partition(".")[0]
    if top == "nvidia" and len(below) > 2:
        return f"nvidia-{canonical(below[1])}"
    if below[-1].removeprefix("lib").startswith("onnxruntime_providers_cuda"):
        return "onnxruntime-gpu"
    if companions.is_namespace(top) and len(below) > 2:
        return companions.distribution_for(f"{top}.{below[1]}")
    if top.startswith("_"):  # no distribution has such a name, so the importer answers for it
        return companions.owner_of_compiled(top)
    return companions.owner_of_compiled(top) or companions.distribution_for(top)


def _checkout_of(path: str) -> str:
    if _ONLY_NAMED_AFTER_PACKAGE.search(path):
        return ""
    folders = [part for part in paths.parts(path)[:-1] if companions.is_often_checked_out(part)]
    if folders:
        return companions.distribution_for(folders[-1])
    if not _EXTENSION_MODULE.search(path) or paths.looks_standard(path):
        return ""
    module = paths.basename(path).partition(".")[0]
    return canonical(paths.basename(paths.parent(path)) if module.startswith("_") else module)  # as in ops/_C.so


def reattributed(failure: Failure, text: str, match: re.Match[str], frames: list[Frame]) -> Failure:
    """Correct a failure's package and module from the text around it, where the stack does not show them."""
    if isinstance(failure, NotFound) and frames and is_unpickler(frames[-1].path):
        return replace(failure, package="")  # the checkpoint asked for it
    if isinstance(failure, MissingName) and not failure.module:
        failure = replace(failure, module=_module_imported_from(failure, text, match.start()))
    if failure.source != "text":
        return failure
    if isinstance(failure, MissingName) and _is_empty_folder(failure, text, match.end()):
        failure = replace(failure, words=f"{failure.words} (unknown location)", in_empty_folder=True)
        if companions.moves_with_torch(failure.module):
            return MissingModule(
                failure.words, "text", frames=failure.frames, module=failure.module, in_empty_folder=True
            )
    if isinstance(failure, MissingModule) and (ending := _NOT_A_PACKAGE.match(text, match.end())):
        failure = replace(failure, words=f"{failure.words}; '{ending['top']}' is not a package", top_is_file=True)
    if isinstance(failure, LoadFailure) and (owner := companions.owner_of_compiled(failure.extension)):
        return replace(failure, package=owner)
    if isinstance(failure, MissingLibrary) and paths.parts(failure.library)[-3:-1] == ["torch", "lib"]:
        return replace(failure, package="torch")  # only torch opens its libraries by their path
    if isinstance(failure, LoadFailure) and _is_in_torchcodec_report(text, match.start()):
        return replace(failure, package="torchcodec")
    wrapper = wrapper_before(text, match.start())
    is_unplaced = not failure.package and not frames
    if isinstance(failure, LoadFailure) and not failure.needed_by and (wrapper or is_unplaced):
        return replace(failure, package=_loader_before(text, match.start()))
    if isinstance(failure, NotFound) and wrapper:
        return replace(failure, package=wrapper)
    return failure


def _is_in_torchcodec_report(text: str, position: int) -> bool:
    start = text.rfind("[start of libtorchcodec loading traceback]", 0, position)
    return start >= 0 and text.find("[end of libtorchcodec", start, position) < 0


def _module_imported_from(failure: MissingName, text: str, position: int) -> str:
    """Return the module of the last statement before the error that imports the name."""
    statements = _FROM_IMPORT.findall(text, max(position - _REACH, 0), position)
    modules = [module for module, names in statements if failure.name in re.split(r"\W", names)]
    if not modules or not modules[-1].startswith("."):
        return modules[-1] if modules else ""
    inner = modules[-1].lstrip(".")
    folders = paths.parts(paths.short(failure.needed_by))[: len(inner) - len(modules[-1])]
    if not paths.split_site(failure.needed_by)[0]:  # where the package starts is not known
        folders = folders[-1:]
    return ".".join(filter(None, [*folders, inner])) if folders else ""


def _is_empty_folder(failure: MissingName, text: str, end: int) -> bool:
    """Return whether the module is a folder with no __init__.py.

    Python imports what an uninstall left as a module with no file. Libraries that import lazily have none either.
    """
    is_whole_package = failure.module == failure.top_module and not popular.is_lazy(failure.module)
    return is_whole_package and text[end : end + 30].lstrip().startswith("(unknown location)")


def wrapper_before(text: str, position: int) -> str:
    """Return the package that only passes on the error at this position, if one does."""
    wrapper = _WRAPPER.search(text, max(position - 800, 0), position)
    return companions.distribution_for(wrapper["module"]) if wrapper else ""


def _loader_before(text: str, position: int) -> str:
    """Return the package whose binary was named last, or else the one that the user typed an import of."""
    before = text[max(position - _REACH, 0) : position]
    for binary in reversed(_BINARY.findall(before)):
        if owner := libraries.shipped_by(binary) or owner_by_path(binary):
            return owner
    typed = _TYPED_IMPORT.findall(before)
    return companions.distribution_for(typed[-1]) if typed else ""


def is_in_warning(text: str, position: int) -> bool:
    start = max(text.rfind("\n", 0, position) + 1, position - _REACH)
    return _WARNING.search(text, start, position) is not None


def is_remark(text: str, position: int) -> bool:
    """Return whether a program only logged these words and went on, as it does for an optional part."""
    start = max(text.rfind("\n", 0, position) + 1, position - _REACH)
    if _LOG_LEVEL.search(text, start, position):
        return "for custom nodes" not in text[start:position]
    if _HEADING.search(text, start, position + 40) or wrapper_before(text, position):
        return False
    return "Traceback (most recent call last)" in text[position : position + _REACH]


def has_stopped_import(text: str, position: int) -> bool:
    """Return whether a missing module is given as an error, and not as a remark of a program that went on."""
    heading = _AS_ERROR.search(text, max(position - 30, 0), position)
    if heading is None or is_in_warning(text, position):
        return text.startswith("python", position)
    before = text[max(heading.start() - 300, 0) : heading.start()]
    is_one_of_a_list = "Error: " in before and not before.endswith("\n") and heading[0].startswith("Module")
    return not is_one_of_a_list


def with_parties_of_call(error: UnknownError, raised: Raised) -> UnknownError:
    """Set the caller and the provider of a function that refused its arguments, from the line that calls it."""
    function = error.values.get("function")
    if not function or error.source != "text":
        return error
    is_passing_on = "**" in raised.source and "super(" not in raised.source
    package = "" if is_passing_on else error.package
    return replace(error, package=package, provider_package=_library_called(function, raised.source))


def _library_called(function: str, line: str) -> str:
    for alias, name in _DOTTED_CALL.findall(line):
        top = popular.imported_as(alias)
        if name in function.split(".") and popular.is_library(top) and not popular.is_settled(top):
            return companions.distribution_for(top)
    return ""
