"""Where the windows of a map lie."""

from typing import NamedTuple

import numpy as np

from skfractal._parameters import Sides, as_shape

MAX_WINDOWS = 10**7


class Grid(NamedTuple):
    """Windows of one shape. They are numbered row by row."""

    window: tuple[int, int]
    tops: np.ndarray
    lefts: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.tops), len(self.lefts)

    @property
    def size(self) -> int:
        return len(self.tops) * len(self.lefts)

    def boxes(self, numbers: np.ndarray) -> list[tuple[slice, slice]]:
        (height, width), (rows, columns) = self.window, np.divmod(numbers, len(self.lefts))
        corners = zip(self.tops[rows].tolist(), self.lefts[columns].tolist(), strict=True)
        return [(slice(top, top + height), slice(left, left + width)) for top, left in corners]

    def counts(self, flags: np.ndarray) -> np.ndarray:
        """Count the flagged pixels of each window."""
        for corners, length in zip((self.tops, self.lefts), self.window, strict=True):
            running = np.cumsum(flags, axis=0, dtype=np.int32)
            flags = (running[corners + length - 1] - running[corners] + flags[corners]).T
        return flags.ravel()

    def zoomed(self, zooms: tuple[float, ...], shape: tuple[int, ...]) -> "Grid":
        """Return the same windows in the resampled image, which has the given shape."""
        height, width = np.minimum(
            np.rint(np.multiply(self.window, zooms)).astype(int), shape
        ).tolist()
        tops = np.minimum(np.rint(self.tops * zooms[0]).astype(int), shape[0] - height)
        lefts = np.minimum(np.rint(self.lefts * zooms[1]).astype(int), shape[1] - width)
        return Grid((height, width), tops, lefts)


def window_and_step(window: Sides, step: Sides | None) -> tuple[tuple[int, int], tuple[int, int]]:
    sides = as_shape(window, "window")
    return sides, sides if step is None else as_shape(step, "step")


def make_grid(shape: tuple[int, ...], window: Sides, step: Sides | None) -> Grid:
    """Return every window that fits an image, from its top left corner on."""
    (height, width), (down, across) = window_and_step(window, step)
    if height > shape[0] or width > shape[1]:
        raise ValueError(f"window {(height, width)} does not fit an image of shape {shape}")
    tops = np.arange(0, shape[0] - height + 1, down)
    grid = Grid((height, width), tops, np.arange(0, shape[1] - width + 1, across))
    if grid.size > MAX_WINDOWS:
        raise ValueError(
            f"{grid.size:,} windows is past the limit of {MAX_WINDOWS:,}; use a larger step"
        )
    return grid
