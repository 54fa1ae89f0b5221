"""The dependency trees of `torchdoctor libs`, as text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchdoctor.model import paths
from torchdoctor.model.libraries import ALREADY_LOADED, Node
from torchdoctor.render.terminal import Paint, safe


def render(roots: Sequence[Node], *, verbose: bool, paint: Paint) -> str:
    return "\n".join(line for root in roots for line in _lines(root, "", verbose, paint))


def _lines(node: Node, indent: str, verbose: bool, paint: Paint) -> Iterator[str]:
    is_root = not indent
    yield indent + _title(node, is_root, verbose, paint)
    inner = indent + "    "
    yield from (inner + remark for remark in _remarks(node, verbose, paint))
    shown = [need for need in node.needs if verbose or not _is_sound_system_library(need)]
    # Those that are already loaded share one line.
    loaded = [] if verbose else [need.name for need in shown if _is_simply_loaded(need)]
    for need in shown:
        if need.name not in loaded:
            yield from _lines(need, inner, verbose, paint)
    if loaded:
        yield paint("faint", safe(f"{inner}{ALREADY_LOADED}: {', '.join(map(paths.basename, loaded))}"))
    if is_root and len(shown) < len(node.needs):
        yield paint("faint", f"{inner}({len(node.needs) - len(shown)} from the system; -v shows them)")


def _title(node: Node, is_root: bool, verbose: bool, paint: Paint) -> str:
    if is_root:
        title = paint("strong", safe(paths.short(node.name)))
    elif node.path:
        title = safe(f"{node.name} => {node.path if verbose else paths.short(node.path)}")
    else:
        title = safe(node.name)
    reasons = [node.via] if node.via else []
    if node.owner:
        reasons.append(f"from {node.owner}")
    if reasons:
        title += paint("faint", safe(f"  [{', '.join(reasons)}]"))
    if node.problem:
        title += "  " + paint("error", safe(node.problem))
    return title


def _remarks(node: Node, verbose: bool, paint: Paint) -> Iterator[str]:
    if node.through_current_directory:
        yield f"{paint('warning', 'found only through the current directory')}: it may be missing from any other"
    if node.gpu_targets:
        caveat = " (no PTX, so none for newer GPUs)" if _lacks_ptx(node.gpu_targets) else ""
        yield f"GPU code: {' '.join(node.gpu_targets)}{caveat}"
    if verbose:
        yield from (safe(f"also found, and not used: {path}") for path in node.shadowed_copies)
        yield from (safe(f"looked in {folder}") for folder in node.looked)


def _lacks_ptx(targets: Sequence[str]) -> bool:
    """Return whether NVIDIA code has no PTX that newer GPUs can run.

    PTX with a suffix, such as compute_90a, does not carry over to newer GPUs.
    """
    is_nvidia = targets[0].startswith("sm_")
    return is_nvidia and not any(target.startswith("compute_") and target[-1].isdigit() for target in targets)


def _is_simply_loaded(node: Node) -> bool:
    return node.via == ALREADY_LOADED and not node.through_current_directory


def _is_sound_system_library(node: Node) -> bool:
    return node.is_system and not node.problem and all(map(_is_sound_system_library, node.needs))
