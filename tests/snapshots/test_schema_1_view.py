"""The `snapshot` key of a new file says what release 0.1.0 would have stored."""

import json
from pathlib import Path

import jsonschema
import pytest

from torchdoctor.model import steps
from torchdoctor.model.failure import Reported, UnknownError
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.snapshots import store
from torchdoctor.snapshots.schema_1 import CHECKS, MEANING_OF_MESSAGE, VIAS

TESTS = Path(__file__).parent.parent
DATA = TESTS / "data"
SCHEMA = json.loads((DATA / "snapshot-v1.schema.json").read_text())["properties"]["snapshot"]
KINDS = json.loads((DATA / "failure-kinds-v1.json").read_text())
FILES = [DATA / "snapshot-v1.json", *sorted((TESTS / "pinned" / "snapshots").glob("*.json"))]


def written(snapshot):
    stored = json.loads(store.dumps(snapshot))["snapshot"]
    jsonschema.validate(stored, SCHEMA)
    return stored


def rewritten(stored):
    return written(store.loads(json.dumps({"format": store.FORMAT, "schema": 1, "snapshot": stored}).encode(), "it"))


def with_meanings(stored):
    """The names of messages that mean the same are merged."""
    failures = [
        {**failure, "kind": MEANING_OF_MESSAGE.get(failure["kind"], failure["kind"])}
        for failure in stored.get("failures", [])
    ]
    return {**stored, "failures": failures}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_released_snapshot_is_written_again_as_it_was(file):
    stored = json.loads(file.read_text())["snapshot"]
    assert with_meanings(rewritten(stored)) == with_meanings(stored)


def test_every_kind_comes_back():
    stored = {"failures": [{"kind": kind} for kind in KINDS]}
    before, after = (with_meanings(version)["failures"] for version in (stored, rewritten(stored)))
    assert [failure["kind"] for failure in after] == [failure["kind"] for failure in before]
    assert {failure["kind"] for failure in rewritten(stored)["failures"]} <= set(KINDS)


@pytest.mark.parametrize(
    "failure",
    [
        {"kind": "library-missing", "subject": "a.dll", "spare": "/a.dll", "details": {"extension": "_C"}},
        {"kind": "bad-file", "subject": "a.so", "needer": "/a.so", "provider": "/a.so"},
        {"kind": "bad-file", "needer": "/a.so", "source": "text"},
        {"kind": "wrong-machine", "details": {"machine": "aarch64"}},
        {"kind": "init-failed", "nearest": "14.29", "swallowed": True},
        {"kind": "os-too-old", "subject": "14.0"},
        {"kind": "crash", "subject": "SIGILL", "module": "a small computation"},
        {"kind": "glibc-map", "subject": "a.so"},
        {"kind": "requirement-check", "subject": "tokenizers", "details": {"specifier": "<0.20"}},
    ],
    ids=lambda failure: failure["kind"],
)
def test_a_failure_comes_back(failure):
    assert rewritten({"failures": [failure]}) == {"failures": [failure]}


def test_flags_labels_and_phrases_come_back():
    libraries = [{"name": "a.so", "via": via} for via in [*filter(None, VIAS), "LD_PRELOAD"]]
    stored = {
        "examined": True,
        "quick": True,
        "hardware": {"surveyed": True, "stated": True},
        "libraries": libraries,
        "openmp_runtimes": libraries,
        "attempts": [{"step": label, "outcome": "passed"} for label in CHECKS],
        "trials": [{"experiment": {}, "passed": [*CHECKS, "torch"]}],
        "other_error": "KeyError: 1",
    }
    assert rewritten(stored) == stored


def test_what_schema_1_has_no_name_for_is_added():
    failure = Reported(meaning="gpu.melted", values={"degrees": "900"}, step=steps.DRIVER)
    assert written(Snapshot(failures=(failure,)))["failures"] == [
        {"kind": "gpu.melted", "details": {"degrees": "900"}, "module": "asking NVIDIA's driver"}
    ]


def test_an_unknown_error_is_the_other_error():
    assert written(Snapshot(unknown_error=UnknownError(words="OSError: odd"))) == {"other_error": "OSError: odd"}
