"""Whole reports, word for word, for pasted errors and for snapshots of real environments.

The code, culprit and fix of each case are written down apart from its report, so that rewriting the reports cannot
hide a wrong answer. To rewrite the reports: REWRITE_REPORTS=1 scripts/test -n0 tests/pinned

The pasted errors are rebuilt from the public threads that they cite, with made-up names. Causes are model-labelled.
"""

import io
import json
import os
from pathlib import Path

import pytest

from torchdoctor.logs import facts, stream
from torchdoctor.model.request import Policy
from torchdoctor.render import text
from torchdoctor.snapshots import store
from torchdoctor.verdict import judge

HERE = Path(__file__).parent


def cases(name):
    rows = map(json.loads, (HERE / name).read_text(encoding="utf-8").splitlines())
    return pytest.mark.parametrize("case", [pytest.param(row, id=row["id"]) for row in rows])


def check(case, snapshot):
    report = judge(snapshot, Policy())
    rendered = text.render(report) + "\n"
    alarms = [finding for finding in report.findings if finding.severity != "note"]
    assert [finding.code for finding in alarms] == case["codes"]
    if alarms:
        assert case["culprit"] in [culprit.name for culprit in alarms[0].culprits] or not case["culprit"]
        assert case["fix"] in " ".join(rendered.partition("\n\n")[2].split())
    expected = HERE / "reports" / f"{case['id']}.txt"
    if os.environ.get("REWRITE_REPORTS"):
        expected.write_text(rendered, encoding="utf-8")
    assert rendered == expected.read_text(encoding="utf-8")


@cases("pasted.jsonl")
def test_pasted_error(case):
    check(case, facts.snapshot_of(stream.read_text(io.BytesIO(case["text"].encode()), case["id"])))


@cases("snapshots.jsonl")
def test_snapshot(case):
    check(case, store.loads((HERE / "snapshots" / f"{case['id']}.json").read_bytes(), case["id"]))


def test_a_real_gpu_passes_when_one_is_required():
    snapshot = store.loads((HERE / "snapshots" / "healthy-h100.json").read_bytes(), "it")
    assert [test.outcome for test in snapshot.kernel_tests] == ["passed"]
    assert [found.code for found in judge(snapshot, Policy(require_gpu=True)).findings] == []
