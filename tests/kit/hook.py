"""Programs and expected text that the tests of the hook share."""

import sys

import pytest

DIAGNOSIS = "error[backend-mismatch]: torch_scatter was built for ROCm, but this torch is CPU-only"
NOTE = "-m torchdoctor check torch_scatter"
HAS_NOTES = pytest.mark.skipif(sys.version_info < (3, 11), reason="exceptions have notes from Python 3.11")
COUNT_CHILDREN = (
    "import sys; sys.addaudithook(lambda event, _: event == 'subprocess.Popen' and print('CHILD', file=sys.stderr))\n"
)
USE_ALL_FILES = """import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)); files = []
def use_all_files():
    while True: files.append(open('/dev/null'))
"""
CONSOLE = """import code
class Console(code.InteractiveConsole):
    def write(self, text): print('written:', text)
    def showtraceback(self): print('shown'); super().showtraceback()
Console().push({!r})"""


def with_and_without(env, *arguments, **options):
    return env.run(*arguments, **options), env.run(*arguments, env=env.environ | {"TORCHDOCTOR": "0"}, **options)
