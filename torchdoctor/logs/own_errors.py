"""Decide whether an error is the program's own: by an exact known message, or by a slip in the user's own file."""

from __future__ import annotations

import re

from torchdoctor.knowledge import companions, optional_imports, standard_modules
from torchdoctor.knowledge.messages import has_flag
from torchdoctor.logs.patterns import find, match_weak_row
from torchdoctor.logs.tracebacks import Raised
from torchdoctor.model import paths
from torchdoctor.model.failure import is_unpickler

_FILE_READER = re.compile(r"[\\/](?:torch[\\/]serialization|numpy[\\/]lib[\\/]\w{1,30}|PIL[\\/]Image)\.py$")
_DATA_SUFFIX = re.compile(
    r"\.(?:[ct]sv|jsonl|parquet|np[yz]|h5|pth?|ckpt|safetensors|jpe?g|png|wav|flac|mp[34])$", re.I
)
_NOT_DATA = re.compile(r"-packages|^/(?:dev|proc|sys|usr|etc|lib|bin)\b|\.(?:so|dll|dylib|pyd|exe|h|cu|cpp|o|py)\b")
# Where tools put what they download, generate or install: any hidden folder, such as ~/.cache, and some others.
_MANAGED_FOLDER = re.compile(
    r"(?:^|[\\/])(?:\.\w|transformers_modules|torchinductor_|torch_extensions)|\.(?:egg|zip|exe)[\\/]"
    r"|^/(?:opt/python|nix/store|usr/(?:local/)?share)/"
)
_CELL = re.compile(r"ipykernel_|ipython-input-")
# A program in one of these belongs to the project in the folder above.
_PROGRAM_FOLDERS = frozenset("bin demo examples notebooks scripts src tests tools".split())

# The hub's answers to a wrong name or to a lack of access.
_HUB_REFUSALS = frozenset(("EntryNotFoundError", "GatedRepoError", "HFValidationError", "RepositoryNotFoundError"))
# A library does not pass on such an answer with these: its handler has itself failed.
_MISFITS = frozenset(("AttributeError", "ImportError", "ModuleNotFoundError", "TypeError"))
_ERROR = re.compile(r"(?i)\b(?:error|fatal) ?: |\bfailed\b")
_OPENING = 3000  # characters
_SELDOM_OPTIONAL = frozenset("F Image nn np optim pd plt torch tqdm".split())


def is_programs_own(raised: Raised) -> bool:
    """Return whether every exception in the chain is shown to be the program's own error."""
    is_refused_by_hub = any(link.type in _HUB_REFUSALS for link in (*raised.earlier, raised))
    if is_refused_by_hub and raised.type not in _MISFITS:
        return True
    handled = [link for link in raised.earlier if link.type != "StopIteration"]
    return all(map(_has_evidence, [*handled, raised]))


def says_nothing_more(raised: Raised, exceptions: list[Raised]) -> bool:
    """Return whether an error only quotes another, or comes from an object that another left half made."""
    if _follows_its_stack(raised):
        return raised.frames[-1].function == "__del__" and raised is not exceptions[0]
    originals = [other.words for other in exceptions if _follows_its_stack(other)]
    return any(words[:40] in raised.words or words.startswith(raised.words) for words in originals)


def misuse_without_class(text: str) -> str:
    """Return a known message that is given with no exception's name, as in ComfyUI's dialog."""
    line = next((line for line in text[:_OPENING].splitlines() if has_flag(match_weak_row(line)[0], "own")), "")
    has_later_error = bool(line) and _ERROR.search(text.partition(line)[2]) is not None
    return "" if has_later_error else line


def remark(words: str) -> str:
    return f"This does not look like a problem with the installation, but with the program or its data: {words}"


def in_words(raised: Raised) -> str:
    if _is_missed_by_checkpoint(raised):
        return f"{raised.words}. The checkpoint names the code that saved it: load it where that code can be imported."
    return raised.words


def _is_users_file(path: str) -> bool:
    """Return whether a file is not installed, not Python's own, and not in a checkout of a known package."""
    return not _is_installed(path) and not any(map(companions.is_often_checked_out, paths.parts(path)[:-1]))


def _is_installed(path: str) -> bool:
    """Return whether an installer, a download tool or Python put the file there. A setup.py counts too."""
    if paths.split_site(path)[0] or paths.looks_standard(path) or _MANAGED_FOLDER.search(path):
        return True
    return path.endswith(".pyx") or paths.basename(path) == "setup.py"


def _has_evidence(raised: Raised) -> bool:
    message_id, values = match_weak_row(raised.words)
    if has_flag(message_id, "own") or _is_missed_by_checkpoint(raised):
        return True
    if _has_lost_its_stack(raised):
        raised = raised._replace(frames=[], source="")
    if message_id == "python.damaged-file":  # libraries also read files of their own
        is_checkpoint = any(paths.parts(frame.path)[-2:] == ["torch", "serialization.py"] for frame in raised.frames)
        return is_checkpoint or _user_opened_file(raised)
    if message_id == "python.no-such-file":
        return _is_data_file(values["path"], raised)
    if raised.frames and not _is_in_project(raised.frames[-1].path, raised):
        return False
    if message_id == "python.undefined-name":
        return "suggestion" in values or _is_forgotten_or_mistyped(values["name"], raised)
    if missing := next((hit for hit in find(raised.words) if hit.row.id == "missing-name"), None):
        return _is_missing_from_own_module(missing.match.groupdict(), raised)
    is_in_users_line = bool(raised.frames) or raised.is_in_cell
    return (
        is_in_users_line
        and has_flag(message_id, "slip")
        and not raised.is_explicit
        and not _uses_machine(raised.source)
    )


def _uses_machine(line: str) -> bool:
    """Return whether a line asks torch about its GPUs, or uses a package whose import may have failed inside `try`."""
    return "torch.cuda." in line or any(map(optional_imports.provider_of, re.findall(r"\w+", line)))


def _follows_its_stack(raised: Raised) -> bool:
    return bool(raised.frames) and raised.frames[-1].end <= raised.position


def _has_lost_its_stack(raised: Raised) -> bool:
    """Return whether the error is a quotation, followed by a traceback that was cut off."""
    return len(raised.frames) > 1 and raised.position < raised.frames[0].start < raised.frames[-1].start


def _is_missed_by_checkpoint(raised: Raised) -> bool:
    """Return whether a checkpoint names code that cannot be imported.

    A pickle names the modules and classes of the program that saved it.
    """
    if not raised.frames or not is_unpickler(raised.frames[-1].path):
        return False
    return raised.type == "ModuleNotFoundError" or match_weak_row(raised.words)[0] == "pickle.no-attribute"


def _is_in_project(path: str, raised: Raised) -> bool:
    """Return whether a file is the user's and under the program's folder. Elsewhere it may be a library."""
    if not _is_users_file(path):
        return False
    program = next(filter(_is_users_file, _files(raised)), "")
    if not (paths.is_absolute(program) and paths.is_absolute(path)) or _CELL.search(path) or path == program:
        return True
    folder = paths.parent(program)
    if paths.basename(folder) in _PROGRAM_FOLDERS:
        folder = paths.parent(folder)
    return paths.is_within(path, folder or paths.parent(program))


def _is_forgotten_or_mistyped(name: str, raised: Raised) -> bool:
    """Return whether an undefined name is a slip, and not the result of an import that failed inside `try`."""
    if raised.is_in_cell and not _files(raised):  # there people forget to run the cell with the imports
        return True
    if optional_imports.is_alias(name) and re.search(rf"\b{name} ?[-+*/]|[-+*/] ?{name}\b(?!\.)", raised.source):
        return True  # a module takes no part in arithmetic
    if not raised.frames or optional_imports.provider_of(name):
        return False
    is_plain_variable = re.search(rf"\b{name}\b(?![.(])", raised.source) is not None and name.islower()
    return is_plain_variable or name in _SELDOM_OPTIONAL or standard_modules.is_standard(name)


def _files(raised: Raised) -> list[str]:
    """Return the files on the stack, outermost first, without a notebook's cells."""
    return [frame.path for frame in raised.frames if frame.path.endswith(".py") and not _CELL.search(frame.path)]


def _user_opened_file(raised: Raised) -> bool:
    files = [frame.path for frame in raised.frames]
    askers = [path for path in files if not paths.looks_standard(path) and not _FILE_READER.search(path)]
    return _is_in_project(askers[-1], raised) if askers else raised.is_in_cell


def _is_data_file(path: str, raised: Raised) -> bool:
    if _NOT_DATA.search(path) or _MANAGED_FOLDER.search(path):
        return False
    if _DATA_SUFFIX.search(path):
        return True
    is_program = path.isalnum() or any(paths.basename(frame.path) == "subprocess.py" for frame in raised.frames)
    return not is_program and _user_opened_file(raised) and not _uses_machine(raised.source)


def _is_missing_from_own_module(values: dict[str, str], raised: Raised) -> bool:
    """Return whether a name is missing from the user's own module. A library may have it in another version."""
    file = values.get("provider") or ""
    # What a package lacks may be a compiled part that was never built.
    if not file.endswith(".py") or paths.basename(file) == "__init__.py":
        return False
    return _is_in_project(file, raised) and not _hides_library(values["module"].partition(".")[0])


def _hides_library(top: str) -> bool:
    return standard_modules.is_standard(top) or companions.is_known_distribution(companions.distribution_for(top))
