"""A short cut for the commonest input: bool or unsigned arrays that need no reading.

With thousands of small patches, the general way would take longer than measuring them.
"""

import os
from typing import Any, Self

import numpy as np
from xxhash import xxh3_128_digest

from skfractal._images.arrays import with_channels_last
from skfractal._images.margins import may_have_margin
from skfractal._images.pixels import Facts, layout_facts
from skfractal._images.reading import Reading
from skfractal._kernels.brightness import has_colour
from skfractal._runtime.cache import MEMORY, Measurements
from skfractal._runtime.keys import layout_seed

_PLAIN_DTYPES = np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(bool)


class PlainArray:
    """Stands in for a ``LazyPicture`` and for its ``Pixels``, and gives the same results."""

    __slots__ = ("_seed", "facts", "key", "nbytes", "values")
    file = pixel_size = visible = None

    def __init__(self, values: np.ndarray, facts: Facts, seed: int) -> None:
        self.values, self.facts, self._seed, self.nbytes = values, facts, seed, values.nbytes

    def open(self, reading_key: bytes) -> Self:
        digest = xxh3_128_digest(self.values, self._seed) if MEMORY.size else os.urandom(16)  # type: ignore[arg-type]
        self.key = reading_key + digest
        return self

    def find_facts(self, cache: Measurements) -> Facts:
        return self.facts

    def pixels(self) -> Self:
        return self


def plain_arrays(images: list[Any], reading: Reading) -> list[PlainArray | None]:
    """Return the short cut for each image that can take it, and None for the others."""
    found: list[PlainArray | None] = [None] * len(images)
    if reading.function or reading.normalization or reading.pixel_size:
        return found
    shape = dtype = layout = None
    for index, image in enumerate(images):
        if type(image) is np.ndarray and image.flags.c_contiguous:
            if image.shape != shape or image.dtype is not dtype:
                shape, dtype, layout = image.shape, image.dtype, _plain_layout(image, reading)
                is_bool, is_rgb = image.dtype == bool, image.ndim > reading.ndim
            if layout is None or (is_rgb and not has_colour(image)):
                continue
            if not (reading.strip_margins and may_have_margin(image)):
                found[index] = PlainArray(image.view(np.uint8) if is_bool else image, *layout)
    return found


def _plain_layout(image: np.ndarray, reading: Reading) -> tuple[Facts, int] | None:
    if image.dtype not in _PLAIN_DTYPES or image.shape[reading.ndim :] not in ((), (3,)):
        return None
    try:
        if with_channels_last(image, reading.ndim, reading.channel_axis) is not image:
            return None
    except ValueError:  # the general way will name the image
        return None
    return layout_facts(image.shape, image.dtype, reading.ndim), layout_seed(
        image.shape, image.dtype
    )
