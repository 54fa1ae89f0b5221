"""Every row of knowledge/messages: its examples, its counter-examples, and logs that it must leave alone."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from kit.findings import pasted
from kit.machines import report

import torchdoctor
from torchdoctor.knowledge.messages import FLAGS, is_weak, messages
from torchdoctor.logs import patterns
from torchdoctor.logs.clean import clean
from torchdoctor.logs.parse import parse
from torchdoctor.rules import nvidia_driver, rows
from torchdoctor.rules.cause import CAUSES, Tier

ROWS = pytest.mark.parametrize("row", [pytest.param(row, id=row.id) for row in messages()])
UNRELATED = Path(__file__).with_name("unrelated.log").read_text(encoding="utf-8")


@ROWS
def test_a_row(row):
    assert row.examples
    assert set(row.flags) <= FLAGS.keys()
    for text, source in row.examples:
        assert re.match(r"https://|run with |a public log of |[\w./-]+(?:@\w+| \d\S*): \S", source)
        assert row.cue in text
        if is_weak(row.id):
            assert parse(clean(text), "probe").failures == []
            assert patterns.match_weak_row(text)[0] == row.id
            causes = [diagnosis["cause"] for diagnosis in row.diagnoses]
            assert not causes or [finding.code for finding in report(pasted(text)).findings] == causes
            continue
        (failure,) = parse(clean(text), "probe").failures
        assert getattr(failure, "message_id", "") == row.id or failure.kind == row.id
        if not row.is_typed:
            (finding,) = report(pasted(text)).findings
            assert CAUSES[finding.code].tier != Tier.UNKNOWN
            assert finding.remedies
            assert "{" not in finding.summary
    for text in (*row.counter_examples, *([] if is_weak(row.id) and not row.diagnoses else [UNRELATED])):
        assert patterns.find(clean(text), [row]) == []
    for diagnosis in row.diagnoses:
        rows.rule_of(row.id, **diagnosis)  # raises for a key or a cause that does not exist
        assert {*diagnosis.get("when", ()), *diagnosis.get("unless", ())} <= rows.CONDITIONS.keys()
        assert set(diagnosis.get("alternative_codes", ())) <= CAUSES.keys()


def test_every_id_in_the_code_has_a_row():
    ids = {row.id for row in messages()}
    named = {*nvidia_driver.CUINIT_MESSAGES.values(), *nvidia_driver.NVML_MESSAGES.values()}
    for file in Path(torchdoctor.__file__).parent.glob("rules/**/*.py"):
        named.update(re.findall(r'^[A-Z_]+ = "([a-z\d-]+\.[a-z\d.-]+)"$', file.read_text(encoding="utf-8"), re.M))
    assert len(named) > 50
    assert named - ids == set()


def test_no_row_is_read_where_nothing_has_failed():
    program = (
        "from torchdoctor import verdict; from torchdoctor.knowledge.messages import messages;"
        "from kit.machines import machine, report, torch; report(machine(torch('2.8.0', 'cpu')));"
        "print(messages.cache_info().currsize)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert done.stdout == "0\n", done.stderr
