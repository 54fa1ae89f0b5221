"""Which packages a README or a conda file allows."""

import pytest
from kit.environment import write_files

from torchdoctor.project.instructions import packages_in_instructions

PLAIN = "pip install acme\n"


def names(folder, files):
    write_files(folder, files)
    return [entry.name for entry in packages_in_instructions([folder], {})]


def test_a_command_on_a_line_of_its_own_counts(tmp_path):
    readme = "```\r\n$ python3 -m pip install -U 'Acme>=1' \\\r\n  yacs  # both\r\n```\r\n- `pip3 install tqdm`\r\n"
    assert names(tmp_path, {"README.md": readme.encode()}) == ["acme", "yacs", "tqdm"]


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": "Do not run `pip install acme`."},
        {"README.md": "- `pip install acme` (another package!)"},
        {"CHANGELOG.md": PLAIN},
        {"README.md": "pip config set global.index-url https://example.org\n" + PLAIN},
        {"README.md": "export PIP_EXTRA_INDEX_URL=$OURS\n" + PLAIN},
        {"README.md": PLAIN, "INSTALL.md": "pip install acme -i https://example.org"},
        {"README.md": "pip install acme `\n  --index-url https://example.org"},
        {"README.md": PLAIN + "pip install git+https://example.org/acme.git"},
        {"README.md": PLAIN, "requirements.txt": "-e ./vendor/acme"},
        {"environment.yml": "dependencies:\n  - acme"},
        {"environment.yml": "dependencies:\n  - pip:\n    - -i https://example.org\n    - acme"},
    ],
)
def test_a_package_that_may_come_from_elsewhere_does_not_count(tmp_path, files):
    assert names(tmp_path, files) == []
