"""Make torch suit the machine, and each extension suit torch."""

from __future__ import annotations

from torchdoctor.knowledge import companions, devices, releases
from torchdoctor.knowledge.companions import Companion
from torchdoctor.knowledge.releases import TorchWheel
from torchdoctor.model.changes import Change, ChooseTorch, MatchTorch, Reinstall
from torchdoctor.model.names import is_name, numbers, public, series
from torchdoctor.model.packages import Need, Package
from torchdoctor.model.report import Manual
from torchdoctor.planning import source
from torchdoctor.planning.actions import Action, CondaInstall, Install, Recipe, Uninstall
from torchdoctor.planning.choice import choose, natural_backend, platform_of
from torchdoctor.planning.packages import Context, conda_channel, remove
from torchdoctor.rules.queries import satisfies


def torch_for(context: Context, changes: list[Change]) -> TorchWheel | None:
    """The torch to move to, where the changes cannot leave it as it is."""
    snapshot = context.snapshot
    wishes = [change for change in changes if isinstance(change, ChooseTorch)]
    wishes += [ChooseTorch() for change in changes if change == Reinstall("torch", refit=True)]
    matched = [companions.companion(change.package) for change in changes if isinstance(change, MatchTorch)]
    ended = [each for each in matched if each and each.ended and not each.specifier_for(context.torch_version)]
    # With one index, the only builds of torchvision and its like are those for PyPI's own torch.
    is_stranded = (
        not context.extra_index
        and not _is_pypi_build(context)
        and any(each and each.on_torch_index for each in matched)
    )
    if context.torch_is_condas or not (wishes or ended or is_stranded):
        return None

    def accept(version: str) -> bool:
        is_new_enough = all(numbers(version) >= numbers(wish.at_least) for wish in wishes)
        return is_new_enough and all(each.specifier_for(version) for each in ended)

    backend = next((wish.backend for wish in wishes if wish.backend), "") or natural_backend(snapshot)
    if not wishes and backend == "cpu" and snapshot.torch_build.backend == "cuda":
        backend = ""  # it may be meant for another machine
    return choose(snapshot, backend, pypi_only=not context.extra_index, accept=accept)


def install_torch(context: Context, backend: str, *, refit: bool = False) -> Recipe:
    snapshot, wheel = context.snapshot, context.new_torch
    if context.torch_is_condas and backend in ("", "cpu", "cuda"):
        return _conda_torch(context, backend or natural_backend(snapshot))
    if not wheel:
        return _without_a_wheel(context, backend)
    installed = snapshot.torch
    is_same_release = installed is not None and public(installed.version) == wheel.version
    has_tag = not wheel.on_pypi and platform_of(snapshot)[1] == "x86_64"
    # `==2.4.0` also admits 2.4.0+cpu, and would leave that in place.
    operator = "===" if is_same_release and installed and wheel.on_pypi and "+" in installed.version else "=="
    requirement = f"torch{operator}{wheel.version}" + f"+{wheel.variant}" * has_tag
    may_look_installed = (is_same_release and operator == "==") or (installed is not None and not installed.version)
    actions: list[Action] = [Uninstall("torch")] * ((is_same_release and refit) or (may_look_installed and not has_tag))
    actions.append(
        Install((requirement,), _index(wheel), location=installed.location if installed else "", is_torch=True)
    )
    numpy = snapshot.package("numpy")
    if numpy and numbers(numpy.version) >= (2,) and not releases.supports_numpy2(wheel.version, snapshot.host.system):
        actions.append(Install(("numpy<2",)))
    return Recipe(f"install torch {wheel.version} for {wheel.build.label}", actions)


def left_behind(context: Context) -> list[Package]:
    """The extensions that the move of torch would break."""
    old, new = context.snapshot.torch, context.new_torch
    if not old or not new:
        return []
    if public(old.version) != new.version:
        return context.snapshot.extensions
    before = context.snapshot.torch_build
    # One that was built for the new backend is the reason for the move.
    awaiting = [
        each
        for each in context.snapshot.extensions
        if each.build and each.build.backend == new.build.backend != before.backend
    ]
    return [
        each
        for each in context.snapshot.extensions
        if each not in awaiting and releases.variant_of(before) != new.variant
    ]


def match(context: Context, package: Package) -> Recipe:
    """Keep torch, and move the extension."""
    version, build = context.torch_version, context.torch_build
    known = companions.companion(package.name) or Companion(package.name)
    variant = releases.variant_of(build)
    if not is_name(package.name):
        text = "Find the extension in the traceback, and install it from the same place as torch, for the same version."
        return Recipe("reinstall the extension to match torch", [Manual(text)])
    if package.source:
        return source.compile_here(context, package)
    if package.conda_name or (context.torch_is_condas and known.conda):
        return _conda_extension(context, package, known)
    if known.needs_gpu and build.backend == "cpu":
        return Recipe(f"remove {package.name}, which has no CPU build", remove(package).actions)
    if page := context.extra_index and known.page_for(version, variant):
        removal: list[Action] = [Uninstall(package.name)] * (package.key in known.aliases)
        install = Install((known.name,), page=page, force=True, location=package.location)
        return Recipe(
            f"install {known.name}'s build for torch {series(version)} and {build.label}", [*removal, install]
        )
    specifier = "" if context.torch_is_condas else known.specifier_for(version)
    tabled = _tabled_release(context, package, known, specifier) if specifier else None
    return tabled or _untabled(context, package, known)


def _tabled_release(context: Context, package: Package, known: Companion, specifier: str) -> Recipe | None:
    needs_index = known.on_torch_index and not _is_pypi_build(context)
    if needs_index and not context.extra_index:
        return None
    index = TorchWheel("", releases.variant_of(context.torch_build)).index if needs_index else ""
    requirement = known.name + known.extras + specifier
    # The right release of the wrong build would satisfy the installer, and be left in place.
    is_same_release = not package.version or satisfies(package.version, specifier)
    if is_same_release and not known.on_torch_index and package.version:
        return Recipe() if context.new_torch else None
    requirements = (requirement,) if is_same_release else (requirement, *context.hold_torch)
    install = Install(requirements, index, force=is_same_release, location=package.location)
    return Recipe(
        (
            f"install the {known.name} that goes with torch {context.torch_version} for {context.torch_build.label}"
        ).removesuffix(" for unknown"),
        [install],
    )


def _untabled(context: Context, package: Package, known: Companion) -> Recipe:
    version = context.torch_version
    pins = [need for need in package.needs if need.name == "torch" and not satisfies(version, need.specifier)]
    notes = [f"torch {series(version)} is newer than torchdoctor's tables."] * releases.is_past_tables(version)
    if known.on_torch_index and not version:
        text = f"Install torch and {known.name} together, in one command and from one index."
        return Recipe(
            f"reinstall torch and {known.name} together",
            [Manual(text, ("python", "-m", "pip", "install", "--force-reinstall", "torch", known.name))],
        )
    if pins and known.pins_torch and not context.new_torch:
        return Recipe(
            f"install the torch that {package} requires",
            [Install((str(Need("torch", pins[0].specifier)),), is_torch=True)],
        )
    if not source.can_compile(package) and (pins or (known.on_torch_index and notes)) and not context.torch_is_condas:
        is_other_build = known.on_torch_index and context.extra_index and "+" in context.package("torch").version
        index = TorchWheel("", releases.variant_of(context.torch_build)).index if is_other_build else ""
        install = Install((known.name, *context.hold_torch), index, upgrade=True, location=package.location)
        return Recipe(f"let the installer find a {known.name} for torch {version}", [install], notes)
    if known.ended and not source.can_compile(package):
        last = list(known.for_torch)[-1]
        return Recipe(
            f"use torch {last}, or do without {known.name}",
            [
                Manual(
                    f"{known.name} ended with torch {last}: make an environment "
                    f"with a Python that has that torch, or remove {known.name}."
                )
            ],
        )
    recipe = source.compile_here(context, package)
    recipe.notes += notes
    if known.page and version:
        recipe.notes.insert(
            0,
            "PyG publishes no wheel of it for this torch."
            if context.extra_index
            else "PyG's wheels are not on the configured index.",
        )
    return recipe


def _conda_extension(context: Context, package: Package, known: Companion) -> Recipe:
    name = package.conda_name or known.conda
    hold = (f"pytorch=={context.torch_version}",) if context.torch_version and not known.ended else ()
    removal = remove(package).actions  # conda would take the wrong build as already satisfying the request
    return Recipe(
        f"install conda's {name} for its pytorch",
        [*removal, CondaInstall((name, *hold), conda_channel(context, package))],
    )


def _conda_torch(context: Context, backend: str) -> Recipe:
    driver = context.snapshot.hardware.driver
    wheel = choose(context.snapshot, backend) if backend == "cuda" else None
    newest = min(
        filter(
            None,
            [
                numbers(driver.cuda or devices.cuda_of_driver(driver.version)),
                numbers(wheel.build.runtime) if wheel else (),
            ],
        ),
        default=(),
    )
    specs = (
        ("pytorch-gpu", *[f"cuda-version<{newest[0] + 1}" for _ in newest[:1]])
        if backend == "cuda"
        else ("pytorch-cpu",)
    )
    return Recipe(f"install conda-forge's {specs[0]}", [CondaInstall(specs, "conda-forge")])


def _without_a_wheel(context: Context, backend: str) -> Recipe:
    snapshot = context.snapshot
    backend = backend or natural_backend(snapshot)
    if not context.extra_index and (wheel := choose(snapshot, backend)):
        text = (
            "The configured index has no torch that suits this machine. "
            f"Ask for torch {wheel.version}+{wheel.variant} to be mirrored."
        )
        return Recipe("get another build of torch", [Manual(text)])
    newest_python = numbers(next(releases.published("linux", "x86_64")).pythons[1])
    if numbers(snapshot.interpreter.version)[:2] > newest_python and backend in ("", "cpu"):
        return Recipe(
            "install torch",
            [Install(("torch",), upgrade=True, is_torch=True)],
            ["This Python is newer than torchdoctor's tables."],
        )
    text = (
        f"No torch up to {releases.newest_known()}, where torchdoctor's tables end, suits this Python, "
        "system, GPU and driver together. Look for a newer one at pytorch.org, or build torch from source."
    )
    return Recipe("get a build of torch for this machine", [Manual(text)])


def _index(wheel: TorchWheel) -> str:
    return "" if wheel.on_pypi else wheel.index


def _is_pypi_build(context: Context) -> bool:
    if context.new_torch:
        return context.new_torch.on_pypi
    variant = releases.variant_of(context.torch_build)
    wheels = [
        each for each in releases.published(*platform_of(context.snapshot)) if each.version == context.torch_version
    ]
    return not variant or not any(each.variant == variant and not each.on_pypi for each in wheels)
