"""The files changed under a running process."""

import json

import pytest
from kit.environment import wheel_files
from kit.findings import Containing, Finding, alarms, importing, pasted
from kit.machines import codes

OWN_NAME = importing("ImportError: cannot import name 'is_path' from 'PIL._util'", "PIL/ImageFont.py")
UPGRADE = """
import json, pathlib, shutil, sys, torch, vision, torchdoctor
site = pathlib.Path(vision.__file__).parent.parent
for old in site.glob("vision*"):
    shutil.rmtree(old)
for new in pathlib.Path(sys.argv[1]).iterdir():
    shutil.copytree(new, site / new.name)
"""


def test_a_notebook_that_mixes_two_releases():
    assert alarms(pasted("Cell In[2], line 1\n" + OWN_NAME)) == [
        Finding("restart-needed", Containing("two releases of pillow"), ["pillow"], Containing("Restart"))
    ]


def test_a_fresh_process_needs_no_restart():
    assert codes(pasted(OWN_NAME)) == ["install-corrupt"]


def test_the_notice_of_a_notebook_explains_the_error():
    notice = "WARNING: The following packages were previously imported in this runtime:\n  [PIL]\n"
    assert codes(pasted(notice + OWN_NAME)) == ["restart-needed"]


def upgraded(env, installed):
    """The folder of a release of vision whose `ops` needs a name that the loaded module lacks."""
    env.torch()
    env.with_torchdoctor()
    env.add("vision", "1.0", {"vision/__init__.py": "import torch\n__version__ = '1.0'"})
    files = {
        "vision/__init__.py": f"__version__ = '{installed}'",
        "vision/ops.py": "import torch\nfrom vision import added",
    }
    return env.folder("new", wheel_files("vision", "2.0", files))


@pytest.mark.parametrize(("installed", "is_replaced"), [("2.0", True), ("1.0", False)])
def test_explain_sees_that_the_loaded_release_is_gone(env, installed, is_replaced):
    program = UPGRADE + "try:\n import vision.ops\nexcept ImportError:\n print(torchdoctor.explain().to_json())"
    done = env.run("-c", program, upgraded(env, installed))
    found = [finding["code"] for finding in json.loads(done.stdout)["findings"]]
    assert (found == ["restart-needed"]) == is_replaced
    assert ("this process has vision 1.0, and 2.0 is installed" in done.stderr) == is_replaced


def test_the_hook_sees_it_too(env):
    done = env.run("-c", UPGRADE + "import torchdoctor.auto, vision.ops", upgraded(env, "2.0"))
    assert "error[restart-needed]: vision changed after this process had imported it" in done.stderr


def test_a_package_that_a_notebook_has_half_imported():
    error = "AttributeError: partially initialized module 'timm' has no attribute 'layers'"
    text = importing(error, "timm/__init__.py")
    assert "restart-needed" in [finding.code for finding in alarms(pasted(f"Cell In[2], line 1\n{text}"))]
    assert "restart-needed" not in [finding.code for finding in alarms(pasted(text))]


@pytest.mark.parametrize(("file", "is_mixed"), [("Reader.py", True), ("Tags.py", False)])
def test_a_package_misses_an_attribute_of_its_own_module(file, is_mixed):
    text = (
        "<ipython-input-3-1f2e3d> in <module>()\n----> 1 show()\n\n"
        f"/usr/lib/python3.9/dist-packages/PIL/{file} in read()\n----> 9 Tags.LONG\n\n"
        "AttributeError: module 'PIL.Tags' has no attribute 'LONG'"
    )
    assert ("restart-needed" in [finding.code for finding in alarms(pasted(text))]) == is_mixed
