"""The result of `torchdoctor diff`, as text."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.model.comparison import Comparison, Group
from torchdoctor.render.terminal import safe

_SHOWN = 15


def render(comparison: Comparison, *, verbose: bool) -> str:
    first, *others = comparison.groups
    if not others:
        lines = [f"No difference that matters between {_members(first, verbose)}."]
    elif len(others) == 1 and len(first.members) == len(others[0].members) == 1:
        lines = [
            *_differences(others[0], verbose),
            "",
            *_heading("-", first, verbose),
            *_heading("+", others[0], verbose),
        ]
    else:
        lines = list(_heading("-", first, verbose))
        for group in others:
            lines += ["", *_heading("+", group, verbose), *(f"  {line}" for line in _differences(group, verbose))]
    return "\n".join(map(safe, [*lines, *(f"note: {note}" for note in comparison.notes)]))


def _members(group: Group, verbose: bool) -> str:
    shown = group.members if verbose else group.members[:4]
    return ", ".join(shown) + f" and {len(group.members) - len(shown)} more" * (len(shown) < len(group.members))


def _heading(sign: str, group: Group, verbose: bool) -> Iterator[str]:
    yield f"{sign} {f'{len(group.members)} alike: ' * (len(group.members) > 1)}{_members(group, verbose)}"
    yield from (f"    {problem}" for problem in group.problems)


def _differences(group: Group, verbose: bool) -> Iterator[str]:
    shown = group.differences if verbose else group.differences[:_SHOWN]
    for each in shown:
        yield (
            f"{each.kind} {each.name}"
            + f", for {each.within}" * bool(each.within)
            + "  <- the likely cause" * each.suspect
        )
        yield f"  - {each.reference or '(none)'}"
        yield f"  + {each.value or '(none)'}"
    if len(shown) < len(group.differences):
        yield f"and {len(group.differences) - len(shown)} more; -v shows all"
