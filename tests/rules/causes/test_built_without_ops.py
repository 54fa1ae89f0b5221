"""A package without its compiled part."""

import pytest
from kit.findings import Containing, Finding, alarms, importing, pasted, traceback
from kit.machines import codes


@pytest.mark.parametrize(
    ("error", "file", "fix"),
    [
        ("ModuleNotFoundError: No module named 'mmcv._ext'", "mmcv/ops.py", "mmcv-full"),
        ("ModuleNotFoundError: No module named 'amp_C'", "apex/amp.py", "APEX_CUDA_EXT=1"),
        ("ImportError: cannot import name '_C' from 'roi'", "roi/ops.py", "compile it from its source"),
        ("NameError: name '_C' is not defined", "groundingdino/ops.py", "compile it from its source"),
    ],
)
def test_an_installed_package(error, file, fix):
    name = file.partition("/")[0]
    summary = f"this {name} was installed without its compiled part"
    assert alarms(pasted(importing(error, file))) == [Finding("built-without-ops", summary, [name], Containing(fix))]


def test_torch_always_has_its_own():
    assert codes(pasted(importing("NameError: name '_C' is not defined", "torch/__init__.py"))) == ["python-mismatch"]


def test_a_checkout_of_any_name():
    text = importing("ImportError: cannot import name '_C' from 'roi'", "/home/a/net/roi/layers/nms.py")
    assert alarms(pasted(text)) == [
        Finding("module-shadowed", Containing("source folder"), ["/home/a/net/roi", "roi"], Containing("rename"))
    ]


@pytest.mark.parametrize(("was_installed", "code"), [(False, "built-without-ops"), (True, "install-corrupt")])
def test_a_part_that_was_never_there_is_no_damage(env, was_installed, code):
    env.torch()
    files = {"roi/__init__.py": "import torch, roi._ext"}
    if was_installed:
        files["roi/_ext.so"] = "lost"
    env.add("roi", "1.0", files, requires=["torch"])
    (env.site / "roi" / "_ext.so").unlink(missing_ok=True)
    assert env.check("roi").codes == [code]


def test_an_extension_that_does_not_find_its_own_binary():
    text = importing("AttributeError: 'NoneType' object has no attribute 'origin'", "torch_cluster/__init__.py")
    (finding,) = alarms(pasted(text.replace("load()", "name, [dirname(__file__)]).origin)")))
    assert (finding.code, finding.culprits) == ("built-without-ops", ["torch-cluster"])


@pytest.mark.parametrize(
    "error",
    [
        "ImportError: cannot import name 'to_cuda' from 'net' (/app/net/__init__.py)",
        "ImportError: cannot import name 'pool_cuda' from 'net.pool' (/app/net/pool/__init__.py)",
        "ImportError: cannot import name 'box_ops' from 'net' (/app/net/__init__.py)",
        "ImportError: cannot import name 'pool_cuda' from 'net.pool' (/app/net/pool.py)",
        "ModuleNotFoundError: No module named 'tensorflow.python.ops.odd_ops'",
    ],
)
def test_a_name_that_may_be_plain_python(error):
    assert "built-without-ops" not in codes(pasted(importing(error)))


def test_a_projects_helper_may_be_named_like_an_extension():
    (finding,) = alarms(pasted(importing("ModuleNotFoundError: No module named 'utils.path_ext'")))
    assert finding.code == "module-shadowed"


def test_a_package_that_misses_its_own_extension_is_installed():
    (finding,) = alarms(pasted(traceback("NameError: name 'exllamav2_ext' is not defined", "exllamav2")))
    assert (finding.code, finding.culprits) == ("built-without-ops", ["exllamav2"])


def test_an_undefined_c_is_torchs_only_where_the_text_shows_it():
    error = "NameError: name '_C' is not defined"
    assert [finding.code for finding in alarms(pasted(error))] == ["built-without-ops"]
    assert [finding.culprits for finding in alarms(pasted(f"for name in dir(_C):\n{error}"))] == [["torch"]]
