"""Where the boxes of each size lie on a signal, an image or a volume."""

from typing import NamedTuple

import numpy as np

from skfractal._kernels.stack import Sizes, Stack, refuse_by_size

ON_PIXEL_EDGE = 1e-9


class Boxes(NamedTuple):
    """The grids to lay over any image, one for each size."""

    r: tuple[float, ...]
    keep_partial: bool = False
    shift: float = 0.0
    """How far the grids start from the first corner, as a share of a box."""


def lay_boxes(length: int, boxes: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each size, where the boxes start along one axis and how many there are.

    Partial boxes reach outside the image, so the first may start below 0.
    """
    r = np.array(boxes.r, np.float64)
    origins = np.floor(np.maximum(0, np.minimum(boxes.shift * r + ON_PIXEL_EDGE, length - r)))
    if not boxes.keep_partial:
        return origins, ((length - origins + ON_PIXEL_EDGE) / r).astype(np.int64)
    origins -= r * (origins > 0)
    return origins, np.ceil((length - origins - ON_PIXEL_EDGE) / r).astype(np.int64)


def lay_lines(length: int, boxes: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """Return the grid lines along one axis; size ``s`` has ``lines[starts[s]:starts[s + 1]]``."""
    origins, counts = lay_boxes(length, boxes)
    n_lines = counts + 1
    starts = starts_of(n_lines)
    steps = np.arange(starts[-1]) - starts[:-1].repeat(n_lines)
    lines = origins.repeat(n_lines) + steps * np.repeat(boxes.r, n_lines)
    nearest = np.rint(lines)
    np.copyto(lines, nearest, where=np.abs(lines - nearest) <= ON_PIXEL_EDGE)
    return np.minimum(np.maximum(lines, 0), length), starts


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Return where runs of these lengths start when laid end to end, and where the last ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts


def as_planes(images: np.ndarray) -> np.ndarray:
    """View signals, images or volumes alike as (n, planes, rows, columns).

    Kernels go through the planes in turn and keep only a few, so an image is a row to a plane.
    """
    n, *shape = images.shape
    return images.reshape(n, shape[0] if len(shape) > 1 else 1, -1, shape[-1])


def check_room(shape: tuple[int, ...], size: float) -> None:
    """Refuse an image that cannot hold one box."""
    if size > min(shape) + ON_PIXEL_EDGE:
        raise ValueError(
            f"its shape {shape} is too small for boxes of size {size:g}; "
            "pass a smaller r, or fit on images this small"
        )


def check_counted(n_counted: np.ndarray, r: Sizes) -> None:
    """Refuse a mask that hides every box of some size."""
    refuse_by_size(n_counted == 0, r, "the mask leaves no box of size {size} at least half visible")


def area_factors(stack: Stack, r: Sizes, keep_partial: bool, n_counted: np.ndarray) -> np.ndarray:
    """Return c(r) as (n, sizes), which scales a sum over the boxes counted to the visible area."""
    check_counted(n_counted, r)
    if keep_partial:
        return np.ones(n_counted.shape)
    return stack.areas()[:, np.newaxis] / (np.array(r, np.float64) ** len(stack.shape) * n_counted)
