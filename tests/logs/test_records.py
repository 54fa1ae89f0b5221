"""JSON lines give the same text whether the `json` module or the scanner reads them."""

import json
from unittest import mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from torchdoctor.logs import records

KEYS = st.sampled_from(["log", "msg", "time", "source", "text/plain", "image/png", "", "a b", "image/" + "x" * 99])
STRINGS = st.lists(st.sampled_from([*'a :"\\/\n\t{}é🤗', "\ud83e", "\udd17", "Error", "is broken"])).map("".join)
VALUES = st.recursive(
    STRINGS | st.none() | st.booleans() | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
SEPARATORS = st.sampled_from([(",", ":"), (", ", ": "), (" , ", " \t:  ")])
RECORDS = st.builds(json.dumps, st.dictionaries(KEYS, VALUES, min_size=1, max_size=3), separators=SEPARATORS)
OTHER_LINES = st.sampled_from(["", "a plain line", '{"log": "cut', 'short"}', '["a b"]', '"a b"', "{}", "12]"])
LINES = st.builds(str.__add__, RECORDS | RECORDS | OTHER_LINES, st.sampled_from(["\n", "\r\n", " \n"]))


def read(blocks):
    return "".join(records._from_json(iter(blocks)))


@given(st.lists(st.lists(LINES, min_size=1, max_size=3).map("".join), min_size=1, max_size=4))
@example(['{"log": "a", "log": "b"}\n'])
@example(['{"text\\/plain": "a"}\n'])
@example(['{"log": "cut\nshort"}\n'])
@example(['{"msg": "a", "source": 1}\n', '["a b"]\n'])
@example(['{"log": null} \n', "a plain line\n"])
@example(['{"log": "a', '{"log": "b"}\n'])
@example(['{"log": ' + "[" * 5000 + '"a"' + "]" * 5000 + "}\n"])
def test_both_readers_agree(blocks):
    with mock.patch.object(records._JsonScanner, "_parse_lines", return_value=None):
        scanned = read(blocks)
    assert read(blocks) == scanned


def test_whole_lines_are_not_scanned():
    with mock.patch.object(records._JsonScanner, "_scan", side_effect=AssertionError):
        assert read(['{"log": "one\\n", "stream": "stderr"}\n{"event": {"msg": "two"}}\n']) == "one\ntwo\n"


@pytest.mark.parametrize("ending", ["\n", ""])
def test_an_emoji_is_kept_and_half_of_one_is_replaced(ending):
    assert read([json.dumps({"log": "🤗 \ud83e"}) + ending]) == "🤗 \ufffd\n"
