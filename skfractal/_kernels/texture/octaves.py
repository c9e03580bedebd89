"""Images at each octave, as surfaces: float32 from 0 to 1, with NaN where they are hidden."""

from typing import NamedTuple

import numpy as np

from skfractal._kernels.stack import Stack, refuse
from skfractal._kernels.texture.blocks import BLOCK, MARGIN, SURROUNDINGS, each_index, total
from skfractal._runtime.lanes import LANE_NUMBERS, LANES, Array, Integer, lane_kernel, lanes

_PADDING = BLOCK * LANES
_WIDEST_SPAN = 2.0**60  # beyond this, or its inverse, values are scaled before they become float32


def pixel_size(octave: int) -> int:
    """Return the side of an octave's pixel. Octaves 0 and 1 differ only in smoothing."""
    return 2 ** max(octave - 1, 0)


def box_sides(octave: int) -> tuple[int, ...]:
    """Return the sides of the boxes that are compared with those of twice the side."""
    return (1, 2, 4, 8) if octave < 3 else (1, 2, 4)  # coarse octaves hold too few large boxes


def large_sides(octave: int) -> list[int]:
    """Return, in blocks, those of the ``box_sides`` that are made of whole blocks."""
    return [side // BLOCK for side in box_sides(octave) if side >= BLOCK]


def side_needed(octave: int) -> int:
    """Return the least side of an image in which the octave has room for its largest box."""
    return pixel_size(octave) * (2 * box_sides(octave)[-1] + 2 * MARGIN)


def check_room(shape: tuple[int, ...], octave: int, subject: str = "its shape") -> None:
    """Refuse a shape that is too small for the octave."""
    side = side_needed(octave)
    if min(shape) < side:
        advice = "; fit on images as small as this, or ask for fewer octaves"
        raise ValueError(
            f"{subject} is {shape}, and octave {octave} needs at least {side} × {side}"
            + (advice if min(shape) >= side_needed(0) else "")
        )


def n_blocks(side: int) -> int:
    """Count the whole blocks that fit inside the margins."""
    return (side - 2 * MARGIN) // BLOCK


class Stretch(NamedTuple):
    """Each image is ``low + unit × surface``, and its surface lies between 0 and 1."""

    low: np.ndarray
    unit: np.ndarray
    """A power of two, so that dividing by it rounds nothing."""

    @classmethod
    def between(cls, low: np.ndarray, high: np.ndarray) -> "Stretch":
        """Return the stretch of images with these least and greatest values."""
        refuse(high / 2 - low / 2 >= 2.0**1022, "its values are too far apart to be subtracted")
        return cls(low, np.ldexp(1.0, np.maximum(np.frexp(high - low)[1], -1022)))

    def apply(self, pixels: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return the surfaces. The offset goes before the rounding, so that it costs no digits."""
        out = np.empty(pixels.shape, np.float32) if out is None else out
        low, scale = self.low[:, None, None], 1 / self.unit[:, None, None]
        with np.errstate(over="ignore"):  # hidden pixels and hot ones lie outside the range
            if not all(1 / _WIDEST_SPAN < unit < _WIDEST_SPAN for unit in self.unit.tolist()):
                pixels, low, scale = pixels * scale, low * scale, np.ones(1)
            np.subtract(pixels, low.astype(np.promote_types(pixels.dtype, np.float32)), out=out)
            return np.multiply(out, scale.astype(np.float32), out=out)


def new_surface(count: int, height: int, width: int) -> np.ndarray:
    """Return room for surfaces, with each row padded by NaN for the last lanes to read."""
    surface = np.empty((count, height, width + _PADDING), np.float32)
    surface[..., width:] = np.nan
    return surface


class Level:
    """Surfaces at one pixel size. What is measured is the whole blocks inside their margin."""

    def __init__(self, surface: np.ndarray, masked: bool, size: int, n_images: int) -> None:
        self.size, self.n_images = size, n_images
        self.unfilled, self.masked = surface, masked
        # Scattered hidden pixels would otherwise spoil nearly every 3 × 3 window.
        self.filled = _without_gaps(_without_gaps(surface)) if masked else surface

        count, height, width = len(surface), surface.shape[1], surface.shape[2] - _PADDING
        rows, columns = self.n_rows, self.n_columns = n_blocks(height), n_blocks(width)
        self.halved = new_surface(count, height // 2, width // 2)
        _halve(self.filled, 0, height // 2, width // 2, 0, self.halved)
        shape = count, rows + 2 * SURROUNDINGS, columns + 2 * SURROUNDINGS + LANES
        self.block_means = np.full(shape, np.nan, np.float32)
        """With a border of NaN, as wide as a block's surroundings."""
        _halve(self.halved, MARGIN // 2, rows, columns, SURROUNDINGS, self.block_means)

    def new_table(self, n_entries: int) -> np.ndarray:
        """Return room for (image, row of blocks, entry, column), padded for the last lanes."""
        shape = self.n_images, self.n_rows, n_entries, self.n_columns + LANES + 1
        return np.empty(shape, np.float32)


def levels(surface: np.ndarray, size: int, stack: Stack, octaves: list[int]) -> dict[int, Level]:
    """Return the level of each octave, from a stack's surfaces with pixels of ``size``."""
    masked, count = stack.visible is not None, len(stack.pixels)
    level, found = Level(surface, masked, size, count), {}
    for octave in octaves:
        while level.size < pixel_size(octave):
            level = Level(level.halved, masked, 2 * level.size, count)
        found[octave] = level
    return found


def _without_gaps(surface: np.ndarray) -> np.ndarray:
    """Return a copy in which each hidden pixel between two visible ones is filled."""
    framed = np.pad(surface, ((0, 0), (1, 1), (1, 0)), constant_values=np.nan)
    filled = new_surface(len(surface), surface.shape[1], surface.shape[2] - _PADDING)
    _fill_gaps(framed, surface.shape[2] - _PADDING, filled)
    return filled


@lane_kernel
def _fill_gaps(framed: Array, width: Integer, filled: Array) -> None:
    """Give each hidden pixel the mean of the pairs of neighbours that face each other across it.

    That is exact on a slope, and adds nothing along the straight edge of a mask.
    """
    for image, y, x in each_index(*filled.shape[:2], width, step=LANES):
        window = [framed[image, y + i, lanes(x + j)] for i in range(3) for j in range(3)]
        pairs, pixel = [window[k] + window[8 - k] for k in range(4)], window[4]
        mass = total([np.where(np.isnan(pair), 0, pair) for pair in pairs])
        count = total([np.where(np.isnan(pair), 0, 2) for pair in pairs])
        filled[image, y, lanes(x)] = np.where(np.isnan(pixel), mass / count, pixel)


@lane_kernel
def _halve(
    surface: Array, start: Integer, height: Integer, width: Integer, border: Integer, means: Array
) -> None:
    """Write the means of 2 × 2 boxes, from row and column ``start`` on, inside a border."""
    for image, y, x in each_index(surface.shape[0], height, width, step=LANES):
        run = lanes(start + 2 * x, 2 * LANES)
        rows = surface[image, start + 2 * y, run] + surface[image, start + 2 * y + 1, run]
        mean = np.where(x + LANE_NUMBERS < width, (rows[::2] + rows[1::2]) * 0.25, np.nan)
        means[image, border + y, lanes(border + x)] = mean
