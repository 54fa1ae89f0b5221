"""An installer does not get a package, or may not write it."""

import pytest
from kit.findings import Containing, alarms, pasted
from kit.machines import report

from torchdoctor.model.request import Policy
from torchdoctor.verdict import judge

RETRY = "WARNING: Retrying (Retry(total=0, connect=None)) after connection broken by 'ProxyError()': /simple/torch/\n"


def no_release(wanted, versions="none"):
    return (
        f"ERROR: Could not find a version that satisfies the requirement {wanted} (from versions: {versions})\n"
        f"ERROR: No matching distribution found for {wanted}\n"
    )


@pytest.mark.parametrize(
    ("text", "code", "summary", "fix"),
    [
        (no_release("detectron2"), "not-installed", "no detectron2", "github.com/facebookresearch/detectron2"),
        (no_release("voxels"), "not-installed", "no voxels", "./"),
        (no_release("ops==1.0", "2.0, 2.1"), "not-installed", "no ops==1.0", "another release"),
        (no_release("ops==1.0+pt21cu118", "1.0"), "not-installed", "no ops==1.0+pt21cu118", "PyPI has no version"),
        ("Because ops was not found in the package registry", "not-installed", "no ops", "./"),
        ("Because there is no version of ops==9 and you", "not-installed", "no ops==9", "another release"),
        ("Because there is no version of torch==2.1.0+cpu and", "python-mismatch", "no such torch", "own index"),
        ("Unable to find installation candidates for torch (2.1.0)", "python-mismatch", "no such torch", "64-bit"),
        (no_release("torch").splitlines()[0], "python-mismatch", "no such torch", "64-bit"),
        (no_release("cv2"), "not-installed", "no cv2", "opencv-python"),
        (no_release("jax[cuda]==9", "1"), "not-installed", "no jax[cuda]==9", "another release"),
        (no_release("torch-scatter==2+pt21", "2"), "not-installed", "no torch-scatter==2+pt21", "page of wheels"),
        (no_release("triton"), "platform-mismatch", "triton has no wheel", "Linux"),
        ("LibMambaUnsatisfiableError: Encountered problems", "version-conflict", "conda", "new environment"),
        ("Package pytorch conflicts for:", "version-conflict", "conda", "new environment"),
        ("PackagesNotFoundError: The following packages are not available", "not-installed", "channels", "2.5"),
        (RETRY + no_release("torch"), "not-installed", "cannot reach", "proxy"),
        (RETRY + no_release("voxels"), "not-installed", "cannot reach", "proxy"),
        ("Downloading torch-2.1.0-cp38-cp38-linux_x86_64.whl (670 MB)\nKilled", "resource-limit", "killed", "TMPDIR"),
        (
            "ERROR: Could not install packages due to an OSError: [WinError 5] Access is denied: 'c10.dll'",
            "policy-blocked",
            "may not write",
            "Close",
        ),
    ],
)
def test_an_install_that_fails(text, code, summary, fix):
    (finding,) = alarms(pasted(text))
    assert (finding.code, finding.summary, finding.fix) == (code, Containing(summary), Containing(fix))


def test_a_second_index_that_does_not_answer_is_not_the_cause():
    (finding,) = alarms(pasted(RETRY + no_release("torch==9", "2.0.0, 2.0.1")))
    assert finding.code == "python-mismatch"


def test_a_program_that_is_killed_after_the_install_is_not_the_installer():
    text = "Downloading torch-2.1.0-cp38-cp38-linux_x86_64.whl\nSuccessfully installed torch-2.1.0\nKilled"
    assert [finding.code for finding in alarms(pasted(text))] == ["unexplained"]


def first_command(text):
    (finding,) = report(pasted(text)).findings
    return " ".join(finding.remedies[0].steps[-1].command)


INSTALL_CU121 = (
    "python -m pip install torch==2.1.0+cu121 torchvision==0.16.0+cu121 torchaudio==2.1.0+cu121 "
    "--index-url https://download.pytorch.org/whl/cu121"
)


@pytest.mark.parametrize(
    ("text", "command"),
    [
        (no_release("torch"), "python -m torchdoctor fix torch"),
        (no_release("torch==2.6.0", "2.4.0, 2.4.1"), "python -m torchdoctor fix torch"),
        (no_release("torchaudio"), "python -m torchdoctor fix torch torchaudio"),
        (no_release("torch-scatter==2+pt21", "2"), "python -m torchdoctor fix torch torch_scatter"),
        (no_release("xformers==0.0.1", "0.0.20"), "python -m torchdoctor fix torch xformers"),
        ("Because torch==2.2.2 has no wheels with a matching Python ABI tag", "python -m torchdoctor fix torch"),
        (no_release("torch==1.7.0", "2.2.0, 2.2.1"), "uv venv --seed --python 3.8 .venv-3.8"),
        (no_release("torch==1.7.1+cu110", "2.2.0, 2.2.1"), "uv venv --seed --python 3.9 .venv-3.9"),
        (no_release("torch==1.2.0", "2.2.0"), "conda create -p ./env-3.7 -c conda-forge python=3.7"),
        (no_release("torchvision==0.15.2", "0.17.0, 0.17.1"), "uv venv --seed --python 3.11 .venv-3.11"),
        (no_release("torch==2.1.0+cu121", "2.0.1, 2.1.0"), INSTALL_CU121),
        (no_release("torchvision==0.16.0+cu121", "0.15.1, 0.15.2, 0.16.0"), INSTALL_CU121),
        (no_release("torch==2.1.0+cu124", "2.0.1, 2.1.0"), "python -m torchdoctor fix torch"),
        (no_release("cv2"), "python -m pip install opencv-python"),
        (no_release("numpy==1.21.4", "1.9.0, 1.22.0rc1, 1.22.0, 2.0.0"), "python -m pip install numpy==1.22.0"),
        (no_release("numpy>=2.1", "1.9.0, 2.0.2"), "python -m pip install numpy==2.0.2"),
    ],
)
def test_the_first_fix_is_a_command(text, command):
    assert first_command(text) == command


@pytest.mark.parametrize(
    "text",
    [
        no_release("voxels"),
        no_release("voxels==1.0", "2.0, 2.1"),  # the name may be a stranger's
        no_release("numpy==1.21.4 (from voxels)", "1.22.0"),  # another numpy would not satisfy voxels
        no_release("torchtext==0.4", "0.5.0"),  # its release must go with torch's, and `fix` does not choose one
        RETRY + no_release("torch"),
    ],
)
def test_no_command_is_given_where_none_is_known_to_help(text):
    assert first_command(text) == ""


def test_pytorchs_index_is_not_named_where_the_user_forbids_it():
    snapshot = pasted(no_release("torch==2.1.0+cu121", "2.0.1, 2.1.0"))
    (finding,) = judge(snapshot, Policy(extra_index=False)).findings
    assert [step.command for step in finding.remedies[0].steps] == [(), ("python", "-m", "torchdoctor", "fix", "torch")]
