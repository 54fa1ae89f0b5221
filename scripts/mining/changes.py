"""From a History to the table that ships, which holds only what changed. name_history.py describes its form."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from mining.history import History, Presence
from mining.outlines import ANY_KEYWORD, WRAPPED
from mining.providers import Provider
from torchdoctor.model.names import numbers, series

_RUN = re.compile("1+")
_UNKNOWN = "?"


def table_of(provider: Provider, history: History) -> dict[str, Any]:
    everywhere = (1 << len(history.releases)) - 1
    modules = {module: found for module, found in history.modules.items() if not provider.is_exports_only(module)}
    changed = {module: _changed_names(history, module) for module in modules if not provider.is_unread(module)}
    return {
        "releases": history.releases,
        "modules": {module: _spans(history, found) for module, found in modules.items() if found != everywhere},
        "names": _grouped({module: _all_spans(history, names) for module, names in changed.items()}),
        "moved_modules": _moved_modules(history, modules),
        "moved_names": _grouped({module: _moved_names(history, module, names) for module, names in changed.items()}),
        "arguments": _grouped({function: _changed_arguments(history, function) for function in history.functions}),
    }


def _spans(history: History, presence: Presence) -> str:
    """`:1.2 1.4:2.0 2.1:`. Each span goes from the first release that has it to the first that does not."""
    spans = []
    for run in _RUN.finditer(f"{presence:b}"[::-1]):
        first = history.releases[run.start()] if run.start() else ""
        spans.append(f"{first}:{_dropped_in(history.releases, run.end())}")
    return " ".join(spans)


def _dropped_in(releases: list[str], position: int) -> str:
    """Where a series opens with releases that were yanked, the drop is counted from its start."""
    if position == len(releases):
        return ""
    last_with, first_without = releases[position - 1 : position + 1]
    if series(last_with) != series(first_without) and any(numbers(first_without)[2:]):
        return f"{series(first_without)}.0"
    return first_without


def _all_spans(history: History, names: Mapping[str, Presence]) -> dict[str, str]:
    return {name: _spans(history, presence) for name, presence in names.items()}


def _grouped(rows: Mapping[str, Mapping[str, str]]) -> dict[str, dict[str, str]]:
    """In each row, the names that have one value are written together under it. An empty row is left out."""
    table = {}
    for key, row in rows.items():
        by_value = defaultdict(list)
        for name in sorted(row):
            by_value[row[name]].append(name)
        if by_value:
            table[key] = {value: " ".join(names) for value, names in by_value.items()}
    return table


def _changed_names(history: History, module: str) -> dict[str, Presence]:
    """Those that came or went apart from their module."""
    offered = {name for name in history.offered[module] if not name.startswith("__")}
    found = {name: presence for name, presence in history.names[module].items() if name in offered}
    return {name: presence for name, presence in found.items() if presence != history.modules[module]}


def _changed_arguments(history: History, function: str) -> dict[str, str]:
    if any(part.startswith("_") and not part.startswith("__") for part in function.split(".")):
        return {}
    parameters = dict(history.parameters[function])
    takes_any, wrapped = parameters.pop(ANY_KEYWORD, 0), parameters.pop(WRAPPED, 0)
    changed = {}
    for name, presence in parameters.items():
        # One that moves into **kwargs is still taken, as a rule with a warning.
        while following := (presence << 1) & takes_any & ~presence:
            presence |= following
        if (presence << 1) & wrapped & ~presence:
            changed[name] = _UNKNOWN  # a decorator may have gone on taking it
        elif presence != history.functions[function]:
            changed[name] = _spans(history, presence)
    return changed


def _since_removal(history: History, presence: Presence) -> Presence:
    """The releases after the last that has it."""
    return (1 << len(history.releases)) - (1 << presence.bit_length())


def _new_home(history: History, module: str, name: str) -> str:
    """The plainest module that has had a function or class ever since this one lost it."""
    since = _since_removal(history, history.names[module][name])
    first_without = 1 << history.names[module][name].bit_length()
    definers = [other for other, presence in history.definitions.get(name, {}).items() if presence & first_without]
    if len(definers) != 1:  # with several, the name alone does not tell which is meant
        return ""
    parts = definers[0].split(".")
    for depth in range(1, len(parts) + 1):
        home = ".".join(parts[:depth])
        if history.names[home].get(name, 0) & since == since:
            return home
    return ""


def _moved_names(history: History, module: str, names: Mapping[str, Presence]) -> dict[str, str]:
    homes = {name: _new_home(history, module, name) for name in names}
    return {name: home for name, home in homes.items() if home and "._" not in home}


def _moved_modules(history: History, modules: Mapping[str, Presence]) -> dict[str, str]:
    heirs = {module: _heir(history, module) for module in modules}
    return {module: heir for module, heir in heirs.items() if heir}


def _heir(history: History, module: str) -> str:
    """The one module that has had most of a dropped module's functions and classes ever since."""
    since = _since_removal(history, history.modules[module])
    if not since:
        return ""
    names = _last_contents(history, module)
    counts: Counter[str] = Counter()
    for name in names:
        counts.update(other for other in history.definitions[name] if history.names[other][name] & since == since)
    heirs = [other for other, count in counts.items() if count > len(names) / 2]
    heirs = [heir for heir in heirs if "._" not in heir] or heirs
    return heirs[0] if len(heirs) == 1 else ""


def _last_contents(history: History, module: str) -> list[str]:
    """The public functions and classes of its last release: its own, or else those that it only passed on."""
    last = 1 << (history.modules[module].bit_length() - 1)
    names = [name for name, presence in history.names[module].items() if presence & last and not name.startswith("_")]
    names = [name for name in names if name in history.offered[module] and name in history.definitions]
    return [name for name in names if history.definitions[name].get(module)] or names
