"""Turn the hook on for every start of an interpreter. These files stay valid for every later release."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from torchdoctor.examine.target import Target
from torchdoctor.model.errors import InputError
from torchdoctor.model.names import numbers
from torchdoctor.share.store import write_atomically

# Late in the alphabet, so that a .pth file which puts torchdoctor on the path has been read.
_NAME = "zz_torchdoctor_hook"
# Each is guarded, so that it is silent once torchdoctor has been uninstalled. The first is compiled at every start.
_PTH = b'import os;exec("try:import torchdoctor as t;t.install_hook()\\nexcept:0",{})\n'
_GUARDED = b"try:\n    import torchdoctor.auto\nexcept Exception:\n    pass\n"
_START_FILES = {  # PEP 829
    f"{_NAME}.py": b"def start():\n" + b"".join(b"    " + line for line in _GUARDED.splitlines(keepends=True)),
    f"{_NAME}.start": f"{_NAME}:start\n".encode(),
}
_BLOCK = b"# >>> torchdoctor hook >>>\n" + _GUARDED + b"# <<< torchdoctor hook <<<\n"
_ANY_BLOCK = re.compile(rb"(?:\A|\n)# >>> torchdoctor hook >>>\r?\n.*?# <<< torchdoctor hook <<<\r?\n", re.DOTALL)


def folder_of(target: Target, *, user: bool) -> str:
    if user and not target.interpreter.user_site:
        raise InputError(f"{target.interpreter.executable} does not read the user's site-packages; leave out --user")
    return target.interpreter.user_site if user else target.interpreter.site


def install(target: Target, folder: str, *, sitecustomize: bool) -> Iterator[str]:
    """Yields each file that it changes."""
    if sitecustomize:
        path = os.path.join(folder, "sitecustomize.py")
        existing = _read(path)
        # The newline before the block tells `uninstall` that the file was there before.
        files = (
            {}
            if existing and _ANY_BLOCK.search(existing)
            else {path: _BLOCK if existing is None else existing + b"\n" + _BLOCK}
        )
    else:
        named = {**(_START_FILES if numbers(target.interpreter.version) >= (3, 15) else {}), f"{_NAME}.pth": _PTH}
        files = {os.path.join(folder, name): data for name, data in named.items()}
    for path, data in files.items():
        if _read(path) != data:
            os.makedirs(folder, exist_ok=True)
            write_atomically(path, data)
            yield path


def uninstall(folder: str) -> Iterator[str]:
    for path in installed(folder):
        data = _read(path) or b""
        if os.path.basename(path) == "sitecustomize.py" and (rest := _ANY_BLOCK.sub(b"", data), data[:1] == b"\n") != (
            b"",
            False,
        ):
            write_atomically(path, rest)
        else:
            os.remove(path)
        yield path


def installed(folder: str) -> list[str]:
    ours = [os.path.join(folder, name) for name in (f"{_NAME}.pth", *reversed(_START_FILES))]
    customize = os.path.join(folder, "sitecustomize.py")
    return [*filter(os.path.exists, ours), *[customize] * bool(_ANY_BLOCK.search(_read(customize) or b""))]


def why_inactive(target: Target, folder: str) -> str:
    """Empty if a new process has the hook on. `target` must have been examined since the last change."""
    customize = os.path.join(folder, "sitecustomize.py")
    if target.has_hook:
        return "TORCHDOCTOR=0 turns it off in this shell" * (target.environ.get("TORCHDOCTOR") == "0")
    if customize in installed(folder) and target.sitecustomize not in ("", customize):
        return f"{target.sitecustomize} hides that sitecustomize.py; install the hook without --sitecustomize"
    return f"torchdoctor cannot be imported when {target.interpreter.executable} starts; install it in {folder}"


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None
