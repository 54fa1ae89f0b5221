"""The pins of requirements files, and which of those files belong to an environment."""

import os
from pathlib import Path

import pytest
from kit.environment import write_files

from torchdoctor.model.machine import Interpreter
from torchdoctor.project.pins import find_pins
from torchdoctor.project.requirements import local_folder

INSTALLED = {"torch": "2.2.2+cpu", "numpy": "2.1.0", "my-lib": "1.0", "pytest": "8.0"}


@pytest.fixture
def find(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()  # so that nothing above is read
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))

    def find(files, prefix="p/.venv", cwd="p", system="linux", near=()):
        write_files(tmp_path, files)
        interpreter = Interpreter(version="3.8.10", machine="x86_64", prefix=str(tmp_path / prefix))
        return find_pins(interpreter, system, str(tmp_path / cwd), INSTALLED, near)

    return find


def texts(pins):
    return [f"{pin.name}{pin.specifier}" for pin in pins.entries if pin.specifier]


def names(files):
    return [Path(file).name for file in files]


def first_reason(pins):
    return next(iter(pins.unreadable.values()))


REQUIREMENTS = """\
# caf\xe9 \\
--extra-index-url https://example.org/simple
torch==2.2.2 \\
    --hash=sha256:00 \\
    --hash=sha256:11
    # via something
My_Lib[a,b] >= 1.0  # why
numpy<2 ; python_version < "3.9"
numpy>=2 ; python_version >= "3.9"
pywin32==306; sys_platform == "win32" and platform_machine == "AMD64"
pytest
-e git+https://example.org/a.git@v1#egg=a
-e .
.[dev]
./wheels/b-1.0-py3-none-any.whl
b-1.0.tar.gz
C:\\wheels\\b
https://example.org/c.zip?x=1
d[e] @ git+https://${TOKEN}@example.org/d ; python_version < "3.9"
--no-binary :all:
-f ./wheels
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_every_form_of_line_in_every_encoding(find, encoding, newline):
    pins = find({"p/requirements.txt": REQUIREMENTS.replace("\n", newline).encode(encoding)})
    assert texts(pins) == ["torch==2.2.2", "my-lib>=1.0", "numpy<2"]
    assert pins.unreadable == {}


def test_a_declared_encoding_keeps_the_pin_after_a_comment(find):
    text = "# coding: shift_jis\nmodel==1.0  # 学習機能\nhub==2.1\n"
    assert texts(find({"p/requirements.txt": text.encode("shift_jis")})) == ["model==1.0", "hub==2.1"]


def test_markers_are_for_the_examined_system(find):
    assert texts(find({"p/requirements.txt": REQUIREMENTS}, system="windows"))[-1] == "pywin32==306"


def test_includes_cycles_and_missing_files(find):
    pins = find(
        {
            "p/requirements.txt": "-rdeps/a.txt\n-r gone.txt\n-c https://me:secret@example.org/c.txt\ntorch<3",
            "p/deps/a.txt": '--constraint="b c.txt"\n--requirement ../requirements.txt\nnumpy<2',
            "p/deps/b c.txt": "scipy<1.12",
        }
    )
    assert {pin.name: pin.is_constraint for pin in pins.entries} == {"torch": False, "numpy": False, "scipy": True}
    assert names(pins.unreadable) == ["gone.txt", "c.txt"]
    assert first_reason(pins).endswith("requirements.txt:2)")
    assert "secret" not in repr(pins)


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("torch==2.2.2\nnumpy=1.26=py311", "line 2 "),
        ("torch==2.2.2\n<<<<<<< HEAD", "line 2 "),
        ("pip install numpy\ntorch==2.2.2", "line 1 "),
        ("torch==2.2.2\n-r", "line 2 "),
    ],
)
def test_a_line_that_pip_refuses_is_named_and_the_other_pins_stay(find, content, why):
    pins = find({"p/requirements.txt": content})
    assert texts(pins) == ["torch==2.2.2"]
    assert why in first_reason(pins)


def test_a_file_in_two_encodings_is_named(find):
    assert "not text" in first_reason(find({"p/requirements.txt": b"torch==2\n" + "numpy<2".encode("utf-16")}))


def test_variables_and_what_older_pips_accept(find, monkeypatch):
    monkeypatch.setenv("HUB", "2.0")
    pins = find({"p/requirements.txt": "hub==${HUB}\npytz>=2020.*"})
    assert (texts(pins), pins.unreadable) == (["hub==2.0", "pytz>=2020"], {})


PYLOCK = """lock-version = "1.0"
packages = [
  {name = "torch", version = "2.2.2+cpu", index = "https://download.pytorch.org/whl/cpu"},
  {name = "numpy", version = "2.1.0", index = "https://example.org/simple/"},
  {name = "pywin32", version = "306", marker = "sys_platform == 'win32'"},
  {name = "pytest", version = "8.0", marker = "'dev' in dependency_groups"},
]"""


def test_a_pylock_gives_pins_and_takes_no_lines(find):
    pins = find({"p/pylock.toml": PYLOCK})
    assert (texts(pins), pins.files) == (["torch==2.2.2+cpu", "numpy==2.1.0", "pytest==8.0"], ())
    assert pins.index_options == ("--index-url", "https://example.org/simple")
    assert [entry.name for entry in pins.entries if entry.index] == ["torch"]


def test_the_last_index_url_wins(find):
    pins = find({"p/requirements.txt": "-i http://a/b\n-i http://c/d\n-i http://a/b\ntorch"})
    assert pins.index_options == ("--index-url", "http://a/b")


CPU, PYPI = "https://download.pytorch.org/whl/cpu", "https://pypi.org/simple"


@pytest.mark.parametrize(
    ("main", "dev", "used"),
    [
        ("-i http://a/b", f"-i {PYPI}", "--index-url http://a/b"),
        ("-i http://a/b", "-f http://c/d", "--index-url http://a/b --find-links http://c/d"),
        ("", "-i http://c/d", "--index-url http://c/d"),
        ("-i http://a/b", f"--extra-index-url {PYPI}", "--index-url http://a/b"),
        (f"--extra-index-url {CPU}", f"-i {CPU}", f"--extra-index-url {CPU}"),
        (
            f"--extra-index-url {PYPI}",
            "--extra-index-url http://a/b",
            f"--extra-index-url http://a/b --extra-index-url {PYPI}",
        ),
        (f"-i {CPU}", "", f"--extra-index-url {CPU}"),
        (f"-i {CPU}", f"-i {PYPI}", f"--index-url {PYPI} --extra-index-url {CPU}"),
        (f"-i {CPU}\n--extra-index-url {PYPI}", "", f"--index-url {CPU} --extra-index-url {PYPI}"),
        ("-i http://a/b", "-i http://me:secret@a/b/", "--index-url http://me:secret@a/b/"),
    ],
)
def test_the_index_options_of_two_files(find, main, dev, used):
    pins = find({"p/requirements.txt": f"{main}\ntorch", "p/requirements-dev.txt": f"{dev}\nnumpy"})
    assert (" ".join(pins.index_options), pins.rival_indexes) == (used, ())


@pytest.mark.parametrize(("lines", "host"), [("-r in.txt\n-i http://a/b", "a"), ("-i http://a/b\n-r in.txt", "c")])
def test_an_included_file_is_read_where_it_is_included(find, lines, host):
    pins = find({"p/requirements.txt": lines, "p/in.txt": "-i http://c/b\ntorch"})
    assert pins.index_options == ("--index-url", f"http://{host}/b")


def test_the_inline_metadata_of_a_script(find):
    script = (
        '# /// script\n# dependencies = ["hub==2.1"]\n#\n# [[tool.uv.index]]\n# url = "http://a/b"\n# ///\nimport hub'
    )
    pins = find({"p/a.py": script}, near=["a.py"])
    assert (texts(pins), pins.index_options) == (["hub==2.1"], ("--index-url", "http://a/b"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_opened(find, tmp_path):
    os.mkfifo(tmp_path / "requirements.txt")
    assert first_reason(find({})) == "it is not a regular file"


@pytest.mark.parametrize(
    ("requirements", "belongs"),
    [
        ("torch==2.2.2\nnumpy<2", True),
        ("torch==2.2.2\nmy-lib\nabsent==1", True),
        ("torch==1.13\nnumpy<2\nmy-lib", False),
        ("django==5\ncelery\nnumpy>=2", False),
    ],
)
@pytest.mark.parametrize("prefix", ["elsewhere/env", "p/miniconda3/envs/a"])
def test_a_project_without_the_environment_must_fit_it(find, requirements, belongs, prefix):
    pins = find({"p/requirements.txt": requirements, "p/constraints.txt": "scipy<2"}, prefix)
    assert ("scipy<2" in texts(pins)) == belongs
    assert names(pins.files) == (["requirements.txt"] if belongs else [])


@pytest.mark.parametrize("prefix", ["p/venv", "p/.tox/py38"])
def test_the_project_around_the_environment_counts_from_anywhere(find, prefix):
    pins = find({"p/requirements.txt": "django==5"}, prefix, cwd="elsewhere")
    assert texts(pins) == ["django==5"]


def test_the_home_folder_does_not_own_the_environments_in_it(find):
    assert find({"requirements.txt": "django==5"}, ".virtualenvs/a").files == ()


def test_a_project_with_another_environment_does_not_belong(find):
    files = {"p/.git": "", "p/.venv/pyvenv.cfg": "", "p/requirements.txt": "torch<3", "p/a/requirements.txt": "numpy>1"}
    pins = find(files, "elsewhere/env", cwd="p/a")
    assert pins.entries == ()
    assert texts(find({}, "p/second-env", cwd="p/a")) == ["numpy>1", "torch<3"]


def test_a_link_to_the_environment_makes_it_the_projects(find, tmp_path, linux):
    write_files(tmp_path, {"store/env/pyvenv.cfg": "", "p/requirements.txt": "django==5"})
    (tmp_path / "p/.venv").symlink_to(tmp_path / "store/env")
    assert texts(find({}, "store/env")) == ["django==5"]


def test_the_project_of_a_script_is_found(find):
    files = {"q/requirements/train.txt": "torch<3"}
    assert texts(find(files, "elsewhere/env")) == []
    assert texts(find(files, "elsewhere/env", near=["../q/src/train.py"])) == ["torch<3"]


@pytest.mark.parametrize(
    ("fitting", "other", "content"),
    [
        ("requirements-cpu.txt", "requirements-cu121.txt", "torch\nmy-lib<2\nxformers==0.0.25"),
        ("requirements-mac.txt", "requirements.txt", "torch==2.2.2+cu121\nmy-lib<2"),
        ("requirements.txt", "requirements-old.txt", "torch<2\nmy-lib<2"),
        ("requirements.txt", "requirements-docs.txt", "-r requirements.txt\nsphinx==7"),
    ],
)
def test_of_alternatives_only_the_one_that_fits_counts(find, fitting, other, content):
    pins = find({f"p/{fitting}": "torch==2.2.2+cpu\nnumpy\nmy-lib", f"p/{other}": content})
    assert (texts(pins), names(pins.files)) == (["torch==2.2.2+cpu"], [fitting])


def test_a_file_that_only_adds_to_another_does_not_displace_its_unmet_pin(find):
    files = {"p/requirements.txt": "numpy<2", "p/requirements-dev.txt": "numpy>1.20\npytest"}
    files["p/requirements-test.txt"] = "-r requirements.txt\npytest<9"
    assert texts(find(files)) == ["numpy>1.20", "pytest<9", "numpy<2"]


@pytest.mark.parametrize("line", ["-e ./sub", "sub @ ./sub", "-e ${HERE}/sub", "sub[x] @ file://${HERE}/sub ; os_name"])
def test_the_folder_that_a_line_builds(tmp_path, monkeypatch, line):
    (tmp_path / "sub").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HERE", str(tmp_path))
    assert local_folder(line) == str(tmp_path / "sub")
