"""Make a snapshot safe to post. Each name is replaced in the same way everywhere, so the causes still agree."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Callable

from torchdoctor.model import codec, paths
from torchdoctor.model.snapshot import Snapshot

_SECRETS = (
    (re.compile(r"(?<=://)[^/\s]{1,2000}@"), "***@"),
    (re.compile(r"(?<=/t/)[\w-]{16,200}(?=/)"), "***"),  # conda's tokens
    (
        re.compile(r"(?i)((?:token|key|secret|password|passwd|signature|sig|credential|auth)=)[^&\s'\"]{1,2000}"),
        r"\1***",
    ),
    (re.compile(r"\b(?:hf_|ghp_|github_pat_|glpat-|pypi-Ag|sk-|AKIA)[A-Za-z0-9_-]{16,400}"), "***"),
    (re.compile(r"(?<![\w.-])(/home/|/Users/)[^/\s:'\"]+"), r"\1USER"),
    (re.compile(r"(?i)(\b[A-Z]:[\\/]+Users[\\/]+)[^\\/;'\"\n]+"), r"\1USER"),
)
# As a user's name these would be replaced in paths that hold no secret, and that the causes read.
_ORDINARY_FOLDERS = {
    "root",
    "user",
    "torch",
    "lib",
    "bin",
    "python",
    "cuda",
    "conda",
    "nvidia",
    "rocm",
    "env",
    "venv",
    "usr",
    "home",
    "opt",
    "dev",
    "stubs",
}


def redact(snapshot: Snapshot, environ: Mapping[str, str], home: str) -> Snapshot:
    return codec.decode(Snapshot, _apply(_scrubber(snapshot, environ, home), codec.encode(snapshot)))


def _scrubber(snapshot: Snapshot, environ: Mapping[str, str], home: str) -> Callable[[str], str]:
    rules = list(_SECRETS)
    home = home.rstrip("/\\")
    if paths.basename(home) and home != "~":
        stand_in = r"C:\\Users\\USER" if snapshot.host.system == "windows" else "/home/USER"
        rules.insert(0, (re.compile(rf"(?<![\w.-]){re.escape(home)}(?![\w.-])"), stand_in))
    users = {paths.basename(home), *(environ.get(name, "") for name in ("USER", "LOGNAME", "USERNAME", "SUDO_USER"))}
    for user in sorted(users - _ORDINARY_FOLDERS):
        if len(user) > 1 and not snapshot.package(user):
            # A short name, or that of the distribution, is a word in other places too: there only whole folders count.
            is_common = len(user) < 4 or user in snapshot.host.distros
            before, after = (r"(?<=[\\/])", r"(?![^\\/:;\s])") if is_common else ("(?<![A-Za-z])", "(?![a-z])")
            rules.append((re.compile(before + re.escape(user) + after), "USER"))

    def scrub(text: str) -> str:
        for pattern, replacement in rules:
            text = pattern.sub(replacement, text)
        return text

    return scrub


def _apply(scrub: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        # These hold our own vocabulary, which a user's name could collide with.
        return {
            key: item if key in ("kind", "outcome", "state", "system") else _apply(scrub, item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_apply(scrub, item) for item in value]
    return scrub(value) if isinstance(value, str) and value not in ("probe", "exception", "text", "files") else value
