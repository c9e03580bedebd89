"""Read one profile, image or volume, in any form that the library takes."""

from typing import Any, NamedTuple

import numpy as np

from skfractal._images.arrays import MOST_PLAIN_BANDS, as_array, with_bands_last, without_alpha
from skfractal._images.margins import without_margin
from skfractal._images.picture import Picture, is_file
from skfractal._images.reading import Reading, Source
from skfractal._images.stacking import split_mask, stack_of_one
from skfractal._kernels.stack import frozen
from skfractal._raster import Raster


class Data(NamedTuple):
    """Finite grey values in read-only arrays, and what is known about them."""

    values: np.ndarray
    visible: np.ndarray | None
    is_bool: bool
    inverted: bool
    """Whether the file stores dark as high, as ImageJ saves masks."""
    pixel_size: tuple[float, ...] | None


def read_data(data: Any, crop: Any, page: int | None) -> Data:
    """Read the data, with as many axes as they turn out to have."""
    if isinstance(data, np.ndarray):  # the cache's keys would cost as much as a small fit
        array = as_array(data)
        ndim = _count_axes(array.shape)
        raster = Raster(without_alpha(with_bands_last(array, ndim, None), ndim))
    else:
        source = _as_source(Picture(data), Reading(crop=crop, page=page))
        raster, ndim = source.read(), source.reading.ndim
    stack = stack_of_one(raster.pixels, ndim)
    if stack.n_bands not in (1, 3):
        raise ValueError(
            f"it has {stack.n_bands} bands, and only one image can be measured. Pass one "
            "band, or red, green and blue"
        )
    stack = stack.grey()
    visible = None if stack.visible is None else stack.visible[0]
    return Data(stack.pixels[0], visible, stack.is_binary, raster.inverted, raster.pixel_size)


def without_padding(data: Data) -> Data:
    """Leave out a constant margin around a height map, whose edge would read as a cliff."""
    values = data.values
    if values.ndim != 2 or data.visible is not None:
        return data
    inside = without_margin(values)
    if inside.size == values.size and not np.ma.is_masked(inside):
        return data
    row, column = values[len(values) // 2], values[:, values.shape[1] // 2]
    if (row == row[0]).all() or (column == column[0]).all():  # grooves: every line is constant
        return data
    values, visible = split_mask(inside, 2)
    seen = None if visible is None else frozen(visible, np.uint8)
    return data._replace(values=frozen(values), visible=seen)


def within_mask(data: Data) -> Data:
    """Cut off the rows and columns that are wholly hidden."""
    if data.visible is None:
        return data
    axes = set(range(data.visible.ndim))
    spans = [np.flatnonzero(data.visible.any(axis=tuple(axes - {axis}))) for axis in sorted(axes)]
    inside = tuple(slice(span[0], span[-1] + 1) for span in spans)
    return data._replace(values=frozen(data.values[inside]), visible=frozen(data.visible[inside]))


def _count_axes(shape: tuple[int, ...]) -> int:
    if len(shape) > 3:
        raise ValueError(f"its shape is {shape}, which is not one image, profile or volume")
    if len(shape) == 3 and min(shape[0], shape[2]) <= MOST_PLAIN_BANDS:
        return 2
    return len(shape) or 2


def _as_source(picture: Picture, reading: Reading) -> Source:
    """A file is an image or, if it has several pages and none is chosen, a volume."""
    if not is_file(picture.source):
        picture.source = as_array(picture.source)
        return Source(0, picture, reading._replace(ndim=_count_axes(picture.source.shape)))
    try:
        return Source(0, picture, reading)
    except ValueError:
        if reading.page is not None:
            raise
    return Source(0, picture, reading._replace(ndim=3))
