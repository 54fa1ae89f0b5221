"""The stored description of a transaction, which serves as its journal and then as its undo record."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from typing import Literal, Optional

from torchdoctor.model import codec
from torchdoctor.model.errors import InputError

FORMAT = "torchdoctor-undo"
VERSION = 1
_FILE = "record.json"


@dataclass(frozen=True)
class Content:
    kind: Literal["file", "folder", "link"]
    mode: int = 0
    size: int = 0
    sha256: str = ""
    target: str = ""  # of a link


@dataclass(frozen=True)
class ChangedPath:
    root: int
    path: str  # below the root, with forward slashes
    old: Optional[Content] = None  # for a file, its bytes are in `old/<the entry's position>`
    new: Optional[Content] = None


@dataclass(frozen=True)
class Rename:
    root: int
    old: str
    new: str


@dataclass(frozen=True)
class Record:
    description: tuple[str, ...]
    time: str  # ISO 8601
    roots: tuple[str, ...]  # absolute, or relative to the prefix
    entries: tuple[ChangedPath, ...]
    renames: tuple[Rename, ...]
    distributions: tuple[str, ...]  # the metadata of what is installed and is not changed


def saved_file(folder: str, position: int) -> str:
    return os.path.join(folder, "old", str(position))


def write_record(folder: str, record: Record) -> None:
    with open(os.path.join(folder, _FILE), "x", encoding="utf-8") as file:
        file.write(json.dumps({"format": FORMAT, "version": VERSION, **codec.encode(record, defaults=False)}))
        file.flush()
        os.fsync(file.fileno())


def read_record(folder: str) -> Record:
    try:
        with open(os.path.join(folder, _FILE), encoding="utf-8") as file:
            value = json.load(file)
    except OSError as error:
        raise InputError(f"cannot read the record in {folder}: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise damaged(folder, "it is not JSON") from None
    if not isinstance(value, dict) or value.get("format") != FORMAT:
        raise damaged(folder, f"its format is not {FORMAT}")
    version = value.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(f"the record in {folder} was written by a newer torchdoctor; upgrade torchdoctor to use it")
    if version != VERSION:
        raise damaged(folder, "it has no version")
    try:
        record = codec.decode(Record, value)
        _validate(record)
    except ValueError as error:
        raise damaged(folder, str(error)) from None
    return record


def damaged(folder: str, why: str) -> InputError:
    return InputError(f"the record in {folder} is damaged: {why}")


def _validate(record: Record) -> None:
    for root in record.roots:
        if root != "." and not (os.path.isabs(root) and b"\0" not in os.fsencode(root)) and not _is_below(root):
            raise ValueError(f"{root!r} is not a folder")
    paths = [(entry.root, entry.path) for entry in record.entries]
    paths += [(rename.root, path) for rename in record.renames for path in (rename.old, rename.new)]
    for root_number, path in paths:
        if root_number not in range(len(record.roots)) or not _is_below(path):
            raise ValueError(f"{path!r} is not under one of its roots")
    for entry in record.entries:
        for content in filter(None, (entry.old, entry.new)):
            if content.mode not in range(0o10000) or b"\0" in os.fsencode(content.target):
                raise ValueError(f"the entry for {entry.path!r} is not valid")


def _is_below(path: str) -> bool:
    forbidden = b"\0\\:" if os.name == "nt" else b"\0"
    if any(character in forbidden for character in os.fsencode(path)):
        return False
    return all(name not in ("", ".", "..") for name in path.split("/"))
