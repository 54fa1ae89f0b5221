"""Make a file name another place, and keep the hashes that installers hold for it true."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable

from torchdoctor.collect.packages.distribution import as_in_record
from torchdoctor.repair.files import copy_file
from torchdoctor.repair.sandbox.mirror import Substitution

_CHUNK = 1 << 22
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_NATIVE = (b"\x7fELF", b"!<arch>", *_MACH_O)
_SHEBANG = re.compile(rb"#![^\0\r\n]+(?P<zip>[\r\n]+PK\x03\x04)?")  # in pip's launcher, a zip follows it
_RECORD_HASH = re.compile(rb"sha256=[\w-]{43},\d+")
_CONDA_HASH = re.compile(rb'("sha256_in_prefix": *")([0-9a-f]{64})')


def is_manifest(path: str) -> bool:
    """Whether a file lists the hashes of others. Those must be rewritten before it."""
    return path.endswith(f".dist-info{os.sep}RECORD") or os.path.dirname(path).endswith("conda-meta")


class Rewriter:
    def __init__(self, substitution: Substitution, by_line: Callable[[str], str] | None = None) -> None:
        """`by_line` takes the place of the substitution in files that list one path on each line."""
        self._substitution = substitution
        self._by_line = by_line
        self._pairs = {os.fsencode(old): os.fsencode(new) for old, new in substitution.pairs.items()}
        self._hashes: dict[bytes, bytes] = {}

    def is_named_in(self, path: str) -> bool:
        overlap = max(map(len, self._pairs))
        with open(path, "rb") as file:
            tail = b""
            while chunk := file.read(_CHUNK):
                seam = tail + chunk[:overlap]
                if any(old in chunk or old in seam for old in self._pairs):
                    return True
                tail = chunk[-overlap:]
        return False

    def copy(self, source: str, target: str, amend: Callable[[bytes], bytes] | None = None) -> bool:
        """Returns whether the copy differs from its source. `amend` makes a further change to it."""
        with open(source, "rb") as file:
            old = file.read()
        new = self._in_binary(old) if b"\0" in old else self._in_text(source, old)
        if amend:
            new = amend(new)
        if new == old:
            copy_file(source, target)
            return False
        with open(target, "xb") as file:
            file.write(new)
        if sys.platform == "darwin" and new.startswith(_MACH_O):
            # On Apple silicon, code with a stale signature is killed when it loads.
            subprocess.run(["/usr/bin/codesign", "--force", "--sign", "-", target], capture_output=True)
            with open(target, "rb") as file:
                new = file.read()
        shutil.copystat(source, target)
        self._hashes.update(zip(_hashes_of(old), _hashes_of(new)))
        return True

    def _in_text(self, path: str, data: bytes) -> bytes:
        if self._by_line and path.endswith((".pth", ".egg-link")):
            lines = re.split(r"([\r\n]+)", _decode(data))
            return _encode("".join(map(self._by_line, lines)))
        data = self._substitute(data)
        if self._hashes and is_manifest(path):
            data = _RECORD_HASH.sub(lambda match: self._hashes.get(match[0], match[0]), data)
            data = _CONDA_HASH.sub(lambda match: match[1] + self._hashes.get(match[2], match[2]), data)
        return data

    def _in_binary(self, data: bytes) -> bytes:
        """Offsets must stay, so a path that would grow is left as it is."""
        if data.startswith(b"MZ"):
            data = _SHEBANG.sub(lambda match: self._substitute(match[0]) if match["zip"] else match[0], data)
        for old, new in self._pairs.items():
            if len(new) > len(old) or new == old:
                continue
            if data.startswith(_NATIVE):
                data = _replace_in_c_strings(data, old, new)
            # Elsewhere a string's length may be stored with it. Repeated separators keep both length and meaning.
            data = data.replace(old, new.ljust(len(old), os.sep.encode()))
        return data

    def _substitute(self, data: bytes) -> bytes:
        return _encode(self._substitution(_decode(data)))


def _replace_in_c_strings(data: bytes, old: bytes, new: bytes) -> bytes:
    """Pads with NULs at the end of each string, as conda does."""
    strings, terminator, rest = data.rpartition(b"\0")
    rest_of_string = re.compile(re.escape(old) + rb"[^\0]*")
    strings = rest_of_string.sub(lambda match: match[0].replace(old, new).ljust(len(match[0]), b"\0"), strings)
    return strings + terminator + rest


def _hashes_of(data: bytes) -> tuple[bytes, bytes]:
    """As a wheel's RECORD writes it, and as conda does."""
    digest = hashlib.sha256(data).digest()
    return b"sha256=%s,%d" % (as_in_record(digest).encode(), len(data)), digest.hex().encode()


def _decode(data: bytes) -> str:
    return data.decode(sys.getfilesystemencoding(), "surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode(sys.getfilesystemencoding(), "surrogateescape")
