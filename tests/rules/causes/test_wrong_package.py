"""An unrelated distribution of the same name."""

import pytest
from kit.findings import Containing, Finding, alarms, importing, pasted, raising
from kit.machines import codes, extension, machine, torch

NO_LOAD_MODEL = importing("AttributeError: module 'whisper' has no attribute 'load_model'")


def test_pypis_apex():
    text = importing("ImportError: cannot import name 'Session' from 'pyramid.session'", "apex/__init__.py")
    fix = Containing("pip uninstall -y apex", "github.com/NVIDIA/apex")
    assert alarms(pasted(text)) == [Finding("wrong-package", Containing("Pyramid"), ["apex"], fix)]


def test_pypis_whisper():
    fix = Containing("uninstall -y whisper", "install openai-whisper")
    for snapshot in (pasted(NO_LOAD_MODEL), raising(machine(torch(), extension("whisper", "1.1")), NO_LOAD_MODEL)):
        assert alarms(snapshot) == [Finding("wrong-package", Containing("Graphite"), ["whisper"], fix)]


def test_the_wanted_distribution_is_not_blamed():
    snapshot = machine(torch(), extension("openai-whisper", "20240930", modules=("whisper",)))
    assert "wrong-package" not in codes(raising(snapshot, NO_LOAD_MODEL))


def test_a_missing_module_is_not_taken_from_its_namesake():
    (finding,) = alarms(pasted(importing("ModuleNotFoundError: No module named 'clip'")))
    assert finding.fix == Containing("github.com/openai/CLIP")


@pytest.mark.parametrize(
    ("text", "name", "wanted"),
    [
        (importing("TypeError: expected a path", "whisper.py"), "whisper", "openai-whisper"),
        (importing("ModuleNotFoundError: No module named 'exceptions'", "docx.py"), "docx", "python-docx"),
        (importing("ModuleNotFoundError: No module named 'frontend'", "fitz/__init__.py"), "fitz", "PyMuPDF"),
        (importing("AttributeError: module 'ffmpeg' has no attribute 'input'"), "ffmpeg", "ffmpeg-python"),
    ],
)
def test_a_namesake_is_told_by_its_traceback(text, name, wanted):
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.fix) == ("wrong-package", Containing(f"uninstall -y {name}", wanted))


@pytest.mark.parametrize(
    "file", ["whisper/__init__.py", "vllm/models/whisper.py", "/app/whisper.py", "fitz/__init__.py"]
)
def test_other_files_of_those_names_are_no_sign(file):
    assert "wrong-package" not in codes(pasted(importing("TypeError: expected a path", file)))
