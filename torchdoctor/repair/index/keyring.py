"""Ask the user's keyring for the login that the installer would get from it."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import subprocess

from torchdoctor.repair.index.urls import shown

_TIMEOUT = 60  # seconds; the user may have to unlock it


def login_from_keyring(provider: str, python: str, url: str, user: str) -> tuple[str, str] | None:
    """`provider` is the installer's keyring-provider setting, and `user` may be empty."""
    module, program = [python, "-B", "-m", "keyring"], ["keyring"]
    commands = {"auto": [module, program], "import": [module], "subprocess": [program]}
    for command, service in itertools.product(commands.get(provider, []), (url, shown(url))):
        arguments = ("get", service, user) if user else ("--mode=creds", "--output=json", "get", service)
        with contextlib.suppress(OSError, subprocess.SubprocessError, ValueError, KeyError, TypeError):
            printed = _output_of([*command, *arguments])
            found = {"username": user, "password": printed.rstrip("\r\n")} if user else json.loads(printed)
            return str(found["username"]), str(found["password"])
    return None


def _output_of(argv: list[str]) -> str:
    # `python -m` imports from the current folder first, so that must not be the project's.
    return subprocess.check_output(
        argv, cwd=os.sep, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=_TIMEOUT, text=True
    )
