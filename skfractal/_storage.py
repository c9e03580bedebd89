"""How estimators are pickled, so that every later release can open them."""

import re
import sys
import warnings
from importlib import import_module
from typing import Any, SupportsIndex

from sklearn.base import BaseEstimator

from skfractal._version import __version__

State = dict[str, Any]

_PUBLIC_PACKAGES = "skfractal", "skfractal.fractography"


class StoredByPublicName:
    """Is pickled under its public name, so that the file that defines it may move."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple:
        name = type(self).__name__
        for package in _PUBLIC_PACKAGES:
            if getattr(sys.modules.get(package), name, None) is type(self):
                return _blank_instance, (package, name), self.__getstate__()
        return super().__reduce_ex__(protocol)  # a user's subclass


class StoredEstimator(StoredByPublicName, BaseEstimator):
    """An estimator whose pickle records the version that made it."""

    def __getstate__(self) -> State:
        return {**super().__getstate__(), "_skfractal_version": __version__}

    def __setstate__(self, state: State) -> None:
        from skfractal._migrations import migrate  # which imports the estimators

        state = dict(state)
        version = state.pop("_skfractal_version", None)
        if version is not None and _release(version) > _release(__version__):
            message = f"This model was stored by skfractal {version}, and this is {__version__}"
            warnings.warn(f"{message}; it may give wrong results until you upgrade", stacklevel=2)
        migrate(type(self), state, version and "{}.{}".format(*_release(version)))
        super().__setstate__(state)


def _blank_instance(package: str, name: str) -> object:
    """Make an instance of a public class with no state yet, wherever it is defined today."""
    return object.__new__(getattr(import_module(package), name))


_blank_instance.__module__ = "skfractal"  # pickles name it there, so that this file may move


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]
