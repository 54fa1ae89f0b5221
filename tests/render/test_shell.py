"""A command that we print can be pasted."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchdoctor.model.report import Run, SetEnv
from torchdoctor.render import shell, text


@pytest.mark.parametrize(("dialect", "program"), [("posix", "sh"), ("posix", "bash"), ("fish", "fish")])
@settings(max_examples=15)
@given(words=st.lists(st.text(st.sampled_from("a é$`'\"\\;&|*?(){}<>!#~%=-"), max_size=8), min_size=1, max_size=6))
def test_a_real_shell_reads_back_what_we_quote(dialect, program, words):
    if not shutil.which(program) or os.name == "nt":
        pytest.skip(f"needs {program}")
    show = "import json, os, sys; print(json.dumps([os.environ.get(n) for n in 'ABC'] + sys.argv[1:]))"
    steps = [SetEnv("A", words[0]), SetEnv("C", None), Run((sys.executable, "-c", show, *words), {"B": words[-1]})]
    script = "\n".join(line for step in steps for line in shell.lines(step, dialect))
    output = subprocess.run(
        [program, "-c", script], env={**os.environ, "C": "x", "LC_ALL": "C.UTF-8"}, capture_output=True, check=True
    ).stdout
    assert json.loads(output) == [words[0], words[-1], None, *words]


@pytest.mark.parametrize(("dialect", "program"), [("posix", "bash"), ("fish", "fish")])
def test_a_path_with_a_newline_or_an_odd_byte_can_be_pasted(dialect, program):
    if not shutil.which(program) or os.name == "nt":
        pytest.skip(f"needs {program}")
    path = b"/my env/a\nb\xff'/python"
    (line,) = text.steps([Run(("printf", "%s", os.fsdecode(path)))], dialect)
    assert subprocess.run([program, "-c", line], capture_output=True, check=True).stdout == path


def test_quoting_for_windows():
    step = Run((r"C:\My Env\python.exe", "numpy<2", "it's"), {"A": "1&2"})
    assert shell.lines(step, "powershell") == ["$env:A = '1&2'", r"& 'C:\My Env\python.exe' 'numpy<2' 'it''s'"]
    assert shell.lines(step, "cmd") == ["set A=1^&2", r'''"C:\My Env\python.exe" "numpy<2" "it's"''']
