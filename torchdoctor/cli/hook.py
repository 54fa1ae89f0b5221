"""`torchdoctor hook`"""

from __future__ import annotations

from argparse import Namespace

from torchdoctor.cli import common, hook_files
from torchdoctor.examine.target import examine_target
from torchdoctor.model.errors import InputError
from torchdoctor.render import terminal


def main(options: Namespace) -> int:
    request = common.request_of(options)
    target = examine_target(request)
    folder = hook_files.folder_of(target, user=options.user)
    try:
        if options.action == "install":
            lines = [
                f"wrote {path}" for path in hook_files.install(target, folder, sitecustomize=options.sitecustomize)
            ]
        else:
            lines = (
                [f"took the hook out of {path}" for path in hook_files.uninstall(folder)]
                if options.action == "uninstall"
                else []
            )
        files = hook_files.installed(folder)
    except OSError as error:
        raise InputError(
            f"cannot change {error.filename or folder}: {error.strerror}" + "; try --user" * (not options.user)
        ) from None
    target = examine_target(request) if lines else target
    obstacle = hook_files.why_inactive(target, folder) if files or target.has_hook else ""
    if obstacle:
        lines.append(f"The hook is installed but not active: {obstacle}.")
    elif target.has_hook:
        lines.append(
            f"The hook is on for {target.interpreter.executable}, "
            f"through {files[0] if files else 'other start-up code'}."
        )
    else:
        lines.append(f"The hook is off for {target.interpreter.executable}.")
    common.emit(options, lambda paint: "\n".join(map(terminal.safe, lines)))
    return int(options.action != "uninstall" and (bool(obstacle) or not target.has_hook))
