"""The build of an extension that goes with the installed torch."""

import pytest
from kit.machines import extension, machine, torch
from kit.plans import commands

from torchdoctor.model import changes
from torchdoctor.planning.plan import plan


@pytest.mark.parametrize(("version", "has_page"), [("2.12.1", True), ("2.13.0", False), ("2.16.0", False)])
def test_no_page_is_named_that_does_not_exist(version, has_page):
    planned = plan(
        machine(torch(version, "cpu"), extension("torch-scatter", "2.1.2")), [changes.MatchTorch("torch-scatter")]
    )
    assert ("https://data.pyg.org/whl/torch-2.12.0+cpu.html" in planned.steps[-1].argv) == has_page
    assert ("--no-build-isolation" in planned.steps[-1].argv) != has_page
    assert any("newer than torchdoctor's tables" in note for note in planned.notes) == (version == "2.16.0")


def test_past_the_tables_the_resolver_chooses():
    snapshot = machine(torch("2.16.0", "cu132"), extension("torchvision", "0.29.1", "cu130"))
    assert commands(snapshot, changes.MatchTorch("torchvision")) == ["install --upgrade torchvision torch==2.16.0"]
