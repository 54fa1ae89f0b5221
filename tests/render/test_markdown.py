"""The bug report that is ready to paste."""

import pytest

from torchdoctor.model.libraries import Library
from torchdoctor.model.report import Report
from torchdoctor.model.snapshot import Collected, Snapshot
from torchdoctor.render import markdown


@pytest.mark.parametrize(
    ("library", "line"),
    [
        (Library("a.so", "/x/a.so", "variable", "LD_LIBRARY_PATH"), "a.so => /x/a.so (LD_LIBRARY_PATH)"),
        (Library("a.so", "/x/a.so", "cache"), "a.so => /x/a.so (the loader's cache)"),
        (Library("a.so"), "a.so => not found"),
    ],
)
def test_it_says_in_words_how_a_library_was_found(library, line):
    snapshot = Snapshot(collected=Collected(files=True), libraries=(library,))
    lines = markdown.render(Report(ok=True), snapshot).splitlines()
    assert line in map(str.strip, lines)
