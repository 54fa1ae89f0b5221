"""A fix must suit the machine and the user's own tools."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import machines
from kit.environment import ROOT, write_files
from kit.machines import codes, extension, machine, report, torch

from torchdoctor.knowledge import devices, releases, table
from torchdoctor.logs import facts
from torchdoctor.model import changes
from torchdoctor.model.failure import SYMBOL_MISSING, Failure
from torchdoctor.model.machine import Driver, Gpu, Hardware, Host, Tools
from torchdoctor.model.names import numbers
from torchdoctor.model.packages import Need, Package
from torchdoctor.model.report import Manual, Run, SetEnv
from torchdoctor.planning.choice import choose
from torchdoctor.planning.plan import plan
from torchdoctor.render import shell, text

PIP = "/env/bin/python -m pip "


def commands(snapshot, *wanted, **options):
    steps = plan(snapshot, wanted, **options).steps
    return [" ".join(step.argv).removeprefix(PIP) if isinstance(step, Run) else step for step in steps]


def stale(name):
    return (Failure(SYMBOL_MISSING, "_ZN2at3addEl", f"/{name}/_C.so", package=name),)


ARCHS = [f"sm_{each}" for each in table("devices")["cuda_capabilities"]] + [
    "gfx906",
    "gfx90a",
    "gfx942",
    "gfx1030",
    "gfx1100",
    "gfx1151",
    "gfx1201",
]
SYSTEMS = [("linux", "x86_64"), ("linux", "aarch64"), ("windows", "x86_64"), ("macos", "aarch64"), ("macos", "x86_64")]


@settings(max_examples=settings.default.max_examples * 4)
@given(
    archs=st.lists(st.sampled_from(ARCHS), max_size=2).filter(lambda archs: len({each[0] for each in archs}) < 2),
    driver=st.sampled_from(["", "450.80.02", "470.57.02", "527.41", "535.54.03", "570.26", "580.65.06", "620.70"]),
    python=st.integers(8, 15),
    platform=st.sampled_from(SYSTEMS),
    floor=st.sampled_from([("2.17", "11.7"), ("2.27", "13.6"), ("2.36", "15.1")]),
    installed=st.sampled_from([None, "1.13.1", "2.2.2", "2.6.0", "2.14.1", "2.16.0"]),
    pypi_only=st.booleans(),
)
def test_every_torch_that_we_recommend_passes_our_own_checks(
    archs, driver, python, platform, floor, installed, pypi_only
):
    gpus = tuple(map(devices.parse_gpu, archs))
    backend = devices.BACKEND_OF_VENDOR[gpus[0].vendor] if gpus else "cpu"
    before = machine(
        *[torch(installed, "cpu")] * bool(installed),
        interpreter=replace(machines.PYTHON, version=f"3.{python}.0", machine=platform[1]),
        host=Host(system=platform[0], libc_version=floor[0], os_version=floor[1]),
        hardware=Hardware(gpus, Driver(driver * (backend == "cuda")), surveyed=True, stated=True),
    )
    wheel = choose(before, backend, pypi_only=pypi_only)
    if wheel is None:
        steps = plan(before, [changes.ChooseTorch(backend)], extra_index=not pypi_only).steps
        assert all(isinstance(step, Manual) or step.argv[-1] == "torch" for step in steps)
        return
    assert codes(replace(before, packages=(Package("torch", wheel.version, build=wheel.build),))) == []
    assert wheel.on_pypi or not pypi_only
    assert numbers(wheel.pythons[0]) <= (3, python) <= numbers(wheel.pythons[1])
    assert numbers(wheel.floor) <= numbers(floor[platform[0] == "macos"]) or platform[0] == "windows"


def test_pascal_on_a_new_driver_gets_an_older_variant_and_companions_follow():
    hardware = Hardware((Gpu("nvidia", "GTX 1080", "sm_61"),), Driver("580.95.05"), surveyed=True, stated=True)
    snapshot = machine(
        torch("2.14.1", "cu130", "sm_75"), extension("torchvision", "0.29.1", "cu130"), hardware=hardware
    )
    index = "--index-url https://download.pytorch.org/whl/cu126"
    assert commands(snapshot, changes.ChooseTorch("cuda")) == [
        f"install {index} torch==2.14.1+cu126",
        f"install --force-reinstall --no-deps {index} torchvision==0.29.1",
    ]


def test_torch_moves_when_the_extension_has_ended():
    snapshot = machine(
        torch("2.8.0", "cu128"), extension("torchtext", "0.18.0"), extension("torchvision", "0.23.0", "cu128")
    )
    assert commands(snapshot, changes.MatchTorch("torchtext")) == ["install torch==2.3.1 torchvision==0.18.1"]


def test_with_one_index_torch_becomes_pypis_build():
    snapshot = machine(
        replace(torch("2.13.0", "cpu"), version="2.13.0+cpu"), extension("torchvision", "0.28.0", "cu130")
    )
    assert commands(snapshot, changes.MatchTorch("torchvision"), extra_index=False)[0] == "install torch===2.13.0"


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


@pytest.mark.parametrize(
    ("tools", "headers", "unfit"),
    [
        (Tools({"c++": "c++", "nvcc": "nvcc"}, {"nvcc": "13.2"}), True, []),
        (Tools({"c++": "c++", "nvcc": "nvcc"}, {"nvcc": "12.4"}), True, ["nvcc"]),
        (Tools(), False, ["c++", "Python.h", "nvcc"]),
    ],
)
def test_a_source_build_is_checked_first_and_gets_its_architectures(tools, headers, unfit):
    snapshot = machine(
        torch("2.14.1", "cu130"),
        extension("torch-scatter", "2.1.2"),
        tools=tools,
        interpreter=replace(machines.PYTHON, has_headers=headers),
        failures=stale("torch-scatter"),
    )
    result = report(snapshot, gpus=("sm_86", "sm_120"))
    assert [
        culprit.name for each in result.findings if each.code == "toolchain-unfit" for culprit in each.culprits
    ] == unfit
    assert [type(step) for step in result.plan] == [Manual] * len(unfit) + [Run, Run]
    assert result.plan[-1].env == {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": "12.0;8.6"}


def test_torch_is_mended_before_anything_is_built_against_it():
    snapshot = machine(
        torch("2.14.1", "cpu"), extension("torch-scatter", "2.1.2"), variables={"LD_PRELOAD": "/a.so /b.so"}
    )
    steps = commands(
        snapshot,
        changes.MatchTorch("torch-scatter"),
        changes.Reinstall("torch"),
        changes.DropEntry("LD_PRELOAD", "/a.so"),
    )
    assert steps[0] == SetEnv("LD_PRELOAD", "/b.so")
    assert [step.split()[-1] for step in steps[1:]] == ["torch==2.14.1", "ninja", "torch-scatter==2.1.2"]


NUMPY = changes.Satisfy(Need("numpy", "<2"))


def test_each_installer_is_spoken_to():
    by_uv = machine(packages=(torch(installer="uv"),), tools=Tools({"uv": "uv"}, {}, "uv", "/work/pyproject.toml"))
    assert commands(by_uv, NUMPY) == ["uv pip install --python /env/bin/python numpy<2"]
    assert "numpy<2 in /work/pyproject.toml" in plan(by_uv, [NUMPY]).notes[0]
    assert commands(machine(packages=(torch(),)), NUMPY) == ["/env/bin/python -m ensurepip", "install numpy<2"]
    by_conda = machine(
        torch(),
        Package("numpy", "2.1", conda_name="numpy", conda_channel="defaults"),
        tools=Tools({"mamba": "/opt/mamba"}),
    )
    assert commands(by_conda, NUMPY) == ["/opt/mamba install -y -p /env -c defaults numpy<2"]


@pytest.mark.parametrize("closed", [{"writable": False}, {"externally_managed": True}])
def test_an_environment_that_is_not_ours_to_change(closed):
    steps = commands(machine(torch(installer=""), interpreter=replace(machines.PYTHON, **closed)), NUMPY)
    assert {type(step) for step in steps} == {Manual}
    assert "--system-site-packages" in steps[0].command
    assert steps[1].command[0] == "torch-env/bin/python"


@pytest.mark.parametrize(
    ("distros", "command"),
    [(("ubuntu",), "apt-get install libnuma1"), (("rocky", "rhel"), "dnf install numactl-libs"), (("unknown",), "")],
)
def test_system_packages_by_distro(distros, command):
    (step,) = commands(machines.on(machine(torch()), distros=distros), changes.ProvideLibrary("libnuma.so.1"))
    assert " ".join(step.command[1:]) == command


@pytest.mark.parametrize("name", ["--index-url=evil", "a b", "$(x)", "../x", ""])
def test_a_name_that_is_no_name_reaches_no_command(name):
    wanted = [
        changes.Satisfy(Need(name)),
        changes.Satisfy(Need("a", "@" + name)),
        changes.Upgrade(name),
        changes.Reinstall(name),
        changes.MatchTorch(name),
    ]
    assert {type(step) for step in plan(machine(torch()), wanted).steps} == {Manual}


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


def test_the_tables_agree_with_each_other():
    known = {version for release in table("torch")["releases"].values() for version in release["versions"]}
    for name in ("torch", "companions", "devices", "libraries"):
        assert table(name)["sources"]
        assert numbers(table(name)["date"])[0] >= 2026
    for name, row in table("companions")["packages"].items():
        assert set(row.get("for_torch", ())) <= known | set(table("torch")["releases"]), name
    assert set(table("companions")["packages"]["torchvision"]["for_torch"]) == known
    for release, variants in table("companions")["pyg_variants"].items():
        assert set(variants.split()) <= set(
            table("torch")["releases"][release]["platforms"]["linux-x86_64"]["variants"].split()
        )
    for platform in SYSTEMS:
        wheels = list(releases.published(*platform))
        assert [each.version for each in wheels if each.on_pypi] == list(dict.fromkeys(each.version for each in wheels))
        for wheel in wheels:
            assert wheel.build.backend
            assert releases.variant_of(wheel.build) == wheel.variant
            if wheel.build.backend == "cuda":
                assert wheel.targets
                assert devices.driver_floor(wheel.build.runtime, platform[0])


def test_the_refresh_script_adds_a_pin_from_package_metadata(tmp_path, capsys):
    script = runpy.run_path(str(ROOT / "scripts" / "refresh_tables.py"))
    pages = {f"{name}/json": {"releases": {}} for name in script["PINNING"]}
    pages["torch/json"] = {"releases": {"2.14.1": [1], "2.99.0": [1]}}
    pages["xformers/json"] = {"releases": {"0.0.99": [1]}}
    pages["xformers/0.0.99/json"] = {"info": {"requires_dist": ["numpy", "torch==2.14.1"]}}
    write_files(tmp_path, {name: json.dumps(page) for name, page in pages.items()})
    folder = shutil.copytree(script["KNOWLEDGE"], tmp_path / "knowledge")
    script["main"](tmp_path.as_uri(), folder)
    assert (
        json.loads((folder / "companions.json").read_text())["packages"]["xformers"]["for_torch"]["2.14.1"]
        == "==0.0.99"
    )
    assert "torch.json lacks: 2.99.0" in capsys.readouterr().out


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
