"""Errors and warnings that name the image at fault."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

from skfractal._images.picture import Picture
from skfractal.io._read import UnreadableFile

_MOST_NAMED = 20


class ImageError(ValueError):
    """One image of a collection cannot be used."""

    def __init__(self, index: int, name: str, cause: str) -> None:
        super().__init__(index, name, cause)
        self.index, self.name, self.cause = index, name, cause

    def __str__(self) -> str:
        return f"{self.name}: {self.cause}"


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


class Fault(NamedTuple):
    """An error, and the image that it concerns. It may be raised, or set aside for a warning."""

    place: int
    """The image's index in X."""
    image: object
    error: Exception

    @property
    def name(self) -> str:
        source = self.image.source if isinstance(self.image, Picture) else self.image
        is_path = isinstance(source, str | os.PathLike)
        return f"Image {self.place} ({source!s:.500})" if is_path else f"Image {self.place}"

    @property
    def cause(self) -> str:
        if isinstance(self.error, UnreadableFile):
            return self.error.cause
        return getattr(self.error, "strerror", None) or str(self.error)

    def raise_error(self) -> NoReturn:
        error = self.error
        if isinstance(error, ValueError):
            raise ImageError(self.place, self.name, self.cause) from error
        if isinstance(error, OSError) and error.errno:
            raise type(error)(error.errno, f"{self.name}: {self.cause}", error.filename) from error
        error.add_note(self.name)
        raise error


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Say what a ValueError in the block is about, unless it names its own file."""
    try:
        yield
    except UnreadableFile:
        raise
    except ValueError as error:
        raise ValueError(f"{subject}: {error}") from error


def warn_of_faults(faults: dict[int, Fault], n_images: int) -> None:
    """Give one warning that names the images that were set aside, if any were."""
    if not faults:
        return
    places = sorted(faults)
    lines = [f"{len(faults):,} of {n_images:,} images cannot be measured, and get rows of NaN."]
    lines += [f"{faults[place].name}: {faults[place].cause}" for place in places[:_MOST_NAMED]]
    if len(places) > _MOST_NAMED:
        lines.append(f"Also images {', '.join(map(str, places[_MOST_NAMED:]))}")
    causes = {place: faults[place].cause for place in places}
    warnings.warn(BadImageWarning("\n".join(lines), causes), stacklevel=4)
