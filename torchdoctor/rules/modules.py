"""Python finds the wrong module, or none."""

from __future__ import annotations

from collections.abc import Iterator

from torchdoctor.knowledge import companions
from torchdoctor.model import failure as kinds
from torchdoctor.model import paths
from torchdoctor.model.changes import Advice, ChooseTorch, DropEntry, RenameFile, Satisfy
from torchdoctor.model.failure import Failure
from torchdoctor.model.names import canonical
from torchdoctor.model.packages import Need, Shadow
from torchdoctor.model.snapshot import Snapshot
from torchdoctor.rules import diagnosis as say
from torchdoctor.rules.diagnosis import Diagnosis, Fix
from torchdoctor.rules.experiments import cured_by
from torchdoctor.rules.queries import unmet


def module_shadowed(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A file or folder that comes earlier on sys.path hides torch, a package that it needs, or a standard module.

    The usual ones are a script saved as torch.py or random.py, a source checkout in the current directory, and another
    environment on PYTHONPATH.
    """
    for shadows in say.grouped(snapshot.shadows, lambda each: each.entry if each.usable else each.path).values():
        shadow = min(shadows, key=lambda each: (not _implicated(snapshot, each), each.module != "torch"))
        is_file = shadow.path.endswith(".py") and not shadow.usable
        fix: Fix = (
            [RenameFile(shadow.path)] if is_file or not shadow.variable else [DropEntry(shadow.variable, shadow.entry)]
        )
        cured = cured_by(snapshot, fix)
        implicated = [] if shadow.usable else _implicated(snapshot, shadow)
        # Leaving out a folder cures all of its files at once; it is held against the ones that the error names.
        is_bystander = not implicated and any(
            _implicated(snapshot, each) for each in snapshot.shadows if not each.usable
        )
        hides_torch = not shadow.usable and not shadow.standard and companions.is_torch_related(shadow.module)
        failures = [*implicated, *([] if is_bystander else cured)]
        if not failures and not (hides_torch and (is_file or snapshot.quick)):
            continue
        what = f"Python's own {shadow.module} module" if shadow.standard else f"the installed {shadow.module}"
        name = paths.basename(shadow.path) if is_file else shadow.path
        yield Diagnosis(
            f"{name} hides {what if shadow.hidden or not snapshot.examined else shadow.module}",
            explains=failures,
            about=shadow.module,
            culprits=[say.file(shadow.path), *[say.variable(shadow.variable)] * bool(shadow.variable)],
            evidence=[
                f"`import {shadow.module}` finds {shadow.path}"
                + f", through {shadow.variable}" * bool(shadow.variable),
                f"the real one is {shadow.hidden}" * bool(shadow.hidden),
                say.quoted(failures),
            ],
            fixes=[fix],
            notes=["Reinstalling does not help: the installed files are not the ones being read."],
        )


def _implicated(snapshot: Snapshot, shadow: Shadow) -> list[Failure]:
    return [
        failure
        for failure in snapshot.failures
        if any(paths.is_within(path, shadow.path) for path in (*failure.frames[-6:], failure.provider, failure.needer))
        or shadow.module == failure.details.get("from", "").partition(".")[0]
        or (failure.kind != kinds.NAME_MISSING and shadow.module == failure.subject.partition(".")[0])
    ]


def not_installed(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """torch, or a module that an import needs, is not installed for this Python.

    Often it is installed for another one: `pip` belonged to a different Python, or a notebook's kernel is not the
    environment that was set up.
    """
    missing = [each for each in snapshot.failures_of(kinds.MODULE_MISSING) if not _has_provider(snapshot, each)]
    by_module = say.grouped(missing, lambda each: each.subject.partition(".")[0])
    has_own_error = any(failure.source == "exception" for failure in snapshot.failures) or snapshot.unknown_error
    is_only_question = not (snapshot.modules or snapshot.shadows or snapshot.other_error or has_own_error)
    if snapshot.examined and not snapshot.torch and is_only_question:
        by_module.setdefault("torch", [])
    for module, failures in by_module.items():
        name = companions.distribution_for(module)
        declared = [
            each for each in unmet(snapshot) if not each.installed and canonical(each.need.name) == canonical(name)
        ]
        requirer = next((each.package for each in failures if each.package), "")
        elsewhere = snapshot.other_pythons if module == "torch" else ()
        where = "this notebook's kernel" if snapshot.interpreter.notebook else "this Python"
        use_other = (
            f"Choose the kernel of {python}; `-m ipykernel install --user` registers it."
            if snapshot.interpreter.notebook
            else f"Run your program with {python}, or activate its environment."
            for python in elsewhere[:1]
        )
        yield Diagnosis(
            f"{name} is not installed for {where}"
            + f", and {requirer} needs it" * (bool(requirer) and module != "torch"),
            explains=failures,
            about=requirer,
            culprits=[say.package(name)],
            evidence=[
                f"{snapshot.interpreter.executable} has no {module} on its sys.path" * snapshot.examined,
                *map(str, declared[:1]),
                *(f"{python} does have torch" for python in elsewhere[:2]),
                say.quoted(failures),
            ],
            fixes=[_install(module, name, [each.need for each in declared]), *([Advice(text)] for text in use_other)],
        )


def _has_provider(snapshot: Snapshot, failure: Failure) -> bool:
    top, dot, _ = failure.subject.partition(".")
    name = companions.distribution_for(top)
    if snapshot.examined:
        return (
            snapshot.package(top) is not None or snapshot.package(name) is not None or bool(companions.last_with(top))
        )
    return bool(dot) or bool(companions.last_with(top)) or name == failure.package


def _install(module: str, name: str, declared: list[Need]) -> Fix:
    if module == "torch":
        return [ChooseTorch()]
    if module == "libtpu":
        return [Satisfy(Need("torch_xla[tpu]"))]
    if declared or companions.companion(module) or name != canonical(module):
        return [Satisfy(declared[0] if declared else Need(name))]
    # A guessed name could be a stranger's package.
    return [
        Advice(
            f"Install the distribution that provides the module {module}; its name is often, not always, {name}. "
            "If the module is your own, put its folder on PYTHONPATH."
        )
    ]
