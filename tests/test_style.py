"""Habits that make code short and hard to read stay out of the project."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FOLDERS = ("torchdoctor", "tests", "scripts", "benchmarks", "examples")
FILES = sorted(
    path.relative_to(ROOT).as_posix()
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*.py")
    if ROOT / "tests" / "data" not in path.parents
)

MULTIPLICATION = "multiplication stands for `if`"
FIRST_ONLY = "a loop over `[:1]` stands for `if`"
EACH = "`each` stands for a noun"

# A name that asks a question, and so holds or returns a truth value.
QUESTION = re.compile(r"_*(is|are|has|have|was|can|should|needs|lacks|uses|wants|by|with|without)_\w+")
PREDICATES = {"all", "any", "bool", "callable", "endswith", "exists", "hasattr", "isinstance", "startswith"}


def name_of(node):
    if isinstance(node, ast.Name):
        return node.id
    return node.attr if isinstance(node, ast.Attribute) else ""


def is_truth_value(node):
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    if isinstance(node, ast.Call):
        return name_of(node.func) in PREDICATES or is_truth_value(node.func)
    if isinstance(node, ast.Constant):
        return isinstance(node.value, bool)
    return isinstance(node, (ast.Compare, ast.BoolOp)) or QUESTION.fullmatch(name_of(node)) is not None


def is_sequence_literal(node):
    if isinstance(node, ast.Constant):
        return isinstance(node.value, (str, bytes))
    return isinstance(node, (ast.List, ast.Tuple, ast.JoinedStr))


def flags_in(tree):
    """The names that are annotated `bool`, or are given a truth value as a default or by assignment."""
    flags = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.arg) and name_of(node.annotation) == "bool":
            flags.add(node.arg)
        elif isinstance(node, ast.AnnAssign) and name_of(node.annotation) == "bool":
            flags.add(name_of(node.target))
        elif isinstance(node, ast.Assign) and is_truth_value(node.value) and not isinstance(node.value, ast.BoolOp):
            flags.update(map(name_of, node.targets))
        elif isinstance(node, ast.arguments):
            defaults = [*zip(reversed(node.args), reversed(node.defaults)), *zip(node.kwonlyargs, node.kw_defaults)]
            flags.update(argument.arg for argument, default in defaults if is_truth_value(default))
    return flags - {""}


def multiplies_as_if(node, flags):
    if not isinstance(node, (ast.BinOp, ast.AugAssign)) or not isinstance(node.op, ast.Mult):
        return False
    operands = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
    if any(map(is_truth_value, operands)):
        return True
    return any(map(is_sequence_literal, operands)) and any(name_of(operand) in flags for operand in operands)


def loops_over_first(node):
    if not isinstance(node, (ast.For, ast.AsyncFor, ast.comprehension)) or not isinstance(node.iter, ast.Subscript):
        return False
    return ast.unparse(node.iter.slice) in (":1", "0:1")


def binds_each(node):
    if isinstance(node, ast.Name):
        return node.id == "each" and isinstance(node.ctx, ast.Store)
    if isinstance(node, ast.ExceptHandler):
        return node.name == "each"
    return isinstance(node, ast.arg) and node.arg == "each"


def faults(source, known_flags=frozenset()):
    """Pairs of a line number and a complaint."""
    tree = ast.parse(source)
    flags = known_flags | flags_in(tree)
    found = []
    for node in ast.walk(tree):
        if multiplies_as_if(node, flags):
            found.append((node.lineno, MULTIPLICATION))
        if loops_over_first(node):
            found.append((node.iter.lineno, FIRST_ONLY))
        if binds_each(node):
            found.append((node.lineno, EACH))
    return sorted(found)


@pytest.fixture(scope="module")
def model_flags():
    """The model's flags, such as `proven`, are read far from where they are declared."""
    paths = (ROOT / "torchdoctor" / "model").glob("*.py")
    return {flag for path in paths for flag in flags_in(ast.parse(path.read_bytes()))}


def test_the_project_is_written_plainly(model_flags):
    complaints = [
        f"{path}:{line}: {complaint}"
        for path in FILES
        for line, complaint in faults((ROOT / path).read_bytes(), model_flags)
    ]
    assert not complaints, "\n".join(complaints)


def test_every_folder_is_read_but_the_data():
    assert {path.partition("/")[0] for path in FILES} == set(FOLDERS)
    assert not [path for path in FILES if path.startswith("tests/data/")]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("text * bool(names)", MULTIPLICATION),
        ("bool(names) * text", MULTIPLICATION),
        ("indent * (not remedies)", MULTIPLICATION),
        ("options * (verb == 'install')", MULTIPLICATION),
        ("steps * (old and broken)", MULTIPLICATION),
        ("steps * is_old", MULTIPLICATION),
        ("steps * package.has_tag", MULTIPLICATION),
        ("steps * _is_old(package)", MULTIPLICATION),
        ("steps * name.startswith('torch')", MULTIPLICATION),
        ("reads *= not finished", MULTIPLICATION),
        ("f'{text * bool(names)}'", MULTIPLICATION),
        ("' (tried)' * remedy.proven", MULTIPLICATION),
        ("def show(loud: bool): return ['-v'] * loud", MULTIPLICATION),
        ("def show(name, loud=False): return f'{name}!' * loud", MULTIPLICATION),
        ("def show(*, loud=False): return ('-v',) * loud", MULTIPLICATION),
        ("old = version < 2; steps = [upgrade] * old", MULTIPLICATION),
        ("for drop in drops[:1]: print(drop)", FIRST_ONLY),
        ("[fix.title for fix in finding.fixes[0:1]]", FIRST_ONLY),
        ("for each in packages: pass", EACH),
        ("[name for name, each in rows]", EACH),
        ("sorted(rows, key=lambda each: 0)", EACH),
    ],
)
def test_a_habit_is_found(source, complaint, model_flags):
    assert faults(source, model_flags) == [(1, complaint)]


@pytest.mark.parametrize(
    "source",
    [
        "'-' * width",
        "[0] * len(rows)",
        "count = given or 3; line = '-' * count",
        "seconds * 1000",
        "argv[:1] == ['--']",
        "for fix in fixes[:2]: pass",
        "for fix in fixes[1:]: pass",
        "print('each')",
    ],
)
def test_plain_code_passes(source, model_flags):
    assert faults(source, model_flags) == []
