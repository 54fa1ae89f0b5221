"""The diagnosis follows the usual traceback, wherever that is printed."""

import pytest
from kit.environment import Environment, write_files
from kit.hook import CONSOLE, DIAGNOSIS, NOTE, with_and_without


@pytest.mark.parametrize("how", [["-c", "import torch_scatter"], ["main.py"], ["-m", "main"]])
def test_the_usual_traceback_comes_first_and_unchanged(hooked, how):
    write_files(hooked.project, {"main.py": "print('out')\nimport torch_scatter"})
    on, off = with_and_without(hooked, *how)
    assert (on.returncode, on.stdout) == (off.returncode, off.stdout)
    assert on.stderr.startswith(f"{off.stderr}\ntorchdoctor: {DIAGNOSIS}")


def test_by_sitecustomize_and_with_an_earlier_hook(broken):
    write_files(
        broken.site,
        {
            "sitecustomize.py": (
                "import sys\nsys.excepthook = lambda *a: print('earlier', file=sys.stderr)\nimport torchdoctor.auto\n"
            )
        },
    )
    assert broken.run("-c", "import torch_scatter").stderr.startswith(f"earlier\n\ntorchdoctor: {DIAGNOSIS}")


def test_in_a_thread_and_at_the_prompt(hooked):
    in_thread = "import threading; threading.Thread(target=__import__, args=['torch_scatter']).start()"
    assert DIAGNOSIS in hooked.run("-c", in_thread).stderr
    assert hooked.run("-i", input="import torch_scatter\nimport torch_scatter\n").stderr.count(DIAGNOSIS) == 2


def test_install_hook_and_uninstall_hook(broken):
    assert DIAGNOSIS in broken.run("-c", "import torchdoctor; torchdoctor.install_hook(); import torch_scatter").stderr
    program = """import sys, threading, torchdoctor
state = lambda: (sys.excepthook, threading.excepthook, list(sys.meta_path))
before = state(); torchdoctor.install_hook(); torchdoctor.install_hook(); torchdoctor.uninstall_hook()
print(before == state()); import torch_scatter"""
    done = broken.run("-c", program)
    assert (done.stdout, "torchdoctor" in done.stderr) == ("True\n", False)


def test_a_console_gets_its_traceback_and_the_diagnosis_follows(hooked):
    on, off = with_and_without(hooked, "-c", CONSOLE.format("import torch_scatter"))
    assert on.stdout == off.stdout
    assert on.stderr.startswith(f"\ntorchdoctor: {DIAGNOSIS}")


@pytest.mark.parametrize("by_extension", [False, True])
def test_in_ipython(broken, by_extension):
    cells = "import torch_scatter\n1 / 0\n"
    if by_extension:
        cells = f"%load_ext torchdoctor\n{cells}"
    else:
        broken.doctor("hook", "install")
    done = broken.run("-m", "IPython", "--simple-prompt", "--no-banner", f"--ipython-dir={broken.root}", input=cells)
    assert done.stderr.count(DIAGNOSIS) == 1
    assert NOTE not in done.stdout


def test_in_a_jupyter_kernel(env):
    from jupyter_client import KernelManager

    other = Environment(env.root / "other")
    other.torch()
    env.with_torchdoctor()
    manager = KernelManager(transport="ipc", ip=str(env.root / "k"), connection_file=str(env.root / "kernel.json"))
    manager.kernel_spec.argv = [str(env.python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager.start_kernel(
        env=env.environ | {"PATH": str(other.python.parent), "IPYTHONDIR": str(env.root / "ipython")},
        cwd=str(env.project),
    )
    client, messages = manager.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(120)
        for cell in ("%load_ext torchdoctor", "import torch", "import torchdoctor; torchdoctor.diagnose(quick=True)"):
            client.execute_interactive(
                cell, output_hook=lambda message: messages.append(message["content"]), timeout=120
            )
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    printed = " ".join("".join(message.get("text", "") for message in messages).split())
    assert "torch is not installed for this notebook's kernel" in printed
    assert f"Choose the kernel of {other.python}" in printed
    assert any("### error `not-installed`" in message.get("data", {}).get("text/markdown", "") for message in messages)
