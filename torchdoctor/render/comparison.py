"""The result of `torchdoctor diff`, as text."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.model.comparison import Comparison, Group
from torchdoctor.render.terminal import safe

_MEMBERS_SHOWN = 4
_DIFFERENCES_SHOWN = 15


def render(comparison: Comparison, *, verbose: bool) -> str:
    first, *others = comparison.groups
    is_pair = [len(group.members) for group in comparison.groups] == [1, 1]
    if not others:
        lines = [f"No difference that matters between {_members(first, verbose)}."]
    elif is_pair:
        lines = list(_differences(others[0], verbose))
        lines += ["", *_heading("-", first, verbose), *_heading("+", others[0], verbose)]
    else:
        lines = list(_heading("-", first, verbose))
        for group in others:
            lines += ["", *_heading("+", group, verbose)]
            lines += [f"  {line}" for line in _differences(group, verbose)]
    lines += [f"note: {note}" for note in comparison.notes]
    return "\n".join(map(safe, lines))


def _members(group: Group, verbose: bool) -> str:
    if verbose or len(group.members) <= _MEMBERS_SHOWN:
        return ", ".join(group.members)
    return f"{', '.join(group.members[:_MEMBERS_SHOWN])} and {len(group.members) - _MEMBERS_SHOWN} more"


def _heading(sign: str, group: Group, verbose: bool) -> Iterator[str]:
    count = f"{len(group.members)} alike: " if len(group.members) > 1 else ""
    yield f"{sign} {count}{_members(group, verbose)}"
    yield from (f"    {problem}" for problem in group.problems)


def _differences(group: Group, verbose: bool) -> Iterator[str]:
    shown = group.differences if verbose else group.differences[:_DIFFERENCES_SHOWN]
    for difference in shown:
        title = f"{difference.kind} {difference.name}"
        if difference.within:
            title += f", for {difference.within}"
        if difference.suspect:
            title += "  <- the likely cause"
        yield title
        yield f"  - {difference.reference or '(none)'}"
        yield f"  + {difference.value or '(none)'}"
    if len(shown) < len(group.differences):
        yield f"and {len(group.differences) - len(shown)} more; -v shows all"
