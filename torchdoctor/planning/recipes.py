"""Install, upgrade, downgrade, remove or reinstall one package, with the tool that installed it."""

from __future__ import annotations

from dataclasses import replace

from torchdoctor.knowledge import companions, constraints, devices, releases
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model.names import is_gpu_runtime, is_version, numbers, public
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.report import Manual
from torchdoctor.planning import questions, torch_install, variants
from torchdoctor.planning.context import Context, platform_of
from torchdoctor.planning.operations import (
    Compile,
    CondaInstall,
    CondaRemove,
    Install,
    Operation,
    Recipe,
    Uninstall,
    by_hand,
)

_BASICS = ("ninja", "numpy", "packaging", "setuptools", "wheel")


def install(context: Context, title: str, operation: Install) -> Recipe:
    """Return the recipe that installs one package. Where the command would be a guess, it asks the user instead."""
    (wanted,) = operation.requirements
    if companions.moves_with_torch(wanted.name) and not operation.index:
        if context.torch_build_is_unknown:
            return questions.torch_build(context, title)
        return Recipe(title, [replace(operation, index=context.explicit_index(wanted.name))])
    if context.knows_packages or operation.index or operation.page:
        return Recipe(title, [operation])
    package = context.snapshot.package(wanted.name)
    if source := companions.source_of(wanted.name):
        return by_hand(title, f"{source} Ask for the version {wanted.specifier}." if wanted.specifier else source)
    if not operation.force and (recipe := install_source_only(context, title, wanted)):
        return recipe
    if package and not package.version and companions.siblings(wanted.name):
        return questions.distribution(context, title, wanted.name)
    if package and _index_may_lack_gpu_build(package):
        return by_hand(title, f"Install {wanted} from where {package} came. The index's may lack its GPU support.")
    return Recipe(title, [operation])


def _index_may_lack_gpu_build(package: Package) -> bool:
    known = companions.companion(package.name)
    has_gpu_tag = releases.build_of_local_tag(package.full_version).backend not in ("", "cpu")
    return package.build is not None and has_gpu_tag and not (known and known.needs_gpu)


def install_source_only(context: Context, title: str, wanted: Requirement) -> Recipe | None:
    """Return a recipe for a package of which PyPI has only the source. None for any other package."""
    known = companions.companion(wanted.name)
    if known and known.pages:
        return questions.torch_page(context, known)
    if known and known.sdist and not known.for_torch:
        text = f"Install a wheel of {wanted} that its makers built for this torch. Or compile it, which needs nvcc:"
        command = (context.python, "-m", "pip", "install", "--no-build-isolation", str(wanted))
        return Recipe(title, [Manual(text, command)])
    return None


def install_triton(context: Context) -> Recipe:
    """Install the one series of Triton that works with this torch. On Windows, torch's metadata does not name it."""
    title = "install the Triton that goes with this torch"
    on_windows = "On Windows the package is triton-windows."
    if context.snapshot.host.system == "windows" and (fitting := companions.triton_for_windows(context.torch_version)):
        return Recipe(title, [Install((Requirement("triton-windows", fitting),))])
    if context.knows_packages:
        return by_hand(title, f"{on_windows} Install the release that its page on PyPI gives for this torch.")
    return questions.torch_build(context, title, on_windows)


def _install_beside_torch(context: Context, title: str, operation: Install) -> Recipe:
    """Install one package with its dependencies, unless that could replace a torch of which too little is known."""
    (wanted,) = operation.requirements
    if context.knows_packages:
        return install(context, title, operation)
    if wanted.key == "triton":
        return install_triton(context)
    if context.new_torch:
        return install(context, title, operation)
    if wanted.key == "torch":
        return questions.torch_build(context, title, torch_install.COMPANIONS_MUST_MOVE)
    known = companions.companion(wanted.name)
    pins_torch = constraints.pins_its_torch(wanted.name) or (known is not None and bool(known.for_torch))
    if pins_torch and not operation.holds and not wanted.extras:  # adding an extra changes no version
        aim = _last_torch_with(context, wanted) or "A plain install could replace torch."
        return questions.torch_build(context, title, aim)
    return install(context, title, operation)


def _last_torch_with(context: Context, wanted: Requirement) -> str:
    """Return a sentence that names the last torch for a companion with an upper bound, if the tables have one."""
    known = companions.companion(wanted.name)
    if not (known and known.on_torch_index and "<" in wanted.specifier):
        return ""
    fitting = [torch for torch, pin in known.for_torch.items() if satisfies(pin.strip("=>.*"), wanted.specifier)]
    if not fitting:
        return ""
    others = " ".join(map(str, torch_install.possible_companions(context, fitting[-1])))
    return f"The last set that has {wanted} is torch=={fitting[-1]} {others}."


def satisfy(context: Context, requirement: Requirement) -> Recipe:
    package = context.snapshot.package(requirement.name)
    installed_by_conda = bool(package.conda_name) if package else requirement.conda
    if installed_by_conda:
        wanted = Requirement(package.conda_name if package else requirement.name, requirement.specifier)
        return Recipe(f"install {wanted}", [CondaInstall((wanted,), context.conda_channels(package))])
    operation = Install(
        (replace(requirement, conda=False),),
        holds=context.hold_torch if _may_require_torch(context, requirement) else (),
        location=package.location if package else "",
    )
    return _install_beside_torch(context, f"install {requirement}", operation)


def _may_require_torch(context: Context, requirement: Requirement) -> bool:
    if companions.companion(requirement.name):
        return True
    if package := context.snapshot.package(requirement.name):
        return any(need.name == "torch" for need in package.requires)
    # Only the index knows what an absent package requires.
    below_torch = {"torch", *_BASICS, *(need.key for need in context.package("torch").requires)}
    is_below = requirement.key in below_torch or is_gpu_runtime(requirement.key)
    return context.knows_packages and not is_below


def upgrade(context: Context, package: Package) -> Recipe:
    title = f"upgrade {package.name}"
    newer = f">{public(package.version)}" if is_version(package.version) else ""
    if package.conda_name:
        wanted = Requirement(package.conda_name, newer)
        return Recipe(title, [CondaInstall((wanted,), context.conda_channels(package), upgrade=True)])
    index = _index_for_upgrade(context, package)
    if index is None:
        return by_hand(title, f"Get a later {package.name} from where this torch came: PyPI's is another build.")
    operation = Install(
        (Requirement(package.name, newer),),
        holds=() if package.role == "torch" else context.hold_torch,
        index=index,
        upgrade=True,
        location=package.location,
    )
    return _install_beside_torch(context, title, operation)


def _index_for_upgrade(context: Context, package: Package) -> str | None:
    """Return the index that keeps torch's variant. Empty for the configured one, and None if none may be named."""
    if not context.knows_packages:
        return ""
    if package.role == "torch" and context.torch_may_lose_gpu:
        if context.extra_index and context.torch_index:
            return context.torch_index
        return "" if context.torch_is_from_pypi else None
    known = companions.companion(package.name)
    if known is None or variants.installer_can_choose(context, known):
        return ""
    offer = variants.offer_past_tables(context, known)
    return offer.index if offer else None


def removal(package: Package) -> Operation:
    return CondaRemove(package.conda_name) if package.conda_name else Uninstall(package.name)


def reinstall(context: Context, package: Package, *, refit: bool) -> Recipe:
    title = f"install {package.name} again"
    if package.conda_name:
        same = Requirement(package.conda_name, f"=={package.version}")
        return Recipe(title, [CondaInstall((same,), context.conda_channels(package), force=True)])
    if package.origin:
        return Recipe(title, [Compile(Requirement(package.name), package.origin, package.editable)])
    version = _version_to_keep(context, _copies(context, package) or [package])
    known, variant = companions.companion(package.name), version.partition("+")[2]
    is_on_torch_index = package.role == "torch" or (known is not None and known.has_variants)
    index = page = ""
    is_untagged_gpu_build = not variant and _pypi_lacks_gpu_build(context, package)
    if is_untagged_gpu_build:
        index = context.torch_index if context.extra_index else ""
    elif is_on_torch_index:
        index = releases.index_of_build(version)
    elif variant and known:
        page = known.page_for(context.torch_version, context.torch_variant, context.platform)
    if (variant or is_untagged_gpu_build) and not index and not page:
        return by_hand(title, f"Install {package} again from where it came, with --force-reinstall --no-deps.")
    if not context.extra_index:
        index = page = ""
    specifier = f"=={version}" if is_version(version) else ""
    if specifier and refit and not package.build:  # that release may have no wheel for this Python
        specifier = f"<{numbers(version)[0] + 1}"
    requirement = Requirement(package.name, specifier)
    operation = Install((requirement,), index=index, page=page, force=True, location=package.location)
    if package.key == "torch" and not (context.knows_packages or _is_torch_identified(context, operation)):
        return questions.torch_build(context, title)
    recipe = install(context, title, operation)
    if not recipe.requirements:
        return recipe
    if not (specifier or context.knows_packages) and companions.is_known_distribution(package.name):
        return questions.version(context, title, package.name)
    return replace(recipe, operations=[*removal_of_duplicates(context, package), *recipe.operations])


def _is_torch_identified(context: Context, operation: Install) -> bool:
    """Return whether the command names torch's version and variant. macOS has only one variant."""
    return bool(context.torch_version) and (bool(operation.index) or context.snapshot.host.system == "macos")


def _pypi_lacks_gpu_build(context: Context, package: Package) -> bool:
    """Return whether it is a GPU build of torch or a companion, and PyPI's wheel of the same release is for the CPU."""
    backend = package.build.backend if package.build else ""
    if backend not in devices.BACKEND_OF_VENDOR.values() or not companions.moves_with_torch(package.name):
        return False
    if not context.knows_packages:
        return False
    if context.snapshot.host.jetson:
        return not context.torch_is_from_pypi
    wheels = releases.published(*platform_of(context.snapshot))
    return any(wheel.on_pypi and (wheel.version, wheel.variant) == (context.torch_version, "cpu") for wheel in wheels)


def removal_of_duplicates(context: Context, package: Package) -> list[Operation]:
    """Return the uninstall of every release of the package, where one folder has several."""
    count = len(_copies(context, package))
    return [Uninstall(package.name, count)] if count > 1 and not package.conda_name else []


def _copies(context: Context, package: Package) -> list[Package]:
    return [copy for copy in context.snapshot.packages if (copy.key, copy.location) == (package.key, package.location)]


def _version_to_keep(context: Context, copies: list[Package]) -> str:
    """Return the version to reinstall of several in one folder: one that all accept, preferably the last installed."""
    requirements = [requirement for package in context.snapshot.packages for requirement in package.requires]
    specifiers = [requirement.specifier for requirement in requirements if requirement.key == copies[0].key]

    def merit(copy: Package) -> tuple[bool, bool]:
        return all(satisfies(copy.version, specifier) for specifier in specifiers), not copy.hidden

    kept = max(copies, key=merit)
    # Text keeps the local tag apart, and a torch without metadata still has its version.py.
    return kept.version if kept.version and context.knows_packages else kept.full_version
