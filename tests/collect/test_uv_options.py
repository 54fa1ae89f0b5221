"""A project's extra indexes on uv's command line, beside those in uv.toml."""

import pytest

from torchdoctor.collect.uv_options import with_uvs_form
from torchdoctor.collect.uv_settings import extra_indexes_in_files

OWN, OTHER = "https://own.example/simple", "https://other.example/simple"
WITH_LOGIN, PYTORCH = "https://me:secret@own.example/simple", "https://download.pytorch.org/whl/cpu"


@pytest.mark.parametrize(
    ("entry", "projects", "named", "changes_order"),
    [
        (f'url = "{OWN}"', [OTHER], [OTHER], True),
        (f'url = "{OWN}"\nformat = "flat"', [OTHER], [OTHER], True),
        (f'url = "{OWN}"', [OTHER, WITH_LOGIN], [OTHER, WITH_LOGIN], True),
        (f'url = "{OWN}"', [PYTORCH], [PYTORCH], False),
        (f'url = "{PYTORCH}"', [OTHER], [OTHER], False),
        (f'url = "{OWN}"\ndefault = true', [OTHER], [OTHER], False),
        (f'url = "{OWN}"\nname = "own"\nexplicit = true', [OTHER], [OTHER], False),
        (f'url = "{WITH_LOGIN}"', [f"{OWN}/"], [], False),
        (f'url = "{WITH_LOGIN}"\n[[index]]\nurl = "{OTHER}"', [WITH_LOGIN, OTHER], [], False),
        (f'url = "{OWN}"', [WITH_LOGIN], [WITH_LOGIN], False),
        (f'url = "{OWN}"', ["${OWN_INDEX}"], ["${OWN_INDEX}"], False),
    ],
)
def test_which_are_named_and_in_what_order(tmp_path, monkeypatch, entry, projects, named, changes_order):
    monkeypatch.setenv("OWN_INDEX", WITH_LOGIN)
    (tmp_path / "uv.toml").write_text(f"[[index]]\n{entry}")
    words = [word for url in projects for word in ("--extra-index-url", url)]
    found = with_uvs_form(words, extra_indexes_in_files({"UV_CONFIG_FILE": "uv.toml"}, str(tmp_path), "linux"), {})
    assert (list(found.for_uv[1::2]), found.ahead_of) == (named, str(tmp_path / "uv.toml") if changes_order else "")
