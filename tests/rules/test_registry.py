"""Every cause, meaning and signature is registered, reachable and tested."""

import ast
import importlib
from pathlib import Path

import pytest
from kit.findings import pasted
from kit.machines import report

from torchdoctor.logs.parse import parse
from torchdoctor.logs.signatures import readings
from torchdoctor.model.failure import Reported
from torchdoctor.rules import causes
from torchdoctor.rules.cause import CAUSES, Cause, Tier
from torchdoctor.rules.meaning import MEANINGS, Meaning

REGISTRY = Path(causes.__file__)
MODULES = sorted(path.stem for path in REGISTRY.parent.glob("*.py") if path != REGISTRY)
READINGS = [pytest.param(reading, id=reading.meaning or reading.variant.kind) for reading in readings()]
EXAMPLES = [
    pytest.param(signature.example, id=meaning.id) for meaning in MEANINGS.values() for signature in meaning.signatures
]


def path_of_tests(module):
    return Path(__file__).parent / "causes" / f"test_{module}.py"


def test_the_registry_imports_every_module():
    """Read from its source, because one module of causes may import another."""
    imports = [node for node in ast.parse(REGISTRY.read_text()).body if isinstance(node, ast.ImportFrom)]
    assert sorted(alias.name for node in imports for alias in node.names) == MODULES


@pytest.mark.parametrize("module", MODULES)
def test_a_module_has_a_test_file_that_names_each_of_its_codes(module):
    """Its codes are those that it declares, and those that it imports to add a rule to."""
    members = vars(importlib.import_module(f"{causes.__name__}.{module}")).values()
    codes = [member.code for member in members if isinstance(member, Cause)]
    tests = path_of_tests(module).read_text(encoding="utf-8")
    assert codes
    assert [code for code in codes if f'"{code}"' not in tests] == []


def test_a_code_or_a_meaning_cannot_be_declared_twice():
    with pytest.raises(ValueError, match="two causes with the code unexplained"):
        Cause("unexplained", Tier.HOST, "Another one.")
    with pytest.raises(ValueError, match=r"two meanings with the id cuda\.no-kernel"):
        Meaning("cuda.no-kernel", [])


@pytest.mark.parametrize("reading", READINGS)
def test_the_parser_reads_the_example_of_a_signature_as_that_signature_says(reading):
    failures = parse(reading.signature.example, "probe").failures
    found = [(type(failure), failure.meaning if isinstance(failure, Reported) else "") for failure in failures]
    assert reading.signature.cue in reading.signature.example
    assert found == [(reading.variant, reading.meaning)]


@pytest.mark.parametrize("meaning", MEANINGS)
def test_a_meaning_has_a_signature(meaning):
    assert MEANINGS[meaning].signatures


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_rule_claims_the_example_of_a_meaning_and_gives_one_finding_with_a_fix(example):
    (finding,) = report(pasted(example)).findings
    assert CAUSES[finding.code].tier != Tier.UNKNOWN
    assert finding.remedies
    assert "{" not in finding.summary
