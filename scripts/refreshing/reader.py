"""Pages of wheels, and the few facts that are read from inside a wheel. No wheel is fetched whole, or run."""

from __future__ import annotations

import email.parser
import json
import re
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from refreshing.listing import Wheel, wheels_of
from torchdoctor.collect.index_settings import Settings
from torchdoctor.knowledge import devices
from torchdoctor.knowledge.releases import parse_variant
from torchdoctor.repair.index.errors import IndexUnreadable
from torchdoctor.repair.index.ranges import Downloader, RangedFile
from torchdoctor.repair.index.session import Session
from torchdoctor.repair.index.sources import Source

_TIMEOUT = 60
_BINDINGS = ("torch/lib/libtorch_python.so", "torch/lib/torch_python.dll")
# The string that torch.cuda.get_arch_list() splits. The library that has it is a hundredth of the one with the code.
_ARCH_LISTS = {
    "cuda": re.compile(rb"sm_\d{2,3}[af]?(?: (?:sm|compute)_\d{2,3}[af]?){1,40}\0"),
    "rocm": re.compile(rb"gfx[0-9a-f]{3,4}(?:[ ;]gfx[0-9a-f]{3,4}){2,60}\0"),
}


class Unread(Exception):
    """A page or a wheel cannot be read, so the rows that rest on it must stay as they are."""


class Reader:
    def __init__(self, settings: Settings, cache: Path) -> None:
        self.problems: list[str] = []
        self._session = Session(replace(settings, timeout=_TIMEOUT))
        self._downloader = Downloader(self._session, budget=150 << 20)
        self._file = cache / "wheels.json"
        self._facts: dict[str, str] = json.loads(self._file.read_text()) if self._file.exists() else {}

    def close(self) -> None:
        self._session.close()
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._file.write_text(json.dumps(self._facts))

    def listed(self, url: str, name: str = "") -> list[Wheel]:
        """The wheels of a name on an index. With no name, `url` is one page of wheels."""
        try:
            return wheels_of(Source(url, self._session, is_flat=not name).links(name))
        except IndexUnreadable as error:
            raise self._unread(str(error)) from None

    def variant(self, wheel: Wheel) -> str:
        """Such as cu126. It is "any" for a wheel with nothing compiled."""
        if wheel.platform == "any":
            return "any"
        if wheel.platform.startswith("macos"):
            return "cpu"
        return wheel.version.local or self._fact("variant", wheel, _variant)

    def torch_specifier(self, wheel: Wheel) -> str:
        return self._fact("torch", wheel, _torch_specifier)

    def targets(self, wheel: Wheel) -> str:
        """The GPUs that a torch has machine code for, as the table spells them. Empty if the wheel does not say."""
        arch_list = _ARCH_LISTS.get(parse_variant(self.variant(wheel))[0])
        if arch_list is None:
            return ""
        targets = self._fact("targets", wheel, lambda archive: _targets(archive, arch_list))
        if not targets:
            self.problems.append(f"{wheel.link.filename} has no list of GPU targets")
        return targets

    def _fact(self, kind: str, wheel: Wheel, read: Callable[[zipfile.ZipFile], str]) -> str:
        key = f"{kind} {wheel.link.url}"
        if key not in self._facts:
            try:
                self._facts[key] = read(zipfile.ZipFile(RangedFile(wheel.link, self._downloader)))
            except (IndexUnreadable, zipfile.BadZipFile, OSError) as error:
                raise self._unread(f"{wheel.link.filename}: {error}") from None
        return self._facts[key]

    def _unread(self, problem: str) -> Unread:
        self.problems.append(problem)
        return Unread(problem)


def _text(archive: zipfile.ZipFile, pattern: str) -> str:
    name = next((name for name in archive.namelist() if re.fullmatch(pattern, name)), "")
    return archive.read(name).decode(errors="replace") if name else ""


def _variant(archive: zipfile.ZipFile) -> str:
    """PyPI refuses local tags in names, but version.py keeps them. xformers records the torch that it was built for."""
    text = _text(archive, r"xformers/cpp_lib\.json") or _text(archive, r"\w+/version\.py")
    if tag := re.search(r"\d\+(cpu|xpu|cu\d{3}|rocm[\d.]*\d)", text):
        return tag[1]
    if cuda := re.search(r"^cuda\b[^=\n]{0,40}= '(\d+)\.(\d+)'", text, re.MULTILINE):
        return f"cu{cuda[1]}{cuda[2]}"
    return "cpu"


def _torch_specifier(archive: zipfile.ZipFile) -> str:
    headers = email.parser.HeaderParser().parsestr(_text(archive, r"[^/]+\.dist-info/METADATA"))
    requirements = map(Requirement, headers.get_all("Requires-Dist", []))
    return next((str(need.specifier) for need in requirements if need.name == "torch" and not need.marker), "")


def _targets(archive: zipfile.ZipFile, arch_list: re.Pattern[bytes]) -> str:
    lists = [
        found for name in _BINDINGS if name in archive.NameToInfo for found in arch_list.findall(archive.read(name))
    ]
    targets = re.findall(r"(?:sm_|gfx)\w+", max(lists, key=len, default=b"").decode())
    return " ".join(target.removeprefix("sm_").removeprefix("gfx") for target in devices.in_order(set(targets)))
