"""Whether requirements can hold together."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model.names import numbers
from torchdoctor.model.packages import Requirement


def contradicts(requirement: Requirement, others: list[Requirement]) -> bool:
    """Whether no version meets both it and the others on the same name."""
    rivals = [other.specifier for other in others if other.key == requirement.key]
    if not rivals:
        return False
    specifiers = [requirement.specifier, *rivals]
    return not any(all(satisfies(version, specifier) for specifier in specifiers) for version in _edges(specifiers))


def without_contradictions(requirements: list[Requirement]) -> list[Requirement]:
    """The earlier one wins."""
    kept: list[Requirement] = []
    for requirement in requirements:
        if not contradicts(requirement, kept):
            kept.append(requirement)
    return kept


def _edges(specifiers: list[str]) -> Iterator[str]:
    """If any version meets them all, then so does the lowest of all, one that they name, or one just above that."""
    yield "0"
    for clause in ",".join(specifiers).split(","):
        if release := numbers(clause):
            yield clause.strip("<>=!~ ").removesuffix(".*")
            yield ".".join(map(str, (*release, 0, 0, 0, 1)))
