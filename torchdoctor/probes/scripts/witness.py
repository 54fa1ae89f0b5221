"""What only a running process knows about itself, and how a probe reports back.

It imports nothing that Python has not loaded at start-up, since the user's files may hide any other module.
"""

from __future__ import annotations

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "GLIBC_TUNABLES")
_MAX_CHAIN = 30
_MAX_MESSAGE = 20000
_folder: list[str] = []  # the runner's


def request() -> Any:
    _folder.append(sys.argv.pop())  # an imported module may read or replace the arguments
    with open(os.path.join(_folder[0], "request"), "rb") as file:
        return marshal.load(file)


def record(**fields: object) -> None:
    """To a file, since native code writes to stdout. Version 2 of the format is read by every Python."""
    with open(os.path.join(_folder[0], "records"), "ab", buffering=0) as file:
        file.write(marshal.dumps(fields, 2))


def describe(error: BaseException) -> dict[str, Any]:
    """The fields of an Incident."""
    chain = _chain(error)
    frames = [frame for each in reversed(chain) for frame, _ in _frames(each)]
    importing = [str(frame.f_globals.get("__name__")) for frame in frames if frame.f_code.co_name == "<module>"]
    importing += [each.name for each in chain if isinstance(each, ModuleNotFoundError) and isinstance(each.name, str)]
    return {
        **surroundings(),
        "traceback": format_chain(error),
        "importing": [name for name in dict.fromkeys(importing) if name not in ("__main__", "__mp_main__", "None")],
        "opened": next(filter(None, map(_opened, chain)), ""),
    }


def surroundings() -> dict[str, Any]:
    try:
        cwd = os.getcwd()
    except OSError:
        cwd = ""
    return {
        "executable": sys.executable or "",
        "imported": [name for name in list(sys.modules) if isinstance(name, str) and "." not in name],
        "loaded": loaded_libraries(),
        "path": [entry for entry in sys.path if isinstance(entry, str)],
        "cwd": cwd,
        "variables": _loader_variables(),
        "notebook": "ipykernel" in sys.modules,
    }


def format_chain(error: BaseException) -> str:
    """As Python prints it, less the source lines."""
    blocks = []
    for each in _chain(error):
        lines = ["Traceback (most recent call last):"]
        for frame, number in _frames(each)[-100:]:
            lines.append(f'  File "{frame.f_code.co_filename}", line {number}, in {frame.f_code.co_name}')
        if isinstance(each, SyntaxError) and each.filename:
            lines.append(f'  File "{each.filename}", line {each.lineno or 0}, in <module>')
        try:
            message = str(each)[:_MAX_MESSAGE]
        except Exception:
            message = ""
        blocks.append("\n".join([*lines, f"{type(each).__name__}: {message}"]))
    return "\n\nThe above exception was the direct cause of the following exception:\n\n".join(blocks)


def loaded_libraries() -> list[str]:
    try:
        if sys.platform == "linux":
            with open("/proc/self/maps", "rb") as file:
                rows = [line.rstrip(b"\n").split(None, 5) for line in file]
            return list(dict.fromkeys(os.fsdecode(row[5]) for row in rows if len(row) == 6 and b".so" in row[5]))
        ctypes: Any = sys.modules.get("ctypes")  # importing it would load a library
        if ctypes is None:
            return []
        return _loaded_on_windows(ctypes) if os.name == "nt" else _loaded_on_macos(ctypes)
    except (OSError, AttributeError):
        return []


def _loaded_on_windows(ctypes: Any) -> list[str]:
    kernel = ctypes.WinDLL("kernel32")
    handles, used = (ctypes.c_void_p * 4096)(), ctypes.c_ulong()
    kernel.K32EnumProcessModules(ctypes.c_void_p(-1), handles, ctypes.sizeof(handles), ctypes.byref(used))
    name = ctypes.create_unicode_buffer(32768)
    count = min(used.value // ctypes.sizeof(ctypes.c_void_p), len(handles))
    return [
        name.value for each in handles[1:count] if kernel.GetModuleFileNameW(ctypes.c_void_p(each), name, len(name))
    ]


def _loaded_on_macos(ctypes: Any) -> list[str]:
    system = ctypes.CDLL(None)
    system._dyld_get_image_name.restype = ctypes.c_char_p
    return [os.fsdecode(system._dyld_get_image_name(each) or b"") for each in range(1, system._dyld_image_count())]


def _loader_variables() -> dict[str, str]:
    """The loader read these when the process started, and has seen no change to os.environ since."""
    try:
        with open("/proc/self/environ", "rb") as file:
            original = dict(os.fsdecode(pair).partition("=")[::2] for pair in file.read().split(b"\0"))
    except OSError:
        return {}
    if "PATH" in os.environ and "PATH" not in original:  # overwritten by a new process title
        return {}
    return {name: original.get(name, "") for name in _LOADER_VARIABLES}


def _chain(error: BaseException) -> list[BaseException]:
    """The exception, its causes and the members of any group, earliest first."""
    found: list[BaseException] = []
    pending: list[object] = [error]
    while pending and len(found) < _MAX_CHAIN:
        each = pending.pop()
        if isinstance(each, BaseException) and not any(each is other for other in found):
            found.append(each)
            members = getattr(each, "exceptions", ()) if "Group" in str(type(each).__mro__) else ()
            pending += [*members, each.__context__, each.__cause__]
    return found[::-1]


def _frames(error: BaseException) -> list[tuple[FrameType, int]]:
    frames, entry = [], error.__traceback__
    while entry:
        if not entry.tb_frame.f_globals.get("IS_PROBE"):
            frames.append((entry.tb_frame, entry.tb_lineno or 0))
        entry = entry.tb_next
    return frames


def _opened(error: BaseException) -> str:
    """The binary that was being loaded, which the loader's message leaves out when a dependency is missing."""
    candidates = [error.path] if isinstance(error, ImportError) else []
    candidates += [
        frame.f_locals.get("name") for frame, _ in _frames(error) if frame.f_globals.get("__name__") == "ctypes"
    ]
    return next((path for path in candidates if isinstance(path, str) and not path.endswith(".py")), "")
