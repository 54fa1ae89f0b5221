"""The imports of scripts and notebooks."""

import json

import pytest
from kit.environment import write_files

from torchdoctor.model.errors import InputError
from torchdoctor.project.programs import imports_of

SCRIPT = '''\
"""caf\xe9
import in_a_string
"""
from __future__ import annotations
import a, b.c as d; import a
from e.f import (g,  # one (
    h as i)
from j \\
    import *
try:
    import optional
except (OSError, ImportError):
    import fallback
else:
    import if_present
finally:
    import k
try: import l
except KeyError: pass
try:
    import m
except ImportError as error:
    raise RuntimeError("install m") from error
if TYPE_CHECKING: import for_types
elif x[1:]:
    import sometimes
with contextlib.suppress(ImportError):
    import suppressed
with warnings.catch_warnings():
    import n
def main():
    import later
raise SystemExit(open(__file__ + ".ran", "w"))
if __name__ == "__main__":
    import o
else:
    import when_imported
'''
EXPECTED = ["a", "b.c", "e.f:g", "e.f:h", "j:*", "k", "l", "m", "n", "o"]


def imports(tmp_path, files, **options):
    write_files(tmp_path, files)
    return imports_of(tmp_path / next(iter(files)), **options)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_only_required_imports_count(tmp_path, encoding, newline):
    assert imports(tmp_path, {"a script.py": SCRIPT.replace("\n", newline).encode(encoding)}) == EXPECTED
    assert len(list(tmp_path.iterdir())) == 1


def test_a_character_that_ends_in_the_byte_of_a_backslash_hides_no_import(tmp_path):
    source = '# coding: shift_jis\nimport a\nprint("表")\nimport b\ntitle = "機能"\nimport c\n'.encode("shift_jis")
    assert imports(tmp_path, {"s.py": source}) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "code",
    [
        "type Pair[T] = tuple[T, T]\ndef f[T](x: T):\n    import inner",
        'print(f"{x["a"]} {\n    y\n}")',
        "match x:\n    case {'a': 1}:\n        import inner",
        "try:\n    import inner\nexcept* ImportError:\n    pass\nsyntax of the future",
        "unclosed = call(1,",
    ],
)
def test_syntax_that_we_cannot_parse_loses_no_import(tmp_path, code):
    source = f"{SCRIPT}{code}\nimport last\n"
    assert imports(tmp_path, {"s.py": source}) == [*EXPECTED, "last"]


def test_own_modules_are_replaced_by_their_imports(tmp_path):
    files = {
        "train.py": "import first, util\nfrom pkg.sub import thing\nfrom space import net\nimport wandb, fast, broken\n"
        "from datasets import load_dataset\nfrom . import sibling\nfrom .gone import x",
        "util.py": "import train, util, a\nif __name__ == '__main__':\n import never",
        "pkg/__init__.py": "import b",
        "pkg/sub/__init__.py": "from ..other import *\nimport datasets",
        "pkg/sub/thing.py": "from d import e",
        "pkg/other.py": "import c",
        "pkg/unused.py": "import never",
        "space/net.py": "import f",
        "sibling.py": "import g",
        "wandb/debug.log": "",
        "datasets/prepare.py": "import never",
        "fast.cpython-311-x86_64-linux-gnu.so": "",
        "broken.py": b"\0\1\2",
    }
    expected = ["first", "a", "b", "c", "datasets", "d:e", "f", "wandb", "datasets:load_dataset", "g"]
    assert imports(tmp_path, files) == expected


def test_own_modules_are_found_around_a_package_and_in_given_folders(tmp_path):
    files = {"src/pkg/main.py": "import pkg.a, tools", "src/pkg/__init__.py": "", "src/pkg/a.py": "import a_lib"}
    files["tools.py"] = "import b_lib"
    assert imports(tmp_path, files, folders=[str(tmp_path)]) == ["a_lib", "b_lib"]


def test_a_very_long_chain_of_own_modules_is_refused(tmp_path):
    files = {f"m{number}.py": f"import m{number + 1}, lib" for number in range(1200)}
    with pytest.raises(InputError, match="more than 250 deep"):
        imports(tmp_path, files)


def notebook(*sources, language="python"):
    cells = [{"cell_type": "code", "source": source.splitlines(keepends=True)} for source in sources]
    cells.append({"cell_type": "markdown", "source": "import prose"})
    return json.dumps({"cells": cells, "metadata": {"kernelspec": {"language": language}}})


def test_a_notebook(tmp_path):
    cells = [
        "!echo it's (odd\n%matplotlib inline\nimport a\nfiles = !ls \\\n import no\nnp.sum?",
        "%%bash\nimport screenshot",
        "%%writefile x.py\nimport written",
        "def broken(:\nelse:",
        "if colab:\n    !pip install x\n    import optional\nfrom b import c",
        "%%capture\nimport d",
        "  import e\n  await f()",
        "import util",
    ]
    assert imports(tmp_path, {"n.ipynb": notebook(*cells), "util.py": "import f"}) == ["a", "b:c", "d", "e", "f"]


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("gone.py", None, "no such file"),
        ("model.py", b"\x80\x02\0\0\1", "not text"),
        ("notes.py", "Some notes.\nMore of them.", "line 1 is not valid Python"),
        ("n.ipynb", "{\n<<<<<<< HEAD", "line 2 is not valid JSON"),
        ("n.ipynb", "[]", "not a notebook"),
        ("n.ipynb", '{"cells": [{"cell_type": "code", "source": 1}]}', "not a notebook"),
        ("n.ipynb", notebook("import Flux", language="julia"), "julia"),
    ],
)
def test_bad_input_is_one_line_that_names_the_file(tmp_path, name, content, why):
    if content:
        write_files(tmp_path, {name: content})
    with pytest.raises(InputError, match=why) as caught:
        imports_of(tmp_path / name)
    (line,) = str(caught.value).splitlines()
    assert str(tmp_path / name) in line
