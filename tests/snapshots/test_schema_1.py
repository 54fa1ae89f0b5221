"""A snapshot of schema 1 opens whole. The files in tests/data are what release 0.1.0 published and stored."""

import json
from pathlib import Path

import jsonschema
import pytest
from kit.environment import Result, doctor

from torchdoctor.knowledge.messages import messages
from torchdoctor.model import failure, steps
from torchdoctor.model.libraries import in_words
from torchdoctor.model.snapshot import Collected
from torchdoctor.snapshots import store

DATA = Path(__file__).parent.parent / "data"
SCHEMA = json.loads((DATA / "snapshot-v1.schema.json").read_text())["properties"]["snapshot"]
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
KINDS = json.loads((DATA / "failure-kinds-v1.json").read_text())


def opened(**snapshot):
    return store.loads(json.dumps({"format": store.FORMAT, "schema": 1, "snapshot": snapshot}).encode(), "it")


def fields(schema, path=""):
    """The dotted path of every plain value."""
    schema = schema.get("anyOf", [schema])[0]
    if "properties" in schema:
        for name, part in schema["properties"].items():
            yield from fields(part, f"{path}.{name}")
    elif inner := schema.get("items") or schema.get("additionalProperties"):
        yield from fields(inner, path)
    else:
        yield path


def filled(schema, changed, path=""):
    """A value with every field set. The field whose path is `changed` gets another value than it would."""
    schema = schema.get("anyOf", [schema])[0]
    if "properties" in schema:
        return {name: filled(part, changed, f"{path}.{name}") for name, part in schema["properties"].items()}
    if "items" in schema:
        return [filled(schema["items"], changed, path)]
    if "additionalProperties" in schema:
        return {"key": filled(schema["additionalProperties"], changed, path)}
    plain_values = {"string": ["first", "CHANGED"], "boolean": [True, False], "integer": [1, 2], "number": [1.0, 2.0]}
    usual, other, *_ = schema.get("enum") or plain_values[schema["type"]]
    return other if path == changed else usual


def with_every_field(changed=None):
    stored = filled(SCHEMA, changed)
    VALIDATOR.validate(stored)
    (message,) = stored["failures"]
    stored["failures"].append({**message, "kind": "symbol-missing"})  # a message has no `spare` and no `nearest`
    return opened(**stored)


def test_every_field_arrives():
    usual = with_every_field()
    assert [path for path in fields(SCHEMA) if with_every_field(changed=path) == usual] == []


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_becomes_a_variant_or_a_meaning_that_exists(kind):
    (found,) = opened(failures=[{"kind": kind, "words": "its words", "package": "a"}]).failures
    assert (found.words, found.package) == ("its words", "a")
    if isinstance(found, failure.Reported):
        assert found.message_id in {row.id for row in messages()}


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (
            {"kind": "library-missing", "subject": "a.dll", "spare": "/a.dll", "details": {"extension": "_C"}},
            failure.MissingLibrary(library="a.dll", working_copy="/a.dll", extension="_C"),
        ),
        (
            {"kind": "symbol-missing", "subject": "f", "nearest": "g", "details": {"missing": "3"}},
            failure.MissingSymbol(symbol="f", nearest="g", count=3),
        ),
        (
            {"kind": "version-missing", "subject": "GLIBC_2.28", "nearest": "GLIBC_2.17"},
            failure.MissingSymbolVersion(version="GLIBC_2.28", newest="GLIBC_2.17"),
        ),
        ({"kind": "bad-file", "subject": "a.so", "needer": "/a.so"}, failure.BadFile(needed_by="/a.so")),
        ({"kind": "wrong-machine", "details": {"machine": "aarch64"}}, failure.WrongMachine(machine="aarch64")),
        ({"kind": "init-failed", "nearest": "14.29"}, failure.InitFailed(old_runtime="14.29")),
        ({"kind": "execstack"}, failure.ExecutableStack()),
        ({"kind": "os-too-old", "subject": "14.0"}, failure.NeedsNewerMacos(version="14.0")),
        (
            {"kind": "module-missing", "subject": "a.b", "module": "c"},
            failure.MissingModule(module="a.b", step=steps.importing("c")),
        ),
        (
            {"kind": "name-missing", "subject": "f", "details": {"from": "a"}, "words": "cannot import name"},
            failure.MissingName(module="a", name="f", by_import=True, words="cannot import name"),
        ),
        (
            {"kind": "name-missing", "subject": "f", "details": {"from": "a"}, "words": "module 'a' has no"},
            failure.MissingName(module="a", name="f", words="module 'a' has no"),
        ),
        ({"kind": "crash", "subject": "SIGILL"}, failure.Crash(ending="SIGILL")),
        ({"kind": "hang"}, failure.Hang()),
        ({"kind": "exception"}, failure.UnknownError()),
        (
            {"kind": "requirement-check", "subject": "tokenizers", "details": {"specifier": "<0.20"}},
            failure.Reported(
                message_id="package.states-requirement", values={"required": "tokenizers", "specifier": "<0.20"}
            ),
        ),
    ],
)
def test_a_failure_gets_the_fields_of_its_variant(stored, expected):
    assert opened(failures=[stored]).failures == (expected,)


@pytest.mark.parametrize(
    ("label", "step"),
    [
        ("a small computation", steps.COMPUTE),
        ("starting each OpenMP runtime", steps.OPENMP),
        ("a kernel on the device", steps.DEVICE),
        ("torch_scatter", steps.importing("torch_scatter")),
    ],
)
def test_a_label_becomes_its_step_wherever_it_stands(label, step):
    snapshot = opened(
        attempts=[{"step": label, "outcome": "passed"}],
        failures=[{"kind": "hang", "module": label}],
        trials=[{"experiment": {}, "passed": [label]}],
    )
    assert snapshot.passed(step)
    assert (snapshot.failures[0].step, snapshot.trials[0].passed) == (step, (step,))


@pytest.mark.parametrize(
    "words",
    [
        *("", "its full path", "already loaded", "part of the system", "its package, which loads it first"),
        *("RPATH", "RUNPATH", "the loader's cache", "a system folder", "the current directory"),
        *("the folder of the DLL", "Python's folder", "add_dll_directory", "LD_LIBRARY_PATH", "LD_PRELOAD", "PATH"),
    ],
)
def test_a_library_is_found_the_same_way(words):
    (library,) = opened(libraries=[{"name": "a.so", "via": words}]).libraries
    assert in_words(library.via, library.variable) == words
    assert (library.via == "variable") == (words in ("LD_LIBRARY_PATH", "LD_PRELOAD", "PATH"))


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ({}, Collected()),
        ({"examined": True}, Collected(files=True, imports=True)),
        ({"examined": True, "quick": True}, Collected(files=True)),
        ({"hardware": {"surveyed": True}}, Collected(gpus=True, drivers=True)),
        ({"hardware": {"surveyed": True, "stated": True}}, Collected(gpus=True)),
    ],
)
def test_the_flags_say_what_was_collected(stored, expected):
    assert opened(**stored).collected == expected


def test_the_first_releases_snapshot_gets_its_verdict():
    assert Result(doctor("check", "--json", "--from", DATA / "snapshot-v1.json")).codes == ["backend-mismatch"]
