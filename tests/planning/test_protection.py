"""No command overwrites the user's files, or takes its words from a stranger."""

import pytest
from kit.machines import extension, machine, report, torch
from kit.plans import commands

from torchdoctor.logs import facts
from torchdoctor.model import changes
from torchdoctor.model.machine import Tools
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.report import Manual, Run
from torchdoctor.planning.plan import plan


@pytest.mark.parametrize("name", ["--index-url=evil", "a b", "$(x)", "../x", ""])
def test_a_name_that_is_no_name_reaches_no_command(name):
    wanted = [
        changes.Satisfy(Requirement(name)),
        changes.Satisfy(Requirement("a", "@" + name)),
        changes.Upgrade(name),
        changes.Reinstall(name),
        changes.MatchTorch(name),
    ]
    assert {type(step) for step in plan(machine(torch()), wanted).steps} == {Manual}


@pytest.mark.parametrize(
    "package",
    [
        Package("numpy", "2.1", conda_name="--ZQ=x"),
        Package("numpy", "2.1", conda_name="numpy", conda_channel="--ZQ=x"),
        Package("numpy", "2.1", source="--ZQ=x"),
    ],
)
def test_metadata_never_becomes_an_option(package):
    snapshot = machine(torch(), package, tools=Tools({"mamba": "mamba"}))
    (step,) = commands(snapshot, changes.Reinstall("numpy"))
    assert (type(step), step.command) == (Manual, ())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ImportError: anything>=1 is required for a normal functioning of this module", []),
        ("OSError: /a/site-packages/internal_ops/_C.so: invalid ELF header", []),
        ("ImportError: foo" + "!a" * 60 + "< is required for a normal functioning of this module", []),
        (
            "ImportError: tokenizers>=0.14,<0.15 is required for a normal functioning of this module",
            [("python", "-m", "pip", "install", "tokenizers>=0.14,<0.15")],
        ),
    ],
)
def test_a_log_cannot_choose_an_unknown_package_to_install(text, expected):
    steps = report(facts.snapshot_of(text)).plan
    assert [step.argv for step in steps if isinstance(step, Run)] == expected


@pytest.mark.parametrize(
    "installed",
    [{}, {"source": "/work/vision"}, {"repository": "git+https://example.org/vision"}, {"conda_name": "torchvision"}],
)
@pytest.mark.parametrize("change", [changes.MatchTorch, changes.Reinstall, changes.Upgrade, changes.Remove])
def test_no_installer_is_sent_to_a_package_that_is_a_link_to_a_checkout(installed, change):
    linked = extension("torchvision", "0.22.0", links_to="/work/vision/torchvision", **installed)
    snapshot = machine(torch("2.8.0", "cpu"), linked, tools=Tools({"c++": "c++", "mamba": "mamba"}))
    planned = plan(snapshot, [change("torchvision")])
    assert planned.has_prerequisite
    assert "is a link to /work/vision/torchvision" in planned.steps[0].text
    assert [step for step in planned.steps if isinstance(step, Run) and "vision" in " ".join(step.argv)] == []


@pytest.mark.parametrize(("tag", "is_named"), [("+acme", True), ("+g1a2b3c4", True), ("+pt28cpu", False), ("", False)])
def test_a_plan_that_replaces_a_fork_says_so(tag, is_named):
    snapshot = machine(torch(), Package("timm", f"1.0{tag}"))
    notes = plan(snapshot, [changes.Satisfy(Requirement("timm", "<1"))]).notes
    assert any(f"lose timm 1.0{tag}" in note for note in notes) == is_named


def test_a_plan_that_replaces_a_private_post_release_says_so():
    snapshot = machine(torch(), extension("torchvision", "0.22.0.post1"))
    assert any("lose torchvision" in note for note in plan(snapshot, [changes.MatchTorch("torchvision")]).notes)


def test_an_editable_install_whose_folder_is_gone_is_not_installed_again_to_remove_it():
    (step,) = commands(machine(torch(), Package("timm", "1.0", editable=True)), changes.Remove("timm"))
    assert (type(step), "pip install" in step.text) == (Manual, False)
