"""`torchdoctor hook`"""

from __future__ import annotations

from argparse import Namespace

from torchdoctor.cli import hook_files, inputs, results
from torchdoctor.collect.target import Target, examine_target
from torchdoctor.model.errors import InputError
from torchdoctor.render import terminal


def main(options: Namespace) -> int:
    request = inputs.request_of(options)
    target = examine_target(request)
    folder = hook_files.folder_of(target, user=options.user)
    try:
        lines = _change_files(options, target, folder)
        files = hook_files.installed(folder)
    except OSError as error:
        message = f"cannot change {error.filename or folder}: {error.strerror}"
        if not options.user:
            message += "; try --user"
        raise InputError(message) from None
    if lines:
        target = examine_target(request)

    python = target.interpreter.executable
    obstacle = hook_files.why_inactive(target, folder) if files or target.has_hook else ""
    if obstacle:
        lines.append(f"The hook is installed but not active: {obstacle}.")
    elif target.has_hook:
        lines.append(f"The hook is on for {python}, through {files[0] if files else 'other start-up code'}.")
    else:
        lines.append(f"The hook is off for {python}.")
    results.emit(options, lambda paint: "\n".join(map(terminal.safe, lines)))

    is_on = target.has_hook and not obstacle
    return 0 if is_on or options.action == "uninstall" else 1


def _change_files(options: Namespace, target: Target, folder: str) -> list[str]:
    """Returns a line for each change."""
    if options.action == "install":
        return [f"wrote {path}" for path in hook_files.install(target, folder, sitecustomize=options.sitecustomize)]
    if options.action == "uninstall":
        return [f"took the hook out of {path}" for path in hook_files.uninstall(folder)]
    return []
