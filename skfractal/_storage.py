"""How estimators are pickled, so that every later release can open them."""

import warnings
from inspect import signature
from typing import Any

from sklearn.base import BaseEstimator

from skfractal._migrations import migrate
from skfractal._version import __version__


class StoredEstimator(BaseEstimator):
    """An estimator whose pickle records the version that made it."""

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_skfractal_version": __version__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_skfractal_version", "0.1.0")  # the only release not to record it
        if _as_numbers(version) > _as_numbers(__version__):
            message = f"This model was stored by skfractal {version}, and this is {__version__}"
            warnings.warn(f"{message}; it may give wrong results until you upgrade", stacklevel=2)
        migrate(type(self), state, ".".join(version.split(".")[:2]))
        super().__setstate__(state)
        if version == "0.1.0":
            self._upgrade_from_0_1()

    def _upgrade_from_0_1(self) -> None:
        """Give parameters that 0.1.0 lacked their defaults. Subclasses add fitted state."""
        for name, parameter in signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty:
                self.__dict__.setdefault(name, parameter.default)


def _as_numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2]]
