"""Which diagnoses become findings, and in what order."""

from dataclasses import replace

import pytest
from kit.environment import ADD_LONG, SWALLOWS, extension_files
from kit.faults import BOTH_WAYS
from kit.libraries import library

from torchdoctor.model import steps
from torchdoctor.model.changes import Obstacle
from torchdoctor.model.failure import Crash, MissingLibrary, UnknownError
from torchdoctor.model.request import Policy
from torchdoctor.model.snapshot import Snapshot, Unchecked
from torchdoctor.rules import select
from torchdoctor.rules.cause import CAUSES, Rule
from torchdoctor.rules.diagnosis import Diagnosis


def test_a_second_flaw_of_a_package_that_must_be_replaced_is_no_second_finding(env):
    env.torch()
    newer = ("libstdc++.so.6", library("libstdc++.so.6", defines=("modern",), versions=(("CXXABI_1.3.99", "modern"),)))
    env.extension(needs=(newer, "libc10_hip.so"), uses=("modern",))
    assert env.check().codes == ["backend-mismatch"]


@BOTH_WAYS
@pytest.mark.parametrize(("options", "severity"), [((), "note"), (("--gpu", "sm_89"), "warning")])
def test_gpu_kernels_that_a_package_does_without(env, way, options, severity):
    env.torch()
    env.extension("kernels", needs=("libc10_cuda.so",), init=SWALLOWS)
    (finding,) = [found for found in env.check(*way, *options).findings if found["code"] == "backend-mismatch"]
    assert finding["severity"] == severity


def test_an_extension_that_another_package_does_without_is_still_an_error(env):
    env.torch()
    env.extension(uses=(ADD_LONG,))
    env.add("graphs", "1.0", {"graphs/__init__.py": "try: import torch_scatter\nexcept OSError: pass"})
    result = env.check("graphs")
    assert (result.status, result.codes) == (1, ["torch-abi-mismatch"])


def test_many_failing_files_are_one_finding_and_two_packages_are_two(env):
    env.torch()
    more = {f"first/more_{name}.so": library(f"more_{name}.so", needs=("libc10_hip.so",)) for name in "abc"}
    env.add("first", "1.0", extension_files("first", needs=("libc10_hip.so",)) | more)
    env.extension("second", uses=(ADD_LONG,))
    assert env.check().codes == ["backend-mismatch", "torch-abi-mismatch"]


def test_a_fault_behind_a_broken_torch_is_found_in_the_same_run(env):
    env.torch(imports="from typing_extensions import TypeIs", requires=["typing-extensions>=4.10"])
    env.add("typing_extensions", "4.5.0", {"typing_extensions.py": ""})
    env.extension(needs=("libc10_hip.so",))
    result = env.check()
    assert result.codes == ["version-conflict", "backend-mismatch"]
    assert "typing-extensions>=4.10" in result.commands[0]


# The tests below put rules of their own in place of the real ones.

FIRST = MissingLibrary(library="liba.so", source="probe", step=steps.importing("a"), package="a")
SECOND = MissingLibrary(library="libb.so", source="probe", step=steps.importing("b"), package="b")


def rule(code, *explains, is_fallback=False, **fields):
    diagnosis = Diagnosis(f"it is {code}", explains, **fields)
    return Rule(CAUSES[code], lambda snapshot: [diagnosis], is_fallback)


@pytest.fixture
def selected(monkeypatch):
    def run(*rules, failures=(FIRST, SECOND), policy=None, **fields):
        monkeypatch.setattr(select, "RULES", list(rules))
        return select.select(Snapshot(failures=failures, **fields), policy)

    return run


def codes_of(selection):
    return [root.code for root in selection.roots]


RANKS = {
    "a known cause before an unknown one, however sure": (
        rule("gpu-unused", FIRST, confidence="possible", is_fallback=True),
        rule("unexplained", FIRST),
    ),
    "the surer before the deeper": (
        rule("library-missing", FIRST),
        rule("platform-mismatch", FIRST, confidence="likely"),
    ),
    "a sure fallback before an unsure rule": (
        rule("library-missing", FIRST, is_fallback=True),
        rule("platform-mismatch", FIRST, confidence="likely"),
    ),
    "a rule before a deeper fallback": (
        rule("library-missing", FIRST),
        rule("platform-mismatch", FIRST, is_fallback=True),
    ),
    "the deeper tier": (rule("platform-mismatch", FIRST), rule("backend-mismatch", FIRST)),
    "in one tier, the earlier declared": (rule("cxx11-abi-mismatch", FIRST), rule("torch-abi-mismatch", FIRST)),
}


@pytest.mark.parametrize(("winner", "loser"), RANKS.values(), ids=RANKS)
def test_of_two_that_explain_one_failure_one_stays(selected, winner, loser):
    assert codes_of(selected(winner, loser)) == codes_of(selected(loser, winner)) == [winner.cause.code]


def test_one_that_explains_a_further_failure_stays(selected):
    selection = selected(rule("library-missing", FIRST, SECOND), rule("backend-mismatch", FIRST))
    assert codes_of(selection) == ["backend-mismatch", "library-missing"]


@pytest.mark.parametrize(
    ("package", "expected"), [("a", ["library-missing"]), ("b", ["library-missing", "unexplained"])]
)
def test_a_vague_failure_follows_from_an_error_in_its_own_package(selected, package, expected):
    vague = UnknownError(source="probe", package=package)
    assert (
        codes_of(selected(rule("library-missing", FIRST), rule("unexplained", vague), failures=(FIRST, vague)))
        == expected
    )


@pytest.mark.parametrize(
    ("module", "expected"), [("a", ["library-missing"]), ("b", ["library-missing", "import-crashed"])]
)
def test_a_crash_follows_from_an_error_in_the_same_step(selected, module, expected):
    crash = Crash(source="probe", step=steps.importing(module))
    assert (
        codes_of(selected(rule("library-missing", FIRST), rule("import-crashed", crash), failures=(FIRST, crash)))
        == expected
    )


@pytest.mark.parametrize(
    ("others", "expected"), [(["driver-stub"], ["driver-stub"]), ([], ["driver-stub", "gpu-hidden"])]
)
def test_a_fallback_gives_way_to_a_cause_that_its_message_could_also_mean(selected, others, expected):
    fallback = rule("gpu-hidden", SECOND, is_fallback=True, alternative_codes=others)
    assert codes_of(selected(rule("driver-stub", FIRST), fallback)) == expected


@pytest.mark.parametrize(
    ("about", "expected"), [("a", ["backend-mismatch"]), ("b", ["backend-mismatch", "glibc-too-old"])]
)
def test_a_flaw_in_the_files_of_a_package_that_is_being_replaced_is_dropped(selected, about, expected):
    assert (
        codes_of(selected(rule("backend-mismatch", FIRST, about="a"), rule("glibc-too-old", about=about))) == expected
    )


@pytest.mark.parametrize(
    ("source", "expected"), [("probe", ["library-missing"]), ("exception", ["unexplained", "library-missing"])]
)
def test_an_unknown_error_follows_from_a_known_one_in_the_same_output(selected, source, expected):
    error = UnknownError(source=source)
    assert (
        codes_of(selected(rule("library-missing", FIRST), rule("unexplained", error), unknown_error=error)) == expected
    )


def test_errors_come_first_and_among_them_the_users_own_then_the_probed_then_the_predicted(selected):
    predicted, users = replace(FIRST, source="files"), replace(FIRST, source="exception")
    selection = selected(
        rule("platform-mismatch", severity="warning"),
        rule("backend-mismatch", predicted),
        rule("torch-abi-mismatch", SECOND),
        rule("library-missing", users),
        failures=(predicted, SECOND, users),
    )
    assert codes_of(selection) == ["library-missing", "torch-abi-mismatch", "backend-mismatch", "platform-mismatch"]


def test_a_note_that_explains_nothing_is_left_out_beside_an_error(selected):
    note = rule("gpu-unused", severity="note")
    assert codes_of(selected(note, rule("library-missing", FIRST))) == ["library-missing"]
    assert codes_of(selected(note, rule("library-missing", FIRST, severity="warning"))) == [
        "library-missing",
        "gpu-unused",
    ]


def test_a_failure_that_its_package_caught_is_a_warning(selected):
    caught = replace(FIRST, swallowed=True)
    (root,) = selected(rule("library-missing", caught, about="a"), failures=(caught,)).roots
    assert (root.severity, root.notes) == ("warning", ["a imports all the same, and goes on without that part."])


def test_ignoring_a_finding_does_not_bring_up_the_ones_that_it_outranks(selected):
    rules = rule("backend-mismatch", FIRST), rule("library-missing", FIRST)
    assert selected(*rules, policy=Policy(ignore=("backend-mismatch",))).roots == []


@pytest.mark.parametrize("is_fallback", [False, True])
def test_a_rule_that_raises_is_reported_and_the_others_go_on(selected, is_fallback):
    broken = Rule(CAUSES["gpu-hidden"], lambda snapshot: 1 / 0, is_fallback)
    selection = selected(broken, rule("library-missing", FIRST), failures=(FIRST, replace(SECOND, swallowed=True)))
    assert codes_of(selection) == ["library-missing"]
    assert selection.unchecked == [Unchecked("gpu-hidden", "ZeroDivisionError: division by zero", failed=True)]


def test_what_blocks_the_plan_comes_between_the_errors_and_the_warnings(selected):
    selection = selected(rule("library-missing", FIRST), rule("gpu-unused", severity="warning"))
    blocked = select.with_obstacles(selection, [Obstacle("nvcc", "there is no nvcc")], Policy())
    assert codes_of(blocked) == ["library-missing", "toolchain-unfit", "gpu-unused"]
    assert blocked.roots[1].summary == "the fix needs a source build, and there is no nvcc"
