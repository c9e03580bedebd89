"""Errors and warnings that name the image at fault."""

import os
import warnings
from typing import Any, NoReturn

from skfractal._images.picture import Picture

_MOST_NAMED = 20


class ImageError(ValueError):
    """One image of a collection cannot be used."""


class BadImageWarning(UserWarning):
    """With ``on_error="nan"``, some images could not be measured.

    Attributes
    ----------
    causes : dict of int to str
        Why each of them could not, by its place in X.

    Examples
    --------
    >>> import warnings, numpy as np
    >>> from skfractal import Lacunarity
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always")
    ...     rows = Lacunarity(r=1, on_error="nan").fit_transform([np.eye(4), np.zeros((4, 4))])
    >>> list(caught[0].message.causes)
    [1]
    """

    def __init__(self, message: str, causes: dict[int, str] | None = None) -> None:
        super().__init__(message)
        self.causes = causes or {}


def name_of(index: int, image: Any) -> str:
    source = image.source if isinstance(image, Picture) else image
    is_path = isinstance(source, str | os.PathLike)
    return f"Image {index} ({os.fspath(source):.500})" if is_path else f"Image {index}"


def cause_of(error: Exception) -> str:
    """Return an error's message without the path that the readers put first."""
    message = getattr(error, "strerror", None) or str(error)
    return message.partition(": ")[2] if message.startswith("Cannot read ") else message


def raise_fault(index: int, image: Any, error: Exception) -> NoReturn:
    name = name_of(index, image)
    if isinstance(error, ValueError):
        raise ImageError(f"{name}: {cause_of(error)}") from error
    if isinstance(error, OSError) and error.errno:
        raise type(error)(error.errno, f"{name}: {error.strerror}", error.filename) from error
    error.add_note(name)
    raise error


def warn_of_faults(faults: dict[int, Exception], images: list[Any]) -> None:
    causes = {index: cause_of(faults[index]) for index in sorted(faults)}
    lines = [f"{name_of(i, images[i])}: {causes[i]}" for i in list(causes)[:_MOST_NAMED]]
    if len(causes) > _MOST_NAMED:
        lines.append(f"Also images {', '.join(map(str, list(causes)[_MOST_NAMED:]))}")
    head = f"{len(causes):,} of {len(images):,} images cannot be measured, and get rows of NaN."
    warnings.warn(BadImageWarning("\n".join([head, *lines]), causes), stacklevel=4)
