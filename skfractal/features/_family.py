"""What a family of columns must do to be part of ``FractalFeatures``."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from skfractal._images.measuring import Piece, Scan
from skfractal._kernels.octaves.left_out import LeftOut
from skfractal._kernels.stack import Stack


class Column(NamedTuple):
    """A feature, and what explanations group it by."""

    name: str
    measures: tuple[str, ...]
    scale: float | None
    """The size of the detail that it describes, in pixels; None if it has none."""


class Family(Protocol):
    """Frozen settings, which are a cache key, and the columns that they stand for."""

    def columns(self) -> list[Column]: ...

    def scans(self, shape: tuple[int, ...]) -> list[Scan]:
        """Return the scans that images of a shape need."""

    def rows(self, found: dict[Scan, list[Piece]], shape: tuple[int, ...]) -> np.ndarray:
        """Return a row for each image."""

    def window_rows(
        self, stack: Stack, window: tuple[int, int], strips: Sequence[np.ndarray], lefts: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield (top, left, column) for each strip of tops, in the stack's only image.

        A window that cannot be measured has a row of NaN.
        """

    def rows_without(self, stack: Stack, windows: LeftOut) -> np.ndarray:
        """Return the image's row without each window in turn; not finite if too little is left."""
