"""Turn the hook on for every start of an interpreter. These files stay valid for every later release."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from torchdoctor.collect.target import Target
from torchdoctor.model.errors import InputError
from torchdoctor.model.names import numbers
from torchdoctor.snapshots.atomic import write_atomically

# Late in the alphabet, so that a .pth file which puts torchdoctor on the path has been read.
_NAME = "zz_torchdoctor_hook"
# Each is guarded, so that it is silent once torchdoctor has been uninstalled. The first is compiled at every start.
_PTH = b'import os;exec("try:import torchdoctor as t;t.install_hook()\\nexcept:0",{})\n'
_GUARDED = b"try:\n    import torchdoctor.auto\nexcept Exception:\n    pass\n"
_START_FILES = {  # PEP 829
    f"{_NAME}.py": b"def start():\n" + b"".join(b"    " + line for line in _GUARDED.splitlines(keepends=True)),
    f"{_NAME}.start": f"{_NAME}:start\n".encode(),
}
_CUSTOMIZE = "sitecustomize.py"
_BLOCK = b"# >>> torchdoctor hook >>>\n" + _GUARDED + b"# <<< torchdoctor hook <<<\n"
_ANY_BLOCK = re.compile(
    rb"(?:\A|\n)# >>> torchdoctor hook >>>\r?\n(?:(?!# >>> torchdoctor).)*?# <<< torchdoctor hook <<<\r?\n", re.DOTALL
)


def folder_of(target: Target, *, user: bool) -> str:
    if user and not target.interpreter.user_site:
        raise InputError(f"{target.interpreter.executable} does not read the user's site-packages; leave out --user")
    return target.interpreter.user_site if user else target.interpreter.site


def install(target: Target, folder: str, *, sitecustomize: bool) -> Iterator[str]:
    """Yields each file that it changes."""
    files = {}
    if sitecustomize:
        files[_CUSTOMIZE] = _with_block(_read(os.path.join(folder, _CUSTOMIZE)))
    else:
        if numbers(target.interpreter.version) >= (3, 15):
            files.update(_START_FILES)
        files[f"{_NAME}.pth"] = _PTH
    for name, data in files.items():
        path = os.path.join(folder, name)
        if _read(path) != data:
            os.makedirs(folder, exist_ok=True)
            write_atomically(path, data)
            yield path


def _with_block(existing: bytes | None) -> bytes:
    if existing is None:
        return _BLOCK
    if _ANY_BLOCK.search(existing):
        return existing
    return existing + b"\n" + _BLOCK  # the newline tells `_remove_block` that even an empty file was there before


def uninstall(folder: str) -> Iterator[str]:
    """Yields each file that it changes or deletes."""
    for path in installed(folder):
        if os.path.basename(path) == _CUSTOMIZE:
            _remove_block(path)
        else:
            os.remove(path)
        yield path


def _remove_block(path: str) -> None:
    """Deletes the file if we made it and it holds nothing else."""
    data = _read(path) or b""
    rest = _ANY_BLOCK.sub(b"", data)
    was_there_before = data.startswith(b"\n")
    if rest or was_there_before:
        write_atomically(path, rest)
    else:
        os.remove(path)


def installed(folder: str) -> list[str]:
    paths = [os.path.join(folder, name) for name in (f"{_NAME}.pth", *reversed(_START_FILES))]
    found = [path for path in paths if os.path.exists(path)]
    customize = os.path.join(folder, _CUSTOMIZE)
    if _ANY_BLOCK.search(_read(customize) or b""):
        found.append(customize)
    return found


def why_inactive(target: Target, folder: str) -> str:
    """Empty if a new process has the hook on. `target` must have been examined since the last change."""
    customize = os.path.join(folder, _CUSTOMIZE)
    if target.has_hook:
        return "TORCHDOCTOR=0 turns it off in this shell" if target.environ.get("TORCHDOCTOR") == "0" else ""
    if customize in installed(folder) and target.sitecustomize not in ("", customize):
        return f"{target.sitecustomize} hides that sitecustomize.py; install the hook without --sitecustomize"
    return f"torchdoctor cannot be imported when {target.interpreter.executable} starts; install it in {folder}"


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None
