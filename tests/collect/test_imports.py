"""A package that works when Python imports it also passes the probe, whatever it does to its process."""

import pytest
from kit.environment import ADD_LONG, LOADS, SWALLOWS
from kit.libraries import on_load

from torchdoctor.collect.machine import Examination
from torchdoctor.model.request import Request

HABITS = {
    "rewraps stdout": "sys.stdout = io.TextIOWrapper(sys.stdout.detach(), encoding='utf-8')",
    "closes stdout": "sys.stdout.close(); sys.stderr.close()",
    "drops stdout": "sys.stdout = None; del sys.__stdout__",
    "closes other descriptors": "os.closerange(3, 1024)",
    "closes every descriptor": "os.closerange(0, 1024)",
    "patches open": "builtins.open = io.open = None",
    "patches os": "os.write = os.fstat = os.open = os.fork = os.waitpid = os._exit = os.path.join = None",
    "patches marshal": "marshal.dumps = faulthandler.cancel_dump_traceback_later = None",
    "forks": "child = os.fork()\nif child: os.waitpid(child, 0)",
    "prints megabytes": "for _ in range(400): print(('x' * 99 + '\\n') * 1000)",
}


def records_of(env, *modules):
    examination = Examination(Request(modules, python=str(env.python)))
    return {record.step.name: record for record in examination._prober.run()}


@pytest.mark.parametrize("modules", [(), ("odd",)], ids=["sweep", "named"])
@pytest.mark.parametrize("habit", HABITS)
def test_a_healthy_package_passes(env, habit, modules):
    env.torch()
    env.extension("odd", init=f"{LOADS}import builtins, faulthandler, io, marshal, sys\n{HABITS[habit]}")
    assert env.imports("odd")
    result = env.check(*modules)
    assert result.findings == []
    assert {"odd", "a small computation"} <= set(result.json["examined"]["passed"])


def test_a_fault_behind_a_package_that_closed_every_descriptor_is_found(env):
    env.torch()
    env.extension("a", init=f"{LOADS}os.closerange(0, 1024)")
    env.extension("b", uses=(ADD_LONG,))
    result = env.check()
    assert result.codes == ["torch-abi-mismatch"]
    assert "a" in result.json["examined"]["passed"]


def test_each_step_keeps_the_head_and_tail_of_its_own_output(env):
    env.torch()
    for name in "ab":
        noise = "for _ in range(200): print(('x' * 99 + '\\n') * 1000)"
        env.extension(name, init=f"{LOADS}print('{name} begins')\n{noise}\nprint('{name} ends')")
    records = records_of(env)
    for name in "ab":
        assert records[name].output.startswith(f"{name} begins\n")
        assert records[name].output.endswith(f"{name} ends\n")
        assert len(records[name].output) < 200_000


def test_a_crash_after_megabytes_of_output_is_a_crash(env):
    env.torch()
    env.extension(code=on_load('for (int i = 0; i < 4000000; i++) puts("123456789"); fflush(stdout); abort()'))
    assert env.check().codes == ["import-crashed"]


@pytest.mark.parametrize("name", ["channel", "imports"])
def test_the_probes_own_scripts_cannot_be_imported(env, name):
    env.torch()
    result = env.check(name)
    assert result.status == 1
    assert name not in result.json["examined"]["passed"]


@pytest.mark.parametrize("at_start_up", [False, True])
def test_a_users_module_may_share_a_name_with_one_of_our_scripts(env, at_start_up):
    env.torch(imports="import imports, interpreter, channel; assert imports.OWN and interpreter.OWN and channel.OWN")
    env.add("own", "1.0", dict.fromkeys(["imports.py", "interpreter.py", "channel.py"], "OWN = True"))
    if at_start_up:
        (env.site / "own.pth").write_text("import imports, interpreter, channel\n")
    assert env.check().findings == []


def test_an_import_sees_none_of_our_modules(env):
    env.torch(
        imports="import sys, __main__\n"
        "assert not [module for module in sys.modules.values() if 'torchdoctor-' in repr(module)]\n"
        "assert not [name for name in vars(__main__) if not name.startswith('__')]"
    )
    assert env.check().findings == []


def test_an_import_that_crashes_a_full_garbage_collection_crashes_the_probe(env):
    env.torch(
        imports="import ctypes, gc\n"
        "old = [None]\n"
        "gc.collect()\n"
        "ctypes.memset(id(old) + object.__basicsize__ - 8, 1, 8)\n"  # its type
        "kept = [[] for _ in range(2_000_000)]"
    )
    assert [finding["code"] for finding in env.check().findings] == ["import-crashed"]


def test_an_import_can_tell_that_it_is_probed(env):
    env.torch(imports="assert os.environ['TORCHDOCTOR_PROBE'] == '1'")
    assert env.check().findings == []


def test_a_step_tells_what_it_opened_and_what_was_imported(env):
    env.torch()
    env.extension("broken", uses=(ADD_LONG,))
    env.extension("tolerant", uses=(ADD_LONG,), init=SWALLOWS)
    env.add("user", "1.0", {"user.py": "import tolerant\ntry:\n    import broken\nexcept OSError:\n    pass"})
    record = records_of(env, "torch", "user")["user"]
    assert {"torch", "tolerant", "user"} <= set(record.imported)
    assert not {"broken", "torch._C"} & set(record.imported)
    assert list(record.loads) == [str(env.site / name / "_ops.so") for name in ("tolerant", "broken")]
    assert all(ADD_LONG in error for error in record.loads.values())


def test_a_binary_that_an_import_does_not_load_is_not_opened(env):
    env.torch()
    env.extension("lazy", code=on_load("abort()"), init="import torch")
    assert env.check().findings == []


@pytest.mark.parametrize(
    "statement",
    ["raise SystemExit(text)", "os.write(2, text.encode()); os._exit(3)"],
    ids=["raised", "printed"],
)
def test_text_is_cleaned_before_it_is_cut(env, statement):
    """Colour codes take up the whole allowance unless they are removed first."""
    env.torch(imports=f"text = '\\x1b[0m' * 100 + 'the last words'; {statement}")
    assert "the last words" in env.check().said


def test_a_cut_in_long_output_leaves_no_part_of_a_line(env):
    line = "https://bob:secret@host.invalid/simple"
    env.torch(imports=f"print('{line}\\n' * 20000, end='')")
    assert set(records_of(env)["torch"].output.split()) == {line}
