"""What must change in the real environment for it to be like a copy."""

from __future__ import annotations

import codecs
import os
import re
import stat
import sys
from collections.abc import Mapping

from torchdoctor.model.errors import InputError
from torchdoctor.repair import files
from torchdoctor.repair.files import FileStatus
from torchdoctor.repair.sandbox.original import VERSION_CONTROL, Original
from torchdoctor.repair.sandbox.rewriting import Rewriter, is_manifest
from torchdoctor.repair.sandbox.tree import Tree
from torchdoctor.repair.transaction.contents import read_content
from torchdoctor.repair.transaction.record import Content
from torchdoctor.repair.transaction.swap import Wanted

_ENV_SHEBANG = re.compile(rb"#!/usr/bin/env ([\w.-]+)")
_CONDA_SHEBANG_LIMIT = 127
_METADATA = (".dist-info", ".egg-info", ".egg-link")
_UPWARD_PATH = re.compile(rb'(?<=")\.\./[^"\n]{1,4096}')


def stage_difference(tree: Tree, folder: str) -> dict[str, Wanted | None]:
    """For each real path that differs, what it should hold. New files are put in `folder`, naming the real place."""
    original = tree.original
    if not os.path.isdir(tree.mirror.folder):
        raise ValueError("the copy has been removed")
    before = _relevant(original, original.statuses)
    after = _relevant(original, tree.scan())
    for path in _hollow_folders(original, after) - _hollow_folders(original, before):
        del after[path]

    removed = (before.keys() - after.keys()) & tree.untouched.keys()
    changed = {path for path, status in after.items() if _differs(tree, path, status)}
    _check_unchanged(original, removed | changed)

    # What a link led to belongs to someone else, so the link gives way to a folder with all that the copy has there.
    for link in original.followed:
        if any(files.is_under(path, link) for path in removed | changed):
            removed = {path for path in removed if path == link or not files.is_under(path, link)}
            changed |= {path for path in after if files.is_under(path, link)}

    wanted: dict[str, Wanted | None] = dict.fromkeys(removed)
    rewriter = Rewriter(tree.mirror.outward)
    for number, path in enumerate(sorted(changed, key=is_manifest)):
        # In a shared prefix, a folder that was not copied may be a link.
        real = path if original.layout.holds(path) else files.resolve_parent(path)
        wanted[real] = _stage(tree, path, after[path], os.path.join(folder, str(number)), rewriter)
    for path in [path for path in wanted if wanted[path]]:
        for parent in files.ancestors(path):
            if parent in wanted or os.path.isdir(parent):
                break
            wanted[parent] = Wanted(Content("folder", 0o755))
    return wanted


def _relevant(original: Original, statuses: Mapping[str, FileStatus]) -> dict[str, FileStatus]:
    roots = tuple(os.path.join(root, "") for root in original.layout.roots)
    # git refreshes its index whenever a build asks it for the version.
    history = tuple(os.path.join(path, "") for path in original.data_folders if path.endswith(VERSION_CONTROL))
    return {
        path: status
        for path, status in statuses.items()
        if (path.startswith(roots) or path in original.layout.parts)
        and not (path + os.sep).startswith(history)
        and not files.is_bytecode(path)
    }


def _hollow_folders(original: Original, statuses: Mapping[str, FileStatus]) -> set[str]:
    """Package folders with nothing in them but bytecode. Each would still import, as a namespace package."""
    sites = tuple(os.path.join(site, "") for site in original.layout.sites)
    filled: set[str] = set()
    for parent in {os.path.dirname(path) for path, status in statuses.items() if status.kind != "folder"}:
        filled.update((parent, *files.ancestors(parent)))
    folders = {path for path, status in statuses.items() if status.kind == "folder" and path.startswith(sites)}
    return folders - filled


def _differs(tree: Tree, path: str, status: FileStatus) -> bool:
    earlier = tree.original.statuses.get(path)
    if status.kind == "folder":
        return earlier.kind != "folder" if earlier else not os.path.isdir(path)
    return status != tree.untouched.get(path)


def _check_unchanged(original: Original, paths: set[str]) -> None:
    """The proof holds only for the packages that were installed when it was made."""
    for path in original.changed_since():
        is_package = os.path.dirname(path) in original.layout.sites and path.endswith(_METADATA)
        if path in paths or is_package or os.path.dirname(path).endswith("conda-meta"):
            raise InputError(f"{path} has changed since the fix was tried; run this command again")


def _stage(tree: Tree, path: str, status: FileStatus, staged: str, rewriter: Rewriter) -> Wanted:
    source = tree.mirror.inside(path)
    if status.kind == "folder":
        return Wanted(Content("folder", status.mode))
    if status.kind == "link":
        return Wanted(Content("link", target=tree.mirror.outward(os.readlink(source))))
    if tree.original.may_name_its_place(path, status) or rewriter.is_named_in(source):
        by_suffix = {".lock": _restore_relative_paths, ".toml": _restore_line_endings}
        restore = by_suffix.get(os.path.splitext(path)[1], _restore_shebang)
        rewriter.copy(source, staged, amend=lambda data: restore(tree, path, data))
    else:
        files.link_or_copy(source, staged)
    _take_group(staged, path)
    content = read_content(staged)
    assert content is not None
    return Wanted(content, staged)


def _take_group(staged: str, path: str) -> None:
    """Give the file the group that it would get if it were made at `path`, in a shared environment."""
    folder = os.stat(next(filter(os.path.isdir, files.ancestors(path))))
    if sys.platform != "win32" and folder.st_mode & stat.S_ISGID:
        os.chown(staged, -1, folder.st_gid)


def _restore_line_endings(tree: Tree, path: str, data: bytes) -> bytes:
    """uv writes a manifest back with bare newlines, and without its byte-order mark."""
    if not any(files.is_under(path, folder) for folder in tree.original.layout.sources) or not os.path.isfile(path):
        return data
    with open(path, "rb") as file:
        old = file.read()
    if b"\r\n" in old and b"\r\n" not in data:
        data = data.replace(b"\n", b"\r\n")
    return codecs.BOM_UTF8 + data.removeprefix(codecs.BOM_UTF8) if old.startswith(codecs.BOM_UTF8) else data


def _restore_relative_paths(tree: Tree, path: str, data: bytes) -> bytes:
    """A lock file names a local wheel by a relative path, which is longer from the copy."""

    def from_real_place(match: re.Match[bytes]) -> bytes:
        target = os.path.normpath(os.path.join(os.path.dirname(tree.mirror.inside(path)), os.fsdecode(match[0])))
        if files.is_under(target, tree.mirror.folder):
            return match[0]
        return os.fsencode(os.path.relpath(target, os.path.dirname(path)).replace(os.sep, "/"))

    return _UPWARD_PATH.sub(from_real_place, data)


def _restore_shebang(tree: Tree, path: str, data: bytes) -> bytes:
    """conda turns a long first line into `/usr/bin/env`. That must not happen only because the copy's path is long."""
    prefix = tree.original.layout.prefix
    is_conda = os.path.join(prefix, "conda-meta") in tree.original.statuses
    match = _ENV_SHEBANG.match(data)
    if not match or not is_conda or os.path.dirname(path) != os.path.join(prefix, "bin"):
        return data
    program = os.path.join(prefix, "bin", match[1].decode())
    in_copy = tree.mirror.inside(program)
    fits_only_here = len(f"#!{program}") <= _CONDA_SHEBANG_LIMIT < len(f"#!{in_copy}")
    if fits_only_here and " " not in program and os.path.exists(in_copy):
        return b"#!" + os.fsencode(program) + data[match.end() :]
    return data
