"""The dependency trees of `torchdoctor libs`, as text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchdoctor.model import paths
from torchdoctor.model.tree import ALREADY_LOADED, Node
from torchdoctor.render.terminal import Paint, safe


def render(roots: Sequence[Node], *, verbose: bool, paint: Paint) -> str:
    return "\n".join(line for root in roots for line in _lines(root, "", verbose, paint))


def _lines(node: Node, indent: str, verbose: bool, paint: Paint) -> Iterator[str]:
    place = f" => {node.path if verbose else paths.short(node.path)}" * bool(node.path and indent)
    reasons = ", ".join(filter(None, [node.via, node.owner and f"from {node.owner}"]))
    problem = f"  {paint('error', safe(node.problem))}" * bool(node.problem)
    name = safe(node.name + place) if indent else paint("strong", safe(paths.short(node.name)))
    yield f"{indent}{name}{paint('faint', safe(f'  [{reasons}]')) if reasons else ''}{problem}"
    inner = indent + "    "
    if node.through_current_directory:
        yield f"{inner}{paint('warning', 'found only through the current directory')}: it may be missing from any other"
    if node.gpu_targets:
        has_no_ptx = node.gpu_targets[0].startswith("sm_") and not any(
            each[0] == "c" and each[-1].isdigit() for each in node.gpu_targets
        )
        yield f"{inner}GPU code: {' '.join(node.gpu_targets)}" + " (no PTX, so none for newer GPUs)" * has_no_ptx
    if verbose:
        yield from (f"{inner}{safe(f'also found, and not used: {path}')}" for path in node.losers)
        yield from (f"{inner}{safe(f'looked in {folder}')}" for folder in node.looked)
    shown = [each for each in node.needs if verbose or not _is_dull(each)]
    familiar = [
        each.name for each in shown if each.via == ALREADY_LOADED and not verbose and not each.through_current_directory
    ]
    for each in shown:
        if each.name not in familiar:
            yield from _lines(each, inner, verbose, paint)
    if familiar:
        yield paint("faint", safe(f"{inner}{ALREADY_LOADED}: {', '.join(map(paths.basename, familiar))}"))
    if not indent and len(shown) < len(node.needs):
        yield paint("faint", f"{inner}({len(node.needs) - len(shown)} from the system; -v shows them)")


def _is_dull(node: Node) -> bool:
    return node.is_system and not node.problem and all(map(_is_dull, node.needs))
