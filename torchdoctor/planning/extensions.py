"""Keep torch, and get the build of an extension that goes with it."""

from __future__ import annotations

from dataclasses import replace

from torchdoctor.knowledge import companions, releases
from torchdoctor.knowledge.companions import Companion
from torchdoctor.knowledge.specifiers import satisfies
from torchdoctor.model import paths
from torchdoctor.model.failure import LoadFailure
from torchdoctor.model.names import canonical, is_name, numbers, series
from torchdoctor.model.packages import Package, Requirement
from torchdoctor.model.report import Manual
from torchdoctor.planning import compiling, questions, recipes, torch_install, variants
from torchdoctor.planning.context import Context
from torchdoctor.planning.operations import CondaInstall, CondaRemove, Install, Operation, Recipe, Uninstall, by_hand
from torchdoctor.planning.variants import Offer


def match(context: Context, package: Package) -> Recipe:
    if not is_name(package.name):
        return by_hand(
            "reinstall the extension to match torch",
            "Find the extension in the traceback, and install it from the same place as torch, for the same version.",
        )
    known = companions.companion(package.name) or Companion(package.name)
    if checkout := _checkout_in_text(context, package):
        package = replace(package, source=checkout, editable=True)
    if package.origin:
        return compiling.compile_here(context, package)
    if context.torch_is_from_conda and (package.conda_name or _is_on_torchs_channel(context, known)):
        return _from_conda(context, package, known)
    if known.needs_gpu and context.torch_build.backend == "cpu":
        return Recipe(f"remove {package.name}, which has no CPU build", [recipes.removal(package)])
    if not compiling.can_compile(package) and (source := companions.source_of(package.name)):
        return by_hand(f"replace {package.name}", source)
    recipe = _from_page(context, package, known) or _from_table(context, package, known)
    recipe = recipe or _without_table(context, package, known)
    if package.conda_name and any(isinstance(operation, Install) for operation in recipe.operations):
        recipe.operations.insert(0, recipes.removal(package))  # torch is pip's, so its extension must be too
    return recipe


def _checkout_in_text(context: Context, package: Package) -> str:
    """Return the source tree in which pasted text shows the package's binary, as in /src/vllm/vllm/_C.so."""
    if context.knows_packages:
        return ""
    for failure in context.snapshot.failures_of(LoadFailure):
        folder = paths.parent(failure.needed_by)
        is_in_place = paths.is_absolute(folder) and canonical(paths.basename(folder)) == package.key
        if is_in_place and canonical(paths.basename(paths.parent(folder))) == package.key:
            return "" if paths.split_site(folder)[0] else paths.parent(folder)
    return ""


def install_fitting(context: Context, requirement: Requirement) -> Recipe | None:
    """Return a recipe for a companion of which the installer would choose the wrong build, and else None."""
    known, package = companions.companion(requirement.name), context.package(requirement.name)
    if known is None or requirement.conda or package.conda_name or variants.installer_can_choose(context, known):
        return None
    tabled = known.specifier_for(context.torch_version)
    if tabled:
        is_narrowed = requirement.specifier and not tabled.startswith("==")
        specifier = f"{tabled},{requirement.specifier}" if is_narrowed else tabled
        offer = variants.offer_for(context, known, specifier)
    else:
        specifier = requirement.specifier
        offer = variants.offer_past_tables(context, known)
    if offer is None:
        return _without_build(context, package, known, specifier)
    wanted = replace(requirement, specifier=offer.specifier or specifier)
    install = Install((wanted,), holds=context.hold_torch, index=offer.index, location=package.location)
    recipe = recipes.install(context, f"install {wanted}", install)
    if recipe.requirements:
        _add_from_torch_index(recipe, context, known)
    return recipe


def _is_on_torchs_channel(context: Context, known: Companion) -> bool:
    """Return whether the conda channel of the installed torch has this companion.

    The table has conda-forge's names, and its builds fit only its own torch.
    """
    return bool(known.conda) and (known.on_torch_index or context.conda_channels(None)[0].endswith("conda-forge"))


def _from_conda(context: Context, package: Package, known: Companion) -> Recipe:
    requirements = [Requirement(package.conda_name or known.conda)]
    if context.torch_version and not known.ended:
        requirements.append(Requirement("pytorch", f"=={context.torch_version}"))
    # conda would take the wrong build as meeting the request, and does nothing for a package that it still lists.
    install = CondaInstall(tuple(requirements), context.conda_channels(package))
    operations: list[Operation] = [recipes.removal(package), install]
    if package.replaced_conda_name:
        operations.insert(1, CondaRemove(package.replaced_conda_name))
    return Recipe(f"install conda's {requirements[0]} for its pytorch", operations)


def _from_page(context: Context, package: Package, known: Companion) -> Recipe | None:
    page = known.page_for(context.torch_version, context.torch_variant, context.platform)
    if not page or not context.extra_index:
        return None
    operations: list[Operation] = [
        Install((Requirement(known.name),), page=page, force=True, location=package.location)
    ]
    if package.key in known.aliases:
        operations.insert(0, Uninstall(package.name))
    build = f"torch {series(context.torch_version)} and {context.torch_build.label}"
    return Recipe(f"install {known.name}'s build for {build}", operations)


def _from_table(context: Context, package: Package, known: Companion) -> Recipe | None:
    specifier = "" if context.torch_is_from_conda else known.specifier_for(context.torch_version)
    if not specifier:
        return None
    offer = variants.offer_for(context, known, specifier)
    if offer is None:
        return _without_build(context, package, known, specifier)
    # The right release of the wrong build would satisfy the installer, and be left in place.
    is_same_release = satisfies(package.version, offer.specifier)
    if is_same_release and package.version and not _is_other_build(context, package, known, offer):
        return Recipe() if context.new_torch else None
    requirement = Requirement(known.name, offer.specifier, extras=tuple(known.extras))
    extras_need_pages = numbers(context.torch_version) < numbers(known.extras_on_pypi_from)
    install = Install(
        (replace(requirement, extras=()) if extras_need_pages else requirement,),
        holds=() if is_same_release else context.hold_torch,
        index=offer.index,
        force=is_same_release,
        location=package.location,
    )
    title = f"install the {known.name} that goes with torch {context.torch_version}"
    if context.torch_build.backend:
        title += f" for {context.torch_build.label}"
    recipe = recipes.install(context, title, install)
    if not recipe.requirements:
        return recipe
    _add_from_torch_index(recipe, context, known)
    if extras_need_pages:
        pages = " ".join(f"--find-links {page}" for page in known.extras_pages)
        recipe.operations.append(Manual(f"Then install `{requirement}` with {pages}: PyPI lacks what that needs."))
    return recipe


def _add_from_torch_index(recipe: Recipe, context: Context, known: Companion) -> None:
    """Add what parts of the package need and only PyTorch's index has. The package imports without it."""
    names = [name for name, first in known.needs_from_index.items() if numbers(context.torch_version) >= numbers(first)]
    if names and context.extra_index and context.torch_index:
        wanted = tuple(map(Requirement, names))
        recipe.operations.append(Install(wanted, holds=context.hold_torch, index=context.torch_index, upgrade=True))
    elif names:
        recipe.notes.append(f"{known.name} also needs {' and '.join(names)}, built for this torch. PyPI's is empty.")


def _is_other_build(context: Context, package: Package, known: Companion, offer: Offer) -> bool:
    """Return whether the offer may differ from the installed build of the same release."""
    if known.on_torch_index or offer.index:
        return True
    if not known.has_variants or package.build is None:
        return False
    build, torch = package.build, context.torch_build
    return build.backend != torch.backend or numbers(build.runtime)[:1] != numbers(torch.runtime)[:1]


def _without_build(context: Context, package: Package, known: Companion, specifier: str = "") -> Recipe:
    """Return a recipe for when no published build is known to fit this torch, or the plan may not name its index."""
    if known.sdist:
        release = specifier.removeprefix("==") if specifier.startswith("==") else ""
        return compiling.compile_here(context, replace(package, version=release))
    wanted, torch = known.name + specifier, f"torch {context.torch_version} for {context.torch_build.label}"
    if not context.torch_index and not context.torch_is_from_pypi:
        text = f"This torch is no build that torchdoctor's tables know. Get {wanted} from the place that it came from"
    elif not context.extra_index:
        text = f"The configured index has no {wanted} that fits {torch}. Ask for one to be mirrored"
    else:
        text = f"No {wanted} is published for {torch} with this Python on {context.platform}. Do without it"
    return by_hand(f"replace {known.name}", f"{text}, or compile it from its source with --no-build-isolation.")


def _without_table(context: Context, package: Package, known: Companion) -> Recipe:
    version = context.torch_version
    if known.for_torch and not known.ended and not version:
        index = releases.index_of(context.torch_variant) if context.torch_build.runtime and context.extra_index else ""
        aim = f"Its builds for {context.torch_build.label} are at {index}." if index and known.has_variants else ""
        return questions.ask(context, f"install the {known.name} that goes with this torch", "torch's version", aim)
    is_torch_known = context.knows_packages or bool(version and context.torch_build.backend)
    if known.pages and context.extra_index and not is_torch_known:
        return questions.torch_page(context, known)
    pins = [pin for pin in package.requires if pin.name == "torch" and not satisfies(version, pin.specifier)]
    if context.new_torch and not pins and torch_install.unmet_pins(context, package):
        return Recipe()  # torch was chosen to meet its pin
    is_past_tables = bool(releases.last_before(version))
    has_source = compiling.can_compile(package)
    resolver_can_tell = bool(pins) or (known.on_torch_index and is_past_tables)
    if resolver_can_tell and not has_source and not context.torch_is_from_conda:
        recipe = _by_resolver(context, package, known)
    elif known.ended_before(version) and not has_source:
        return _ended(known)
    else:
        recipe = compiling.compile_here(context, package)
        if known.pages and version and recipe.requirements:
            recipe.notes.insert(0, _why_no_page(context, known))
    if is_past_tables:
        recipe.notes.append(f"torch {version} is newer than torchdoctor's tables.")
    return recipe


def _by_resolver(context: Context, package: Package, known: Companion) -> Recipe:
    offer = variants.offer_past_tables(context, known)
    if offer is None:
        return _without_build(context, package, known)
    install = Install(
        (Requirement(known.name),), holds=context.hold_torch, index=offer.index, upgrade=True, location=package.location
    )
    recipe = recipes.install(
        context, f"let the installer find a {known.name} for torch {context.torch_version}", install
    )
    # An upgrade would leave the newest release in place, though it is for another variant.
    if recipe.requirements and known.has_variants and package.version and (offer.index or context.new_torch):
        recipe.operations.insert(0, recipes.removal(package))
    return recipe


def _ended(known: Companion) -> Recipe:
    last = list(known.for_torch)[-1]
    return by_hand(
        f"use torch {last}, or do without {known.name}",
        f"{known.name} ended with torch {last}: make an environment with a Python that has that torch, "
        f"or remove {known.name}.",
    )


def _why_no_page(context: Context, known: Companion) -> str:
    if context.extra_index:
        return f"{known.pages} publishes no wheel of it for this torch."
    return f"{known.pages}'s wheels are not on the configured index."
