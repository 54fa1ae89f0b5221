"""Group the sides that are alike, and say how each other group differs from the largest."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torchdoctor import causes
from torchdoctor.model import paths
from torchdoctor.model.names import canonical
from torchdoctor.share.aspects import KINDS, Key, Side


@dataclass(frozen=True)
class Difference:
    kind: str
    name: str
    reference: str  # empty where it is absent
    value: str
    suspect: bool = False  # a finding on either side blames it
    within: str = ""


@dataclass(frozen=True)
class Group:
    members: tuple[str, ...]
    problems: tuple[str, ...] = ()
    differences: tuple[Difference, ...] = ()  # from the first group


@dataclass(frozen=True)
class Comparison:
    groups: tuple[Group, ...]
    notes: tuple[str, ...] = ()

    @property
    def same(self) -> bool:
        return len(self.groups) == 1


def compare(sides: Iterable[Side]) -> Comparison:
    alike: dict[object, list[Side]] = {}
    notes = []
    for side in sides:
        failing = frozenset(failure.key for failure in side.snapshot.failures) if side.snapshot else None
        group = alike.setdefault(
            (frozenset(each for each in side.values.items() if each[0] not in side.minor), failing), []
        )
        group.append(Side(side.label, {}) if group else side)  # of a thousand nodes, only one of each kind is kept
        if side.listing and side.listing.cut_off is not None:
            notes.append(f"{side.label} is cut off; what is missing from it is not counted")
    first, *others = sorted(alike.values(), key=len, reverse=True)
    reference, (problems, blamed) = first[0], _judge(first[0])
    members, groups = [side.label for side in first], []
    for group in others:
        own_problems, own_blamed = _judge(group[0])
        notes += [
            f"{short.label} ends early; what is missing from it is not counted"
            for short, long in ((reference, group[0]), (group[0], reference))
            if _ends_early(short, long)
        ]
        differences = sorted(set(_differences(reference, group[0], blamed | own_blamed)), key=_likelihood)
        if differences or (len(own_problems) != len(problems) and reference.snapshot and group[0].snapshot):
            groups.append(Group(tuple(side.label for side in group), own_problems, _once(differences)))
        else:
            members += [side.label for side in group]
    return Comparison((Group(tuple(members), problems), *groups), tuple(dict.fromkeys(notes)))


def _judge(side: Side) -> tuple[tuple[str, ...], set[str]]:
    """What is wrong with it, and the names that are blamed."""
    found = [each for each in causes.find(side.snapshot)[0] if each.severity != "note"] if side.snapshot else []
    blamed = {canonical(paths.basename(culprit.name)) for each in found for culprit in each.culprits}
    return tuple(f"{each.code}: {each.summary}" for each in found), blamed


def _differences(first: Side, second: Side, blamed: set[str]) -> Iterator[Difference]:
    values = [_comparable(first, second), _comparable(second, first)]
    for key in values[0].keys() | values[1].keys():
        old, new = values[0].get(key, ""), values[1].get(key, "")
        lacking, having = (first, second) if not old else (second, first)
        matters = any(key in values[index] and key not in side.minor for index, side in enumerate((first, second)))
        if matters and old != new and ((old and new) or _is_really_absent(key, old or new, lacking, having)):
            if key.kind == "library":  # of the places that a log gives for it, only those that are new
                new = ", ".join(each for each in new.split(", ") if each not in old.split(", ")) or new
            yield Difference(key.kind, key.name, old, new, canonical(paths.basename(key.name)) in blamed, key.within)


def _comparable(side: Side, other: Side) -> dict[Key, str]:
    """A snapshot and a listing have only libraries in common, and two single listings may differ in name."""
    is_mixed = bool(side.listing) != bool(other.listing)
    are_single = side.listing and other.listing and len(side.listing.files) == len(other.listing.files) == 1
    if is_mixed or are_single:
        return {Key(key.kind, key.name): value for key, value in side.values.items() if key.kind == "library"}
    return side.values


def _is_really_absent(key: Key, value: str, lacking: Side, having: Side) -> bool:
    if key.kind != "library":
        return True
    if (
        not lacking.listing or not having.listing
    ):  # which libraries are needed follows from the builds, already compared
        return value == "not found" and not lacking.listing and not having.listing
    complete = [paths.basename(file) for file in lacking.listing.files]
    is_cut = lacking.listing.cut_off is not None or _ends_early(lacking, having)
    return not is_cut or (key.within in complete[:-1] and bool(key.within))


def _ends_early(short: Side, long: Side) -> bool:
    if not short.listing or not long.listing or short.listing.cut_off is not None:
        return False
    own, others = ([paths.basename(file) for file in side.files] for side in (short.listing, long.listing))
    return len(own) < len(others) and own == others[: len(own)]


def _likelihood(difference: Difference) -> tuple[object, ...]:
    return (
        not difference.suspect,
        KINDS.index(difference.kind),
        difference.name != "torch",
        difference.name,
        difference.within,
    )


def _once(differences: list[Difference]) -> tuple[Difference, ...]:
    """A library that many files need differs once."""
    return tuple({(each.kind, each.name, each.reference, each.value): each for each in differences}.values())
