"""Find the constant margin that padding, letterboxing or turning leaves around an image.

A margin meets the picture along a straight or convex edge. A flat background, as around
particles or stars, carries on between the things on it, and is part of the texture.
"""

from itertools import compress

import numpy as np
from scipy.ndimage import maximum_filter

from skfractal._images.rippled_margins import has_calm_sides, inside_ripples
from skfractal._raster import Raster, in_any_band, with_mask

_LEAST_SIDE = 8
_PATCH_SIDE = 96
_MOST_FRAMES = 3
_MOST_FILL_ON_EDGE = 0.5
_MOST_FILL_INSIDE = 0.05
_LEAST_SHARE_INSIDE = 0.4  # a square turned by 45° fills half of its bounds


def without_margin(image: np.ndarray) -> np.ndarray:
    """Cut off constant lines at the sides, and mask constant corners."""
    values = np.asarray(image)
    if not may_have_margin(values):
        return image
    image = image[find_picture(values)]
    outside = _constant_corners(np.asarray(image))
    return image if outside is None else with_mask(image, outside)


def with_margin_hidden(raster: Raster) -> Raster:
    """Mask the margin instead of cutting it off, so that no pixel moves."""
    inside = without_margin(raster.pixels)
    if inside.size == raster.pixels.size and np.ma.count(inside) == np.ma.count(raster.pixels):
        return raster
    hidden = np.ones(raster.shape, bool)
    hidden[find_picture(np.asarray(raster.pixels))] = in_any_band(np.ma.getmaskarray(inside), 2)
    return raster.hiding(hidden)


def find_picture(values: np.ndarray) -> tuple[slice, slice]:
    """Return the rows and columns inside a margin, which may lie within frames of other colours."""
    rippled = inside_ripples(values)
    if rippled is not None and not _is_shape(values):
        return rippled
    whole = top, bottom, left, right = 0, values.shape[0], 0, values.shape[1]
    for _ in range(_MOST_FRAMES):
        inside = values[top:bottom, left:right]
        corners = (inside[0, 0], inside[-1, -1])
        box = next(filter(None, (_inside_fill(inside, fill) for fill in corners)), None)
        if box is None:
            break
        top, bottom, left, right = top + box[0], top + box[1], left + box[2], left + box[3]
    inside = values[top:bottom, left:right]
    is_cut = [new != old for new, old in zip((top, bottom, left, right), whole, strict=True)]
    # Stripes and ramps have one constant line after another.
    is_striped = any((side == side[0]).all() for side in compress(_sides(inside), is_cut))
    # In a patch, one flat side is more often sky, glare or shadow than padding.
    is_scene = sum(is_cut) == 1 and min(inside.shape[:2]) < _PATCH_SIDE
    return np.s_[:, :] if is_striped or is_scene else np.s_[top:bottom, left:right]


def may_have_margin(values: np.ndarray) -> bool:
    """Rule out nearly every ordinary image: a margin makes two neighbouring corners equal."""
    if min(values.shape[:2]) < _LEAST_SIDE:
        return False
    upper, lower = values[:: values.shape[0] - 1, :: values.shape[1] - 1].tolist()
    if upper[0] in (upper[1], lower[0]) or lower[1] in (upper[1], lower[0]):
        return True
    return has_calm_sides(values)


def _sides(values: np.ndarray) -> tuple[np.ndarray, ...]:
    return values[0], values[-1], values[:, 0], values[:, -1]


def _is_fill(values: np.ndarray, fill: np.ndarray) -> np.ndarray:
    equal = values == fill
    return equal.all(axis=-1) if np.ndim(fill) else equal


def _inside_fill(values: np.ndarray, fill: np.ndarray) -> tuple[int, int, int, int] | None:
    """Return the bounds of what is not ``fill``, if it is a picture with straight edges."""
    is_flat = [_is_fill(side, fill).all() for side in _sides(values)]
    if not any(is_flat):
        return None
    filled = _is_fill(values, fill)
    rows, columns = (np.flatnonzero(~filled.all(axis=axis)) for axis in (1, 0))
    if not len(rows) or min(np.ptp(rows), np.ptp(columns)) + 1 < _LEAST_SIDE:
        return None
    top, bottom, left, right = (
        int(rows[0]),
        int(rows[-1]) + 1,
        int(columns[0]),
        int(columns[-1]) + 1,
    )
    shares = [edge.mean() for edge in compress(_sides(filled[top:bottom, left:right]), is_flat)]
    is_straight = max(shares) < _MOST_FILL_ON_EDGE and not _is_shape(values[top:bottom])
    return (top, bottom, left, right) if is_straight else None


def _is_shape(values: np.ndarray) -> bool:
    """Tell whether there are only two values, so that the fill is a shape's background."""
    return not ((values != values.min()) & (values != values.max())).any()


def _constant_corners(values: np.ndarray) -> np.ndarray | None:
    """Return the fill around a turned or round picture, which reaches in from all four corners."""
    fill = values[0, 0]
    if not _is_fill(values[:: len(values) - 1, :: values.shape[1] - 1], fill).all():
        return None
    filled = _is_fill(values, fill)
    outside = _reached_from_sides(filled) & _reached_from_sides(filled.T).T
    n_outside = np.count_nonzero(outside)
    inside = ~outside
    bounds = inside.any(axis=0).sum() * inside.any(axis=1).sum()
    n_inside = inside.size - n_outside
    is_solid = np.count_nonzero(filled) - n_outside < _MOST_FILL_INSIDE * n_inside
    is_picture = n_inside >= max(_LEAST_SHARE_INSIDE * bounds, 4 * _LEAST_SIDE**2)
    is_margin = n_outside >= min(values.shape[:2])  # not four corner pixels that happen to agree
    if not (is_solid and is_picture and is_margin) or _is_shape(values):
        return None
    # Turning blends the fill into the pixels next to it.
    return maximum_filter(outside, 3)


def _reached_from_sides(filled: np.ndarray) -> np.ndarray:
    from_left = np.logical_and.accumulate(filled, axis=1)
    return from_left | np.logical_and.accumulate(filled[:, ::-1], axis=1)[:, ::-1]
