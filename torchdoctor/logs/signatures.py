"""Every signature, with the Failure that it makes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from torchdoctor.knowledge import loader_signatures, python_signatures
from torchdoctor.knowledge.signature import Signature
from torchdoctor.model.failure import Failure, Reported
from torchdoctor.rules.meaning import MEANINGS


class Reading(NamedTuple):
    signature: Signature
    variant: type[Failure]
    meaning: str = ""  # where the variant is Reported

    def failure(self, groups: Mapping[str, str]) -> Failure:
        values: dict[str, Any] = {**self.signature.implies, **groups}
        if not self.meaning:
            return self.variant(**values)
        names = {field.name for field in dataclasses.fields(Failure)}
        fields = {name: values.pop(name) for name in names & values.keys()}
        return Reported(**fields, meaning=self.meaning, values=values)


@functools.cache
def readings() -> list[Reading]:
    """Where two match the same words, the earlier wins. So the rules' own come before the general ones."""
    found = [
        Reading(signature, Reported, name) for name, meaning in MEANINGS.items() for signature in meaning.signatures
    ]
    for table in (loader_signatures.SIGNATURES, python_signatures.SIGNATURES):
        found += [Reading(signature, variant) for variant, signatures in table.items() for signature in signatures]
    return found
