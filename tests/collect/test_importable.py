"""`check` imports what a distribution offers as a library, and never runs its scripts."""

import json

import pytest
from kit.environment import write_files

TRAINS = "import torch\nopen('checkpoint.pt', 'w').close()\n"
WRITE = "open('checkpoint.pt', 'w')"


def passed(result):
    return [name for name in result.json["examined"]["passed"] if " " not in name and name != "torch"]


def editable(env, name, source, files):
    origin = json.dumps({"url": source.as_uri(), "dir_info": {"editable": True}})
    env.add(name, "1.0", files | {f"{name.replace('-', '_')}-1.0.dist-info/direct_url.json": origin}, ["torch"])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"train.py": TRAINS}, []),
        ({"train.py": "def main():\n    open('checkpoint.pt', 'w')\nresult = main()"}, []),
        ({"train.py": TRAINS, "paper/__init__.py": ""}, ["paper"]),
        ({"train.py": TRAINS, "evaluate.py": "import train"}, []),
        ({"setup.py": TRAINS, "tests/__init__.py": TRAINS, "examples/__init__.py": TRAINS}, []),
        ({"train.py": "import logging\nlog = logging.getLogger()\nif __name__ == '__main__':\n    exit(1)"}, ["train"]),
        ({"src/train.py": TRAINS}, []),
        ({"train.py": f"class Config:\n    out = {WRITE}"}, []),
        ({"train.py": f"if __name__ != '__main__':\n    {WRITE}"}, []),
        ({"train.py": f"if __name__ == '__main__':\n    pass\nelse:\n    {WRITE}"}, []),
        ({"train.py": f"def fit(out={WRITE}): pass"}, []),
        ({"train.py": f"import functools\n@functools.wraps({WRITE})\ndef fit(): pass"}, []),
        ({"train.py": f"def run(f): f()\n@run\ndef fit(): {WRITE}"}, []),
        ({"train.py": f"from tools import run\n@run\ndef fit(): {WRITE}", "tools.py": "def run(f): f()"}, []),
        ({"train.py": f"def parse(): {WRITE}\nparse()"}, []),
        ({"train.py": "from scripts import go", "scripts/__init__.py": "", "scripts/go.py": TRAINS}, []),
        ({"train.py": f"def fit(seed): {WRITE}\nlist(map(fit, [1]))"}, []),
        ({"train.py": "import scripts.a.go", "scripts/a/go.py": TRAINS}, []),
        ({"train.py": "from src import go", "src/go.py": "from . import fit", "src/fit.py": TRAINS}, []),
    ],
)
def test_scripts_are_not_run(env, files, expected):
    env.torch()
    env.add("train", "1.0", files, ["torch"])
    result = env.check()
    assert (result.findings, passed(result)) == ([], expected)
    assert not (env.project / "checkpoint.pt").exists()


def test_a_skipped_script_is_listed_and_can_be_named(env):
    env.torch()
    env.add("paper", "1.0", {"train.py": TRAINS}, ["torch"])
    assert [entry["what"] for entry in env.check().json["unchecked"]] == ["importing paper"]
    assert passed(env.check("train")) == ["train"]


def test_explain_does_not_run_a_failing_script_again(env):
    env.torch()
    env.with_torchdoctor()
    env.add("paper", "1.0", {"train.py": "import torch\nopen('runs', 'a').write('x')\n{}['key']"}, ["torch"])
    env.run("-c", "import torchdoctor\ntry: import train\nexcept KeyError: torchdoctor.explain()")
    assert (env.project / "runs").read_text() == "x"


@pytest.mark.parametrize("init", [None, "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"])
def test_each_distribution_in_a_namespace_is_imported_by_its_own_part(env, init):
    env.torch()
    shared = {"pyannote/__init__.py": init} if init else {}
    env.add("pyannote.core", "1.0", shared | {"pyannote/core/__init__.py": ""}, ["torch"])
    env.add("pyannote.audio", "1.0", shared | {"pyannote/audio/__init__.py": "from torch._ops import gone"}, ["torch"])
    result = env.check()
    assert (result.codes, passed(result)) == (["version-conflict"], ["pyannote.core"])
    assert result.alarms[0]["summary"].startswith("pyannote.audio 1.0 needs gone")


def test_an_editable_project_on_a_pth_file(env):
    env.torch()
    source = env.folder("lib", {"speechkit/__init__.py": "", "acme.py": TRAINS, "setup.py": TRAINS, "data/a.txt": ""})
    editable(env, "acme-speech-tools", source, {"_acme_speech_tools.pth": str(source)})
    result = env.check()
    assert (result.findings, passed(result)) == ([], ["speechkit"])
    assert not (env.project / "checkpoint.pt").exists()


def test_an_editable_project_behind_a_finder_with_its_environment_inside(env):
    env.torch()
    write_files(env.root, {"code/speechkit/__init__.py": ""})
    finder = f"""import sys, importlib.machinery as machinery
MAPPING = {{"speechkit": {str(env.root / "code")!r}}}
NOT_MINE = "torch", "json"
class Finder:
    def find_spec(name, path=None, target=None):
        return machinery.PathFinder.find_spec(name, [MAPPING[name]]) if name in MAPPING else None
sys.meta_path.append(Finder)"""
    editable(env, "torch-speech", env.root, {"_finder.py": finder, "speech.pth": "import _finder"})
    result = env.check()
    assert (result.findings, passed(result)) == ([], ["speechkit"])


IDIOMS = """
import dataclasses, functools, logging, sys, warnings
__all__ = []
__all__.append("Lion")
logging.getLogger(__name__).addHandler(logging.NullHandler())
warnings.filterwarnings("ignore", "old".upper())
if sys.version_info < (3,):
    raise ImportError("too old")
def export(thing):
    __all__.extend([thing.__name__])
    return thing
@export
@dataclasses.dataclass(frozen=True)
class Lion:
    betas: list = dataclasses.field(default_factory=lambda: sys.exit())
    @functools.lru_cache(maxsize=None)
    def step(self, rate=float("inf")): sys.exit()
"""


def test_a_single_file_library_is_imported_and_its_fault_found(env):
    env.torch()
    env.add("lion", "1.0", {"lion.py": IDIOMS + "from torch._six import inf"}, ["torch"])
    result = env.check()
    assert result.status == 1
    assert "torch._six" in result.said


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"pyproject.toml": '[tool.hatch.build.targets.wheel]\npackages = ["zcore"]'}, ["zcore"]),
        ({"pyproject.toml": '[tool.hatch.build]\ninclude = [\n"zcore",\n]\nexclude = [\n"data_prep",\n]'}, ["zcore"]),
        ({"pyproject.toml": '[tool.flit.module]\nname = "zcore"\n[tool.pyright]\ninclude = ["data_prep"]'}, ["zcore"]),
        ({"setup.cfg": "[options]\npackages =\n    zcore"}, ["zcore"]),
        ({"hat/__init__.py": ""}, ["hat"]),
        ({}, []),
    ],
)
def test_of_several_exposed_packages_none_is_imported_on_a_guess(env, settings, expected):
    env.torch()
    source = env.folder("checkout", {"zcore/__init__.py": "", "data_prep/__init__.py": TRAINS, **settings})
    editable(env, "hat-proj", source, {"_hat_proj.pth": str(source)})
    result = env.check()
    assert passed(result) == expected
    assert [entry["what"] for entry in result.json["unchecked"]] == ([] if expected else ["importing hat-proj"])
    assert not (env.project / "checkpoint.pt").exists()


@pytest.mark.parametrize("has_top_level", [False, True])
def test_editable_projects_that_share_a_namespace(env, has_top_level):
    env.torch()
    for part in ("audio", "vision"):
        source = env.folder(part, {f"src/acme/{part}/__init__.py": ""})
        files = {f"_acme_{part}.pth": str(source / "src")}
        if has_top_level:
            files[f"acme_{part}-1.0.dist-info/top_level.txt"] = "acme"
        editable(env, f"acme-{part}", source, files)
    assert passed(env.check()) == ["acme.audio", "acme.vision"]
