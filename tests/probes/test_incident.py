"""What a failing process tells of its exception, however long the chain and however odd the class."""

import sys

import pytest

from torchdoctor.probes.scripts import incident

CAUSE = "libc10_cuda.so: cannot open shared object file"


class OwnGroup(Exception):
    """As the backport for older Pythons has it."""

    def __init__(self, message, exceptions):
        super().__init__(message)
        self.exceptions = tuple(exceptions)


Group = ExceptionGroup if sys.version_info >= (3, 11) else OwnGroup  # noqa: F821


def wrapped(error, times):
    for number in range(times):
        outer = RuntimeError(f"layer {number}")
        outer.__cause__ = error
        error = outer
    return error


@pytest.mark.parametrize("links", [200, 20_000])
def test_a_cause_far_down_a_chain(links):
    facts = incident.describe(wrapped(ImportError(CAUSE, path="/site/ext/_C.so"), links))
    assert CAUSE in facts["traceback"]
    assert facts["traceback"].endswith(f"RuntimeError: layer {links - 1}")
    assert len(facts["traceback"]) < 10_000
    assert facts["opened"] == "/site/ext/_C.so"


@pytest.mark.parametrize("position", [0, 2500, 5000])
def test_a_cause_in_a_large_group(position):
    members = [ValueError(number) for number in range(5000)]
    members.insert(position, OSError(CAUSE))
    text = incident.format_chain(Group("tasks failed", members))
    assert CAUSE in text
    assert len(text) < 10_000


def test_a_circle_of_causes_names_each_once():
    first = OSError(CAUSE)
    first.__context__ = wrapped(first, 1)
    assert incident.format_chain(first).count(CAUSE) == 1


@pytest.mark.parametrize("base", [Exception, ModuleNotFoundError, SyntaxError])
@pytest.mark.parametrize("method", ["__getattr__", "__getattribute__", "__bool__", "__str__"])
@pytest.mark.parametrize("raised", [RuntimeError, SystemExit])
def test_an_exception_whose_methods_raise(base, method, raised):
    def refuse(*arguments):
        raise raised

    error = type("OddGroup", (base,), {method: refuse})("odd")
    error.__cause__ = OSError(CAUSE)
    try:
        text = incident.describe(error)["traceback"]
    except raised:
        text = ""  # pytest could not show a failure that holds this exception
    del error
    assert CAUSE in text
    assert "OddGroup: " in text


def test_a_long_message_is_not_cut_inside_a_word():
    url = "https://bob:secret@host.invalid/simple"
    message = incident.format_chain(OSError(f"{url}\n" * 5000)).partition("OSError: ")[2]
    assert set(message.split()) == {url}
