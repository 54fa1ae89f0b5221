"""Compile an extension against the installed torch."""

from __future__ import annotations

from torchdoctor.knowledge import companions, devices
from torchdoctor.knowledge.companions import Companion
from torchdoctor.model.names import is_version, public
from torchdoctor.model.packages import Need, Package
from torchdoctor.model.report import Manual
from torchdoctor.planning import system
from torchdoctor.planning.actions import Action, Install, Prerequisite, Recipe, Uninstall
from torchdoctor.planning.packages import Context
from torchdoctor.rules.toolchain import obstacles

_BUILD_TOOLS = ("setuptools", "wheel", "ninja")


def can_compile(package: Package) -> bool:
    """Whether its source is to be had: a wheel that is tagged plain `linux` was compiled from it, by someone."""
    known = companions.companion(package.name)
    return bool(package.source or (known and known.sdist) or any("-linux_" in tag for tag in package.tags))


def compile_here(context: Context, package: Package) -> Recipe:
    snapshot, torch = context.snapshot, context.torch_build
    known = companions.companion(package.name) or Companion(package.name)
    if not can_compile(package):
        text = (
            f"Get a build of {package.name} for this torch and system from its makers, "
            "or compile it from its source with `pip install --no-build-isolation`."
        )
        return Recipe(
            f"replace {package.name}", [Manual(text + f" Or remove it: {known.optional}." * bool(known.optional))]
        )
    gpus = [gpu for gpu in snapshot.hardware.gpus if devices.BACKEND_OF_VENDOR.get(gpu.vendor) == torch.backend]
    uses_torch = package.build is not None or not snapshot.examined
    for_gpu = (
        uses_torch
        and torch.backend in ("cuda", "rocm")
        and (bool(gpus) or known.needs_gpu or not snapshot.hardware.surveyed)
    )
    found = list(obstacles(snapshot, torch, for_gpu=for_gpu))
    context.obstacles += found
    env = dict(known.gpu_build if for_gpu else known.cpu_build if torch.backend else {})
    if for_gpu and (archs := sorted({gpu.arch for gpu in gpus if gpu.arch})):
        if torch.backend == "cuda":
            env["TORCH_CUDA_ARCH_LIST"] = ";".join(f"{arch[3:-1]}.{arch[-1]}" for arch in archs)
        else:
            env["PYTORCH_ROCM_ARCH"] = ";".join(archs)
    is_alias = package.key in known.aliases
    pin = f"=={public(package.version)}" if is_version(package.version) and not is_alias else ""
    wanted = {Need.parse(each).name: each for each in (*_BUILD_TOOLS[: 2 + uses_torch], *known.build_needs)}
    tools = [each for name, each in wanted.items() if each != name or not snapshot.package(name)]
    actions: list[Action] = [Prerequisite(system.provide_tool(snapshot, each.tool, torch)) for each in found]
    actions += [Uninstall(package.name)] * is_alias + [Install(tuple(tools))] * bool(tools)
    target = (
        (("-e", package.source) if package.editable else (package.source,)) if package.source else (known.name + pin,)
    )
    actions.append(Install(target, force=True, compile=True, env=env, location=package.location * (not package.source)))
    notes = [
        "Compiling takes some minutes."
        + " First delete any `build` folder that an earlier build left there." * bool(package.source)
    ]
    device = "" if not known.cpu_build or not torch.backend else f" for {torch.label}" if for_gpu else " for the CPU"
    return Recipe(f"compile {known.name}{device} {'against this torch' if uses_torch else 'here'}", actions, notes)
