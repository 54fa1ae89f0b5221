"""scripts/refresh_tables.py, against indexes on the loopback interface."""

import importlib
import json
import shutil

import pytest
from kit.environment import ROOT, write_files, write_wheel
from kit.index import serve

from torchdoctor.collect.index_settings import Settings

LINUX, WINDOWS = "cp312-cp312-manylinux_2_28_x86_64", "cp312-cp312-win_amd64"
NAMES = ("torch", "torch_wheels", "companions", "companion_wheels")


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module("refresh_tables")


@pytest.fixture
def tables(script, tmp_path):
    (tmp_path / "tables").mkdir()
    for name in NAMES:
        shutil.copy(script.KNOWLEDGE / f"{name}.json", tmp_path / "tables")
    return tmp_path / "tables"


def load(tables, name):
    return json.loads((tables / f"{name}.json").read_text())


def publish(folder, name, version, variant, *, archs="", tag=LINUX, requires=()):
    files = {f"{name}/version.py": f"__version__ = '{version.partition('+')[0]}+{variant}'\n"}
    if archs:
        files["torch/lib/libtorch_python.so"] = b"\0sm_50\0" + archs.encode() + b"\0"
    return write_wheel(folder, name, version, files, requires, tag)


def page_of(*wheels):
    links = "".join(f'<a href="/files/{wheel.name}">wheel</a>' for wheel in wheels)
    return 200, {"Content-Type": "text/html"}, links.encode()


def refresh(script, tables, folder, answers):
    """One server stands for PyPI, PyTorch's index and PyG's pages. Returns what could not be read."""
    with serve(folder, answers=answers) as pypi:
        host = pypi.removesuffix("/simple")
        torch, companions = load(tables, "torch"), load(tables, "companions")
        torch["index"] = f"{host}/whl/"
        companions["pages"]["PyG"]["url"] = host + "/pyg/torch-{series}.0+{variant}.html"
        write_files(tables, {"torch.json": json.dumps(torch), "companions.json": json.dumps(companions)})
        reader = script.Reader(Settings(), tables / "cache")
        script.refresh(tables, reader, pypi, pypi_only=False)
        reader.close()
    return reader.problems


def test_a_new_release_and_its_companions_are_read_from_their_wheels(script, tables, tmp_path):
    files = tmp_path / "files"
    publish(files, "torch", "2.99.0", "cu140", archs="sm_90 sm_100 sm_80 compute_100")
    publish(files, "torch", "2.99.0", "cpu", tag=WINDOWS)
    publish(files, "torch", "3.0.0rc1", "cu140")
    rocm = publish(files, "torch", "2.99.0+rocm11.0", "rocm11.0", archs="gfx90a gfx1300 gfx942")
    publish(files, "torchvision", "0.99.0", "cu140", requires=["torch>=2.99"])
    publish(files, "torchvision", "0.99.1", "cu141", requires=["torch>=2.99"])
    vision = publish(files, "torchvision", "0.99.0+rocm11.0", "rocm11.0")
    stray = publish(files, "torchvision", "0.99.1", "cpu", tag=WINDOWS, requires=["torch>=2.99"])
    scatter = publish(files, "torch_scatter", "2.1.2+pt299cu140", "cu140")
    answers = {
        "/whl/torch/": page_of(rocm),
        "/whl/rocm11.0/torch/": page_of(rocm),
        "/whl/rocm11.0/torchvision/": page_of(vision, stray),
        "/pyg/torch-2.99.0+cu140.html": page_of(scatter),
    }
    assert refresh(script, tables, files, answers) == []

    assert list(load(tables, "torch_wheels")["releases"].items())[-1] == (
        "2.99.0",
        {
            "python": ["3.12", "3.12"],
            "free_threaded": [],
            "platforms": {
                "linux-x86_64": {
                    "pypi": "cu140",
                    "floor": "2.28",
                    "variants": {"cu140": "80 90 100", "rocm11.0": "90a 942 1300"},
                },
                "windows-x86_64": {"pypi": "cpu", "floor": "", "variants": {"cpu": ""}},
            },
        },
    )
    companions = load(tables, "companion_wheels")
    torchvision = companions["packages"]["torchvision"]
    assert torchvision["for_torch"]["2.99.0"] == "==0.99.0"  # the newer one is for another CUDA
    assert torchvision["releases"]["0.99.0"]["index"] == {"rocm11.0": "linux-x86_64"}
    assert torchvision["releases"]["0.99.1"]["index"] == {}
    assert companions["pages"]["PyG"]["2.99+cu140"] == {"torch-scatter": "linux-x86_64"}


def test_a_build_is_dropped_only_if_its_folder_was_read_and_lacks_it(script, tables, tmp_path):
    kept = publish(tmp_path / "files", "torch", "2.6.0+cu118", "cu118")
    before = load(tables, "torch_wheels")["releases"]["2.6.0"]["platforms"]["linux-x86_64"]["variants"]
    problems = refresh(script, tables, kept.parent, {"/whl/cu118/torch/": page_of(kept)})
    releases = load(tables, "torch_wheels")["releases"]
    assert releases["2.6.0"]["platforms"]["linux-x86_64"]["variants"] == before
    assert problems == [f"{kept.name} has no list of GPU targets"]
    assert "cu118" not in releases["2.7.0"]["platforms"]["linux-x86_64"]["variants"]
    assert "cu128" in releases["2.7.0"]["platforms"]["linux-x86_64"]["variants"]


@pytest.mark.parametrize("status", [403, 503])
def test_what_cannot_be_read_stays_to_the_byte(script, tables, tmp_path, status):
    damaged = publish(tmp_path / "files", "torch", "2.16.0", "cu132")
    damaged.write_bytes(b"no archive")
    refused = ["/simple/torchvision/", "/whl/torch/", "/whl/cu126/torch/", "/pyg/torch-2.8.0+cpu.html"]
    assert refresh(script, tables, damaged.parent, dict.fromkeys(refused, (status, {}, b"")))
    for name in ("torch_wheels.json", "companion_wheels.json"):
        assert (tables / name).read_text() == (script.KNOWLEDGE / name).read_text()


def test_a_run_that_finds_no_torch_fails(script, tables, tmp_path, monkeypatch):
    (tmp_path / "files").mkdir()
    with serve(tmp_path / "files", answers={"/simple/torch/": (403, {}, b"")}) as pypi:
        monkeypatch.setattr(script, "pip_settings", lambda *arguments: Settings(indexes=(pypi,)))
        with pytest.raises(SystemExit, match="no torch was found on pip's index"):
            script.main(["--pypi-only", "--tables", str(tables)])
