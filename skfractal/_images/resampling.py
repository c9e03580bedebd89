"""Pixel sizes: which ones a model takes, and how to change them without aliasing."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from skfractal._images.stacking import check_finite, split_mask
from skfractal._kernels.stack import check_pixel_count
from skfractal._raster import PixelSize, with_mask

TOLERANCE = 0.02
"""Microscopes state one magnification's pixel size to about this share."""
_LOBES = 3  # of the Lanczos filter
_LINES_AT_A_TIME = 32  # the filter is a banded matrix, so it is applied in dense blocks
_SAME_SIZE = 1e-3

Block = tuple[slice, slice, np.ndarray]


def range_of(sizes: Iterable[PixelSize | None]) -> np.ndarray | None:
    """Return the least and the greatest stated size along the last axes, as two rows."""
    stated = {size for size in sizes if size is not None}
    if not stated:
        return None
    n_axes = min(map(len, stated))
    table = np.array([size[-n_axes:] for size in stated])
    return np.array([table.min(axis=0), table.max(axis=0)])


def check_usable(size: PixelSize, trained: tuple[PixelSize, PixelSize] | None) -> None:
    """Refuse a size that is to be measured as it is, if it would give wrong features."""
    if len(size) == 3 and max(size) > min(size) * (1 + TOLERANCE):
        raise ValueError(
            f"its voxels are {describe(size)}, and boxes need cubes; set the extractor's "
            f"pixel_size={max(size):g} to resample it"
        )
    if trained is None:
        return
    least, greatest = trained
    lengths = zip(size[::-1], least[::-1], greatest[::-1], strict=False)
    if not all(low / (1 + TOLERANCE) <= at <= high * (1 + TOLERANCE) for at, low, high in lengths):
        seen = " to ".join(dict.fromkeys(map(describe, (least, greatest))))
        raise ValueError(
            f"its pixel size is {describe(size)}, but that of the training images was {seen}. "
            "Features depend on magnification: set the extractor's pixel_size to the coarsest of "
            "them, and fit again"
        )


def zooms_to(target: float, size: PixelSize | None, ndim: int) -> tuple[float, ...]:
    """Return the zoom along each axis that gives square pixels of the target size."""
    if size is None or len(size) != ndim:
        raise ValueError(
            f"pixel_size={target:g} is set, but the picture does not state its own along every "
            "axis; pass it as Picture(image, pixel_size=...)"
        )
    if max(size) > target * (1 + TOLERANCE):
        raise ValueError(
            f"its pixel size, {describe(size)}, is too coarse for pixel_size={target:g}, which is "
            f"{describe((target,))}; finer detail cannot be made up"
        )
    return tuple(length / target for length in size)


def describe(size: PixelSize) -> str:
    lengths = [f"{length * 1e6:.4g}" for length in size]
    return f"{' × '.join(lengths) if len(set(lengths)) > 1 else lengths[0]} µm"


def resample(image: np.ndarray, zooms: tuple[float, ...]) -> np.ndarray:
    """Zoom each side of an image with its channels last, and keep its dtype, range and mask.

    A pixel of a bool image is set if the shape touches it, which keeps the shape's box counts.
    """
    zooms = tuple(1.0 if abs(zoom - 1) < _SAME_SIZE else zoom for zoom in zooms)
    if all(zoom == 1 for zoom in zooms):
        return image
    shape = [int(side * zoom + 1e-6) for side, zoom in zip(image.shape, zooms, strict=False)]
    if not all(shape):
        raise ValueError(f"its shape {image.shape} is less than one pixel of the size asked for")
    check_pixel_count(*shape)
    values, visible = split_mask(image, len(zooms))
    check_finite(values)
    is_shape = values.dtype == bool
    zoomed = _filter(values, zooms, by_area=is_shape)
    shown = values
    if visible is not None:
        share = _filter(visible, zooms, by_area=is_shape)
        hidden = share < 0.5
        share[hidden] = 1
        zoomed /= share[..., np.newaxis] if zoomed.ndim > share.ndim else share
        shown = values[visible]
    if is_shape:
        zoomed = zoomed > 1e-4
    else:
        # The filter rings at edges, and a mass must not turn negative.
        np.clip(zoomed, shown.min(), shown.max(), out=zoomed)
        zoomed = np.rint(zoomed, out=zoomed) if values.dtype.kind in "ui" else zoomed
        zoomed = zoomed.astype(values.dtype, order="C", copy=False)
    return zoomed if visible is None else with_mask(zoomed, hidden)


def _filter(values: np.ndarray, zooms: tuple[float, ...], by_area: bool) -> np.ndarray:
    dtype = np.result_type(values.dtype, np.float32)
    if values.ndim > len(zooms):
        bands = [_filter(band, zooms, by_area) for band in np.moveaxis(values, -1, 0)]
        return np.stack(bands, axis=-1)
    for axis, zoom in enumerate(zooms):
        if zoom != 1:
            blocks = _blocks(values.shape[axis], zoom, by_area, dtype)
            shape = (*values.shape[:axis], blocks[-1][0].stop, *values.shape[axis + 1 :])
            zoomed = np.empty(shape, dtype)
            for made, used, weights in blocks:
                if axis == values.ndim - 1:
                    np.matmul(values[..., used], weights.T, out=zoomed[..., made])
                else:
                    lines = np.moveaxis(values, axis, -2)[..., used, :].astype(dtype, copy=False)
                    np.matmul(weights, lines, out=np.moveaxis(zoomed, axis, -2)[..., made, :])
            values = zoomed
    return values


@lru_cache(maxsize=32)
def _blocks(length: int, zoom: float, by_area: bool, dtype: np.dtype) -> list[Block]:
    """Return the lines that each block makes, those that it uses, and its weights."""
    n_made, width = int(length * zoom + 1e-6), max(1 / zoom, 1)
    blocks = []
    for first in range(0, n_made, _LINES_AT_A_TIME):
        made = slice(first, min(first + _LINES_AT_A_TIME, n_made))
        centres = (np.arange(made.start, made.stop) + 0.5) / zoom
        start = max(int(centres[0] - _LOBES * width), 0)
        stop = min(int(centres[-1] + _LOBES * width) + 1, length)
        distances = np.abs(np.arange(start, stop) + 0.5 - centres[:, np.newaxis])
        if by_area:
            weights = np.clip((1 + 1 / zoom) / 2 - distances, 0, min(1, 1 / zoom))
        else:
            x = distances / width
            weights = np.sinc(x) * np.sinc(x / _LOBES) * (x < _LOBES)
        weights /= weights.sum(axis=1, keepdims=True)
        blocks.append((made, slice(start, stop), weights.astype(dtype)))
    return blocks
