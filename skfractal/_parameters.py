"""Checks of parameters, with messages that say what is allowed, and their shared documentation."""

from collections.abc import Callable, Sized
from inspect import cleandoc
from math import inf, isfinite
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

Sides = int | tuple[int, int]
"""The side of a square, or a height and a width."""

MISSING_LABELS = ("nan", "None", "<NA>", "NaT")
"""What the missing values of Python, NumPy and pandas become as text."""
C = TypeVar("C", bound=type)


def check_choice(value: object, name: str, choices: tuple[object, ...]) -> None:
    """Refuse anything but one of a few words, or a flag."""
    if not (isinstance(value, str | bool | np.bool_ | None) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_number(
    value: object,
    name: str,
    low: float = -inf,
    high: float = inf,
    *,
    whole: bool = False,
    exclusive: bool = False,
    optional: bool = False,
) -> None:
    """Refuse anything but a finite number from ``low`` to ``high``; None too, if optional."""
    if value is None and optional:
        return
    number: Any = value
    is_number = type(value) is int or isinstance(value, Integral if whole else Real)
    if is_number and not isinstance(value, bool) and isfinite(number):
        inside = low < number < high if exclusive else low <= number <= high
        if inside:
            return
    words = ("above", "below") if exclusive else ("at least", "at most")
    bounds = [
        f"{word} {end:,}" for word, end in zip(words, (low, high), strict=True) if isfinite(end)
    ]
    allowed = ", ".join(["a whole number" if whole else "a finite number", *bounds])
    raise ValueError(f"{name} must be {'None or ' * optional}{allowed}; got {value!r}")


def as_numbers(values: ArrayLike, name: str, low: float, high: float, most: int) -> np.ndarray:
    """Return one number, or a sequence of at most ``most`` distinct ones, as a float array."""
    allowed = f"{name} must be 1 to {most:,} distinct numbers from {low:,} to {high:,}"
    try:
        count = len(values) if isinstance(values, Sized) else 1
        numbers = np.array(values if count <= most else [], dtype=np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise ValueError(f"{allowed}; got {values!r}") from None
    if numbers.ndim != 1 or not numbers.size:
        raise ValueError(f"{allowed} in a flat sequence; got {count:,} entries")
    outside = ~((numbers >= low) & (numbers <= high))
    if outside.any():
        raise ValueError(f"{allowed}; got {numbers[outside][0]:g}")
    if len(np.unique(numbers)) < len(numbers):
        raise ValueError(f"{allowed}; got repeats in {values!r}")
    return numbers


def as_shape(value: object, name: str, least: int = 1) -> tuple[int, int]:
    """Return a side, or a height and a width, as a pair."""
    pair = tuple(value) if np.iterable(value) else (value, value)
    if len(pair) != 2 or not all(isinstance(n, Integral) and int(n) >= least for n in pair):
        raise ValueError(
            f"{name} must be one or two whole numbers, at least {least}; got {value!r}"
        )
    return int(pair[0]), int(pair[1])


def as_group_codes(groups: ArrayLike, n_samples: int) -> np.ndarray:
    """Number the groups from 0, whatever their labels are."""
    labels = np.asarray(groups)
    if labels.shape not in ((n_samples,), (n_samples, 1)):
        raise ValueError(f"groups must be {n_samples} labels, one a row; got shape {labels.shape}")
    names = labels.ravel().astype(str)
    missing = np.isin(names, MISSING_LABELS)
    if missing.any():
        raise ValueError(f"groups has no label in row {missing.argmax()}")
    return np.unique(names if labels.dtype == object else labels.ravel(), return_inverse=True)[1]


def with_shared_doc(**passages: str) -> Callable[[C], C]:
    """Fill the ``{name}`` placeholders of a class's docstring."""

    def fill(cls: C) -> C:
        cls.__doc__ = cleandoc(cls.__doc__ or "")
        for name, passage in passages.items():
            cls.__doc__ = cls.__doc__.replace(f"{{{name}}}", passage)
        return cls

    return fill
