"""Tiny shared libraries, compiled on the spot and remembered for the session."""

import functools
import subprocess
import sysconfig
import tempfile
from pathlib import Path

EXTENSION_SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")


def library(name, *, defines=(), uses=(), needs=(), runpath="", rpath="", versions=(), code="", flags=()):
    """The bytes of a library. `needs` holds names, or (name, bytes) where symbol versions must come from the file."""
    source = "".join(f"int {symbol}(void) {{ return 1; }}\n" for symbol in defines)
    source += "".join(f"int {symbol}(void);\n" for symbol in uses)
    calls = "".join(f"{symbol}() + " for symbol in uses)
    source += f"__attribute__((used)) static int calls(void) {{ return {calls}0; }}\n"
    options = [f"-Wl,-soname,{name}", *flags]
    if runpath:
        options += ["-Wl,--enable-new-dtags", f"-Wl,-rpath,{runpath}"]
    elif rpath:
        options += ["-Wl,--disable-new-dtags", f"-Wl,-rpath,{rpath}"]
    needed = tuple((need, library(need)) if isinstance(need, str) else need for need in needs)
    script = "".join(f"{version} {{ global: {symbol}; }};\n" for version, symbol in versions)
    return _compile(source + code, tuple(options), needed, script)


def extension_module(name, **options):
    code = f"""
    #include <Python.h>
    static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "{name}"}};
    PyMODINIT_FUNC PyInit_{name}(void) {{ return PyModule_Create(&module); }}
    """
    flags = (f"-I{sysconfig.get_paths()['include']}",)
    return library(name + EXTENSION_SUFFIX, code=code + options.pop("code", ""), flags=flags, **options)


def on_load(statement):
    headers = "".join(f"#include <{name}.h>\n" for name in ("signal", "stdio", "stdlib", "unistd"))
    return f"{headers}__attribute__((constructor)) static void start(void) {{ {statement}; }}\n"


def section(name, data):
    return (
        f'__attribute__((section("{name}"), used, aligned(8))) '
        f"static const char blob[] = {{{','.join(map(str, data))}}};\n"
    )


def for_machine(data, number):
    """The same ELF file, claiming another processor: 183 is aarch64."""
    return data[:18] + number.to_bytes(2, "little") + data[20:]


@functools.cache
def _compile(source, options, needed, script):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "a.c").write_text(source)
        inputs = [folder / f"needed{number}.so" for number in range(len(needed))]
        for path, (_, data) in zip(inputs, needed):
            path.write_bytes(data)
        if script:
            (folder / "versions").write_text(script)
            options = (*options, "-Wl,--version-script,versions")
        command = ["cc", "-shared", "-fPIC", "-w", "-o", "out", "a.c", "-Wl,--no-as-needed", *inputs, *options]
        subprocess.run(command, cwd=folder, check=True)
        return (folder / "out").read_bytes()
