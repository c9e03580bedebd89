"""An image as a float32 surface, with NaN where it is hidden, at finer and coarser scales."""

from typing import Any, NamedTuple

import numpy as np

from skfractal._kernels.octaves.blocks import BLOCK, MARGIN, SURROUNDINGS
from skfractal._kernels.stack import Stack, refuse
from skfractal._runtime.lanes import LANE_NUMBERS, LANES, lane_kernel, lanes, loop

_PADDING = BLOCK * LANES
_MOST_EXPONENT = 60  # a span beyond this power of two is scaled before it is rounded to float32


class Stretch(NamedTuple):
    """Each image is ``low + unit × surface``, and its surface lies between 0 and 1."""

    low: np.ndarray
    unit: np.ndarray
    """A power of two, so that dividing by it rounds nothing."""

    @classmethod
    def between(cls, low: np.ndarray, high: np.ndarray) -> "Stretch":
        with np.errstate(over="ignore"):
            span = high - low
        refuse(span >= 2.0**1023, "its values are too far apart to be subtracted")
        return cls(low, np.ldexp(1.0, np.frexp(span)[1].clip(-1022)))


class Level:
    """Images at one pixel size. What is measured is the whole blocks inside their margin."""

    def __init__(self, surface: np.ndarray, masked: bool) -> None:
        self.masked = masked
        self.unfilled = surface if masked else None
        # Scattered hidden pixels would otherwise spoil nearly every window.
        self.filled = _without_gaps(_without_gaps(surface)) if masked else surface

        count, height, width = len(surface), surface.shape[1], surface.shape[2] - _PADDING
        self.n_rows, self.n_columns = n_blocks(height), n_blocks(width)
        self._halved = new_surface(count, height // 2, width // 2)
        _halve(self.filled, 0, height // 2, width // 2, 0, self._halved)
        shape = count, self.n_rows + 2 * SURROUNDINGS, self.n_columns + 2 * SURROUNDINGS + LANES
        self.block_means = np.full(shape, np.nan, np.float32)
        _halve(
            self._halved, MARGIN // 2, self.n_rows, self.n_columns, SURROUNDINGS, self.block_means
        )

    @classmethod
    def finest(cls, stack: Stack, stretch: Stretch) -> "Level":
        """Take the offset away before rounding to float32, so that it costs no digits."""
        surface = new_surface(*stack.pixels.shape)
        inside = surface[..., :-_PADDING]
        pixels, low, scale = (
            stack.pixels,
            stretch.low[:, None, None],
            1 / stretch.unit[:, None, None],
        )
        with np.errstate(over="ignore"):  # under a mask
            if abs(np.log2(scale)).max() > _MOST_EXPONENT:
                pixels, low, scale = pixels * scale, low * scale, np.ones(1)
            np.subtract(pixels, low.astype(np.promote_types(pixels.dtype, np.float32)), out=inside)
            inside *= scale.astype(np.float32)
        if stack.visible is not None:
            np.copyto(inside, np.nan, where=stack.visible == 0)
        return cls(surface, stack.visible is not None)

    def coarser(self) -> "Level":
        """Return the means of whole 2 × 2 boxes."""
        return Level(self._halved, self.masked)


def n_blocks(side: Any) -> Any:
    """Count the whole blocks that fit inside the margins."""
    return (side - 2 * MARGIN) // BLOCK


def new_surface(count: int, height: int, width: int) -> np.ndarray:
    """Return room for surfaces, with each row padded by NaN for the last lanes to read."""
    surface = np.empty((count, height, width + _PADDING), np.float32)
    surface[..., width:] = np.nan
    return surface


def _without_gaps(surface: np.ndarray) -> np.ndarray:
    count, height, padded_width = surface.shape
    width = padded_width - _PADDING
    framed = new_surface(count, height + 2, width + 1)
    framed[:, 0] = framed[:, -1] = framed[..., 0] = np.nan
    framed[:, 1:-1, 1 : width + 1] = surface[..., :width]
    filled = new_surface(count, height, width)
    _fill_gaps(framed, width, filled)
    return filled


@lane_kernel
def _fill_gaps(framed: Any, width: Any, filled: Any) -> None:
    """Give each hidden pixel the mean of the pairs of neighbours that face each other across it.

    That is exact on a slope, and adds nothing along the straight edge of a mask.
    """
    for image in loop(filled.shape[0]):
        for y in loop(filled.shape[1]):
            for x in loop(width, LANES):
                total: Any = 0
                count: Any = 0
                for i, j in ((0, 0), (0, 1), (0, 2), (1, 0)):
                    pair = framed[image, y + i, lanes(x + j)]
                    pair = pair + framed[image, y + 2 - i, lanes(x + 2 - j)]
                    total = total + np.where(np.isnan(pair), 0, pair)
                    count = count + np.where(np.isnan(pair), 0, 2)
                pixel = framed[image, y + 1, lanes(x + 1)]
                filled[image, y, lanes(x)] = np.where(np.isnan(pixel), total / count, pixel)


@lane_kernel
def _halve(surface: Any, start: Any, height: Any, width: Any, border: Any, means: Any) -> None:
    """Write the means of 2 × 2 boxes, from row and column ``start`` on, inside a border."""
    for image in loop(surface.shape[0]):
        for y in loop(height):
            for x in loop(width, LANES):
                run = lanes(start + 2 * x, 2 * LANES)
                rows = surface[image, start + 2 * y, run] + surface[image, start + 2 * y + 1, run]
                mean = np.where(x + LANE_NUMBERS < width, (rows[::2] + rows[1::2]) * 0.25, np.nan)
                means[image, border + y, lanes(border + x)] = mean
