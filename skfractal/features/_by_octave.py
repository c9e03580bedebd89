"""Which octaves suit an image, and rows for families that measure each octave by itself."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from skfractal._images.measuring import Piece, Scan
from skfractal._kernels.octaves.walk import check_room, pixel_size
from skfractal._kernels.stack import Stack, refuse

USUAL_OCTAVES = 5
ROOMY_SIDE = 24
"""An octave with fewer pixels a side than this adds more noise than it tells."""


def octaves_that_fit(side: int) -> np.ndarray:
    roomy = sum(side >= ROOMY_SIDE * pixel_size(k) for k in range(USUAL_OCTAVES))
    return np.arange(max(roomy, 2))


def scan_by_octave(family: Any, shape: tuple[int, ...]) -> Scan:
    """Return a family's scan, which a search over ``octaves`` can share.

    The family has ``octaves``, and ``measure(stack)``, which yields (column, image) for each.
    """
    check_room(shape, family.octaves[-1])
    return Scan(_scan, (_widened(family, min(shape))[0],))


def rows_by_octave(
    found: dict[Scan, list[Piece]], family: Any, shape: tuple[int, ...]
) -> np.ndarray:
    wanted = _widened(family, min(shape))[1]
    table = np.array([row for (row,) in found[scan_by_octave(family, shape)]])[:, wanted]
    refuse(np.isnan(table).any(axis=1), "too little of it is visible; mask less")
    return table


@lru_cache(typed=True)
def _widened(family: Any, side: int) -> tuple[Any, np.ndarray]:
    """Add the usual octaves, and tell which columns were asked for."""
    usual = octaves_that_fit(side)[1:].tolist()
    scanned = family._replace(octaves=tuple(sorted({*family.octaves, *usual})))
    wanted = set(family.columns())
    return scanned, np.flatnonzero([column in wanted for column in scanned.columns()])


def _scan(stack: Stack, family: Any) -> Iterator[tuple[np.ndarray]]:
    return zip(np.vstack(list(family.measure(stack))).T)
