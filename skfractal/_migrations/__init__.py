"""Bring an estimator that an earlier release pickled up to date."""

from collections import defaultdict
from collections.abc import Callable
from importlib import import_module
from inspect import signature
from pkgutil import iter_modules
from typing import Any

State = dict[str, Any]
Migration = Callable[[State], None]

_MIGRATIONS: dict[tuple[str, str], list[Migration]] = defaultdict(list)
_RELEASES = ("0.1", "0.2")


def migration(release: str, *class_names: str) -> Callable[[Migration], Migration]:
    """Register a function that changes, in place, a state of ``release`` into one of the next."""

    def register(function: Migration) -> Migration:
        for name in class_names:
            _MIGRATIONS[release, name].append(function)
        return function

    return register


def migrate(cls: type, state: State, release: str | None) -> None:
    """Apply the migrations of each release since ``release``, those of base classes first."""
    release = release or "0.1"  # the only one that recorded no version
    if release not in _RELEASES:
        return
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    for name, parameter in signature(cls).parameters.items():
        if parameter.default is not parameter.empty:
            state.setdefault(name, parameter.default)
    for earlier in _RELEASES[_RELEASES.index(release) :]:
        for base in reversed(cls.__mro__):
            for function in _MIGRATIONS.get((earlier, base.__name__), ()):
                function(state)
    state.pop("_stored_by_0_1", None)
