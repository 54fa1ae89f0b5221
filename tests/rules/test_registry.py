"""Every module of causes is registered, each code is declared once, and its rules are kept together."""

import ast
from pathlib import Path

import pytest

from torchdoctor.model.grouping import grouped
from torchdoctor.rules import causes
from torchdoctor.rules.cause import RULES, Cause, Tier

REGISTRY = Path(causes.__file__)
MODULES = sorted(path.stem for path in REGISTRY.parent.rglob("*.py") if path.stem != "__init__")


def test_the_registry_imports_every_module():
    """Read from its source, because one module of causes may import another."""
    imports = [node for node in ast.parse(REGISTRY.read_text()).body if isinstance(node, ast.ImportFrom)]
    assert sorted(alias.name for node in imports for alias in node.names) == MODULES


def test_a_code_cannot_be_declared_twice():
    with pytest.raises(ValueError, match="two causes with the code unexplained"):
        Cause("unexplained", Tier.HOST, "Another one.")


def test_a_codes_rules_are_in_one_module_or_in_those_named_after_it():
    functions = [rule for rule in RULES if not rule.is_fallback]
    for code, rules in grouped(functions, lambda rule: rule.cause.code).items():
        modules = {rule.function.__module__ for rule in rules}
        assert len(modules) == 1 or all(code.replace("-", "_") in module for module in modules), modules
