"""What is known of versions that must go together, beyond what their metadata declares."""

from __future__ import annotations

from torchdoctor.knowledge import name_history, releases, table
from torchdoctor.model.names import canonical, numbers
from torchdoctor.model.packages import Requirement


def last_with(name: str) -> Requirement | None:
    """The releases that still have a module or a symbol that the latest ones lack."""
    history = name_history.of_module(name)
    if history and history.spans[-1].dropped_in:
        return Requirement(history.provider, f"<{history.spans[-1].dropped_in}")
    return last_with_symbol(name)


def last_with_symbol(symbol: str) -> Requirement | None:
    for prefix, requirement in table("constraints")["last_with_symbol_prefix"].items():
        if symbol.startswith(prefix):
            return Requirement.parse(requirement)
    return None


def are_released_together(user: str, provider: str) -> bool:
    """Whether each release series of the user works only with the provider's series of the same number."""
    return [canonical(user), canonical(provider)] in table("constraints")["released_together"]


def pins_its_torch(name: str) -> bool:
    """Whether its own requirements name the one torch that it works with."""
    return canonical(name) in table("constraints")["pins_its_torch"]


def only_adds_names(name: str) -> bool:
    """Whether a name that it lacks is sure to be in a newer release."""
    return canonical(name) in table("constraints")["only_adds_names"]


def may_link_torch(name: str) -> bool:
    return canonical(name) not in table("constraints")["does_not_link_torch"].split()


def is_in_every_release(dotted_name: str) -> bool:
    """Known only for modules that several distributions install, which can leave them empty."""
    return dotted_name in table("constraints")["in_every_release"].split()


def is_module_of_every_release(module: str) -> bool:
    """Return whether every release that people still use has this module."""
    return module in table("constraints")["modules_of_every_release"].split()


def of_torch(version: str, system: str) -> list[Requirement]:
    """What a torch release needs and does not declare."""
    return [] if releases.supports_numpy2(version, system) else [Requirement("numpy", "<2")]


def libstdcxx_with(symbol_version: str) -> Requirement:
    """conda's libstdc++ that has a symbol version such as GLIBCXX_3.4.30."""
    family = symbol_version.partition("_")[0]
    rows = table("constraints")["first_gcc_with"]
    enough = [gcc for row, gcc in rows.items() if row.startswith(family) and numbers(row) >= numbers(symbol_version)]
    return Requirement("libstdcxx-ng", f">={min(enough, default=max(rows.values()))}", conda=True)
