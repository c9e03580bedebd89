"""What kernels are given, and how they say that some of it cannot be measured."""

from math import frexp, prod
from typing import NamedTuple

import numpy as np

from skfractal._kernels.brightness import brightness, weigh_8_bit_rgb

MAX_PIXELS = 2**30
MAX_PAGE_PIXELS = 2**28
"""For one page of a file, which may be tiny on disk and is decoded whole, in several copies."""

Sizes = tuple[float, ...] | np.ndarray


class Stack(NamedTuple):
    """Finite images, signals or volumes of one shape, in read-only C-ordered arrays."""

    pixels: np.ndarray
    """(n, *shape) of uint8, uint16, float32 or float64, and 0 wherever an image is masked.

    Colour has one more axis, of bands. Most kernels take only what ``grey`` returns.
    """
    visible: np.ndarray | None = None
    """(n, *shape) of uint8, 1 where an image is not masked; None if no image is."""
    white: float | None = None
    """The value of full brightness, where the original dtype tells it: 1 for bool."""
    n_bands: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of each image."""
        return self.pixels.shape[1 : -1 if self.n_bands > 1 else None]

    @property
    def is_binary(self) -> bool:
        return self.white == 1

    def grey(self) -> "Stack":
        """Return the brightness of the images. Colour is weighed into float64."""
        if self.n_bands == 1:
            return self
        # The brightness of a colour image is no shape, even if each band is.
        white = None if self.is_binary else self.white
        if self.n_bands == 3 and self.pixels.dtype == np.uint8:
            grey = np.empty(self.pixels.shape[:-1])
            weigh_8_bit_rgb(frozen(self.pixels).reshape(-1), grey.reshape(-1))
        else:
            grey = brightness(self.pixels)
        return Stack(frozen(grey), self.visible, white)

    def areas(self) -> np.ndarray:
        """Count the visible pixels of each image."""
        if self.visible is None:
            return np.full(len(self.pixels), prod(self.shape), np.int64)
        return np.array([np.count_nonzero(visible) for visible in self.visible], np.int64)


class Unmeasurable(ValueError):
    """Some images of a stack cannot be measured; the others can, without them."""

    def __init__(self, cause: str, at_fault: np.ndarray | None = None) -> None:
        super().__init__(cause)
        self.at_fault = at_fault


def refuse(at_fault: np.ndarray, cause: str) -> None:
    """Report the images whose flag is true. A plain ValueError would blame them all."""
    if at_fault.any():
        raise Unmeasurable(cause, at_fault)


def refuse_by_size(at_fault: np.ndarray, r: Sizes, cause: str) -> None:
    """Report images by flags of shape (n, sizes). The cause has a field for the size."""
    if at_fault.any():
        first = int(at_fault.any(axis=0).argmax())
        refuse(at_fault[:, first], cause.format(size=f"{r[first]:g}"))


def frozen(array: np.ndarray, dtype: type | None = None) -> np.ndarray:
    """Return a read-only C-ordered view: numba compiles again for each layout and writability."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def check_pixel_count(*shape: int, limit: int = MAX_PIXELS) -> None:
    """Refuse an image past the stated limit."""
    if prod(map(int, shape)) > limit:
        sides = " × ".join(f"{side:,}" for side in shape)
        raise ValueError(f"{sides} pixels is past the limit of {limit:,}")


def unit_scale(magnitude: float) -> float:
    """Return the power of two that brings a magnitude near 1, exactly, so that squares fit."""
    return 2.0 ** min(-frexp(magnitude)[1], 1000)
