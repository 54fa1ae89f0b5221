"""The build of an extension that goes with the installed torch."""

import pytest
from kit.machines import extension, machine, torch
from kit.plans import commands

from torchdoctor.model import changes
from torchdoctor.model.packages import Requirement
from torchdoctor.planning.plan import plan


@pytest.mark.parametrize(("version", "has_page"), [("2.12.1", True), ("2.13.0", False), ("2.99.0", False)])
def test_no_page_is_named_that_does_not_exist(version, has_page):
    planned = plan(
        machine(torch(version, "cpu"), extension("torch-scatter", "2.1.2")), [changes.MatchTorch("torch-scatter")]
    )
    assert ("https://data.pyg.org/whl/torch-2.12.0+cpu.html" in planned.steps[-1].argv) == has_page
    assert ("--no-build-isolation" in planned.steps[-1].argv) != has_page
    assert any("newer than torchdoctor's tables" in note for note in planned.notes) == (version == "2.99.0")


def test_past_the_tables_the_resolver_chooses():
    snapshot = machine(torch("2.99.0", "cu132"), extension("torchvision", "0.29.1", "cu130"))
    assert commands(snapshot, changes.MatchTorch("torchvision")) == ["install --upgrade torchvision torch==2.99.0"]


@pytest.mark.parametrize(("channel", "is_from_conda"), [("conda-forge", True), ("pytorch", False)])
def test_a_name_of_conda_forge_is_not_sought_on_another_channel(channel, is_from_conda):
    snapshot = machine(
        torch("2.5.1", "cpu", conda_name="pytorch", conda_channel=channel), extension("torch-scatter", "2.1.2")
    )
    planned = plan(snapshot, [changes.MatchTorch("torch-scatter")])
    assert ("pytorch_scatter" in str(planned.steps)) == is_from_conda


def test_an_absent_extension_is_not_built_in_isolation():
    snapshot = machine(torch())
    (scatter,) = commands(snapshot, changes.Satisfy(Requirement("torch-scatter")))
    assert "--find-links https://data.pyg.org/whl/torch-2.8.0+cu128.html" in scatter
    (attention,) = commands(snapshot, changes.Satisfy(Requirement("flash-attn")))
    assert attention.command[-2:] == ("--no-build-isolation", "flash-attn")


def test_a_package_that_is_only_on_a_page_is_first_installed_from_there():
    planned = plan(machine(torch("2.12.1", "cpu")), [changes.Satisfy(Requirement("pyg-lib"))])
    assert planned.steps[-1].argv[-2:] == ("https://data.pyg.org/whl/torch-2.12.0+cpu.html", "pyg-lib")
