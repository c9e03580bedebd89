"""Find the plain margin that padding, letterboxing or turning leaves around a picture.

A margin is far plainer than the step from it to the picture, and it meets the picture along a
straight or a convex edge. Plain is always judged against that step, so a stray pixel or JPEG's
ripples do not hide a margin. A flat background, as around particles or stars, carries on between
the things on it, and is part of the texture.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter, maximum_filter1d, uniform_filter

from skfractal._kernels.brightness import brightness
from skfractal._kernels.two_tones import find_threshold
from skfractal._raster import Raster, with_mask
from skfractal._runtime.jit import kernel

_LEAST_SIDE = 8
_PATCH_SIDE = 96
_MOST_FRAMES = 3
_RIPPLE_WIDTH = 16  # the side of JPEG's largest blocks
_SAMPLES_PER_LINE = 256
# How far a margin may stray from its fill, as shares of how far the picture lies from it.
_MOST_RIPPLE = 0.1
"""On average along a line, near the picture."""
_MOST_NOISE = 0.02
"""On average, away from the picture."""
_HIGHEST_RIPPLE = 0.2
"""In any one pixel."""
_MOST_FILL_INSIDE = 0.05
_LEAST_SHARE_INSIDE = 0.4  # a square turned by 45° fills half of its bounds
_QUICK_SAMPLES = 24


class Margin(NamedTuple):
    """Where the picture lies in an image."""

    box: tuple[slice, slice]
    """The rows and columns inside any straight margin."""
    corners: np.ndarray | None
    """Flags the margin of a turned or round picture, within the box."""


class _Side(NamedTuple):
    """The plain lines at one side of an image."""

    depth: int
    fill: float
    ripple: float
    """The greatest mean distance of one of them from the fill."""


_NO_SIDE = _Side(0, 0.0, 0.0)


def without_margin(image: np.ndarray) -> np.ndarray:
    """Cut off plain lines at the sides, and mask plain corners."""
    margin = find_margin(np.asarray(image))
    if margin is None:
        return image
    return (
        image[margin.box]
        if margin.corners is None
        else with_mask(image[margin.box], margin.corners)
    )


def with_margin_hidden(raster: Raster) -> Raster:
    """Mask the margin instead of cutting it off, so that no pixel moves."""
    margin = find_margin(np.asarray(raster.pixels))
    if margin is None:
        return raster
    hidden = np.ones(raster.shape, bool)
    hidden[margin.box] = False if margin.corners is None else margin.corners
    return raster.hiding(hidden)


def find_margin(values: np.ndarray) -> Margin | None:
    """Return the margin of an image that has any bands last, if it has one."""
    if not may_have_margin(values):
        return None
    with np.errstate(over="ignore", invalid="ignore"):  # infinity and NaN show no margin
        grey = brightness(values) if values.ndim > 2 else values
        grey = grey.astype(np.promote_types(values.dtype, np.float32), copy=False)
        box = _inside_straight_sides(grey)
        corners = _plain_corners(grey[box]) if _may_be_plain(grey[box])[-1] else None
    if corners is None and grey[box].shape == grey.shape:
        return None
    # If the picture has two tones, it is a shape, and the plain part is its background.
    picture = grey[box] if corners is None else grey[box][~corners]
    return Margin(box, corners) if find_threshold(picture) is None else None


def may_have_margin(values: np.ndarray) -> bool:
    """Rule out nearly every ordinary image, from a few of its pixels."""
    return any(_may_be_plain(values))


def _may_be_plain(values: np.ndarray) -> tuple[bool, ...]:
    """Flag the top, the bottom, the left, the right and the corners, unless they are ruled out."""
    if min(values.shape[:2]) < _LEAST_SIDE:
        return (False,) * 5
    return _test_samples(values.take(_quick_places(values.shape)).astype(np.float64))


def _inside_straight_sides(grey: np.ndarray) -> tuple[slice, slice]:
    """Return the rows and columns inside a margin, which may lie within frames of other colours."""
    depths = np.zeros(4, int)
    inside, ripple = grey, 0.0
    for _ in range(_MOST_FRAMES):
        candidates = zip(_from_each_side(inside), _may_be_plain(inside), strict=False)
        sides = [_plain_side(lines) if may_be else _NO_SIDE for lines, may_be in candidates]
        smaller = inside[_box([side.depth for side in sides], inside.shape)]
        if smaller.shape == inside.shape or min(smaller.shape[:2]) < _LEAST_SIDE:
            break
        # Particles on a flat ground also stop short of the sides, but they do not fill the edges.
        # One edge in several may merely be saturated.
        edges = zip(sides, _from_each_side(smaller), strict=True)
        if np.mean([_is_filled(lines[0], side) for side, lines in edges if side.depth]) <= 0.5:
            break
        depths += [side.depth for side in sides]
        inside, ripple = smaller, max(side.ripple for side in sides)
    edges_cut = [
        lines[0] for lines, cut in zip(_from_each_side(inside), depths, strict=True) if cut
    ]
    # Stripes and ramps have one plain line after another.
    is_striped = any(np.quantile(np.abs(e - np.median(e)), 0.98) <= 2 * ripple for e in edges_cut)
    # In a patch, one plain side is more often sky, glare or shadow than padding.
    is_scenery = len(edges_cut) == 1 and min(inside.shape[:2]) < _PATCH_SIDE
    return np.s_[:, :] if is_striped or is_scenery else _box(depths.tolist(), grey.shape)


def _plain_side(lines: np.ndarray) -> _Side:
    """Count the lines before the clearest step away from the fill of the first."""
    sample = lines[:, _spread_over(lines.shape[1], _SAMPLES_PER_LINE)]
    fill = np.median(sample[0])
    # The farthest pixels of each line are left out, since they may be strays.
    means = np.sort(np.abs(sample - fill))[:, : -1 - sample.shape[1] // 64].mean(axis=1)
    before = np.maximum.accumulate(means)[:-1]
    ahead = maximum_filter1d(means[1:], _RIPPLE_WIDTH, origin=-(_RIPPLE_WIDTH // 2), mode="nearest")
    floor = _MOST_NOISE * (ahead + _MOST_NOISE * means.max())
    depth = int(np.nan_to_num(means[1:] / (before + floor)).argmax()) + 1
    step, ripple = ahead[depth - 1], before[depth - 1]
    noise = means[: max(depth - _RIPPLE_WIDTH, 0)].max(initial=0)
    # A line or two is too little to tell ripples from an edge of the scene.
    most_ripple = min(_MOST_RIPPLE, depth * _MOST_NOISE)
    if not (ripple < most_ripple * min(step, 2 * means[depth]) and noise <= _MOST_NOISE * step):
        return _NO_SIDE
    # Resizing leaves a line that blends the fill with the picture.
    changes = np.diff(means[depth : depth + _LEAST_SIDE])
    is_blended = len(changes) > 1 and changes[0] > max(0.2 * step, 3 * np.abs(changes[1:]).max())
    return _Side(depth + int(is_blended), fill, ripple)


def _is_filled(edge: np.ndarray, side: _Side) -> bool:
    distances = np.abs(edge - side.fill)
    return bool(np.median(distances) > max(2 * side.ripple, _MOST_RIPPLE * distances.mean()))


def _plain_corners(grey: np.ndarray) -> np.ndarray | None:
    """Flag the fill around a turned or round picture, which reaches in from all four corners."""
    corners = grey[np.ix_(_ends(grey.shape[0]), _ends(grey.shape[1]))]
    fill = np.median(corners)
    sample = np.abs(grey[:: len(grey) // 64 + 1] - fill)
    step = np.square(sample, dtype=float).sum() / sample.sum()  # to which the margin adds nothing
    each_corner = np.median(np.abs(corners - fill).reshape(2, 2, 2, 2), axis=(1, 3))
    if not each_corner.max() <= _MOST_NOISE * step:
        return None
    distances = np.abs(grey - fill)
    outside, exact = _reached(distances <= _HIGHEST_RIPPLE * step), _reached(distances == 0)
    # Where the fill is exact right up to the picture, its dark parts need not be given up.
    rim = maximum_filter(exact, 3) & ~exact
    if 2 * np.count_nonzero(outside[rim]) < np.count_nonzero(rim):
        outside = exact
    inside, n_outside = ~outside, np.count_nonzero(outside)
    if n_outside < min(outside.shape):  # a few corner pixels that happen to agree
        return None
    noise, within = distances[outside].mean(), distances[inside]
    bounds = inside.any(axis=0).sum() * inside.any(axis=1).sum()
    is_picture = len(within) >= max(_LEAST_SHARE_INSIDE * bounds, 4 * _LEAST_SIDE**2)
    is_solid = np.count_nonzero(within <= noise) < _MOST_FILL_INSIDE * len(within)
    is_textured = np.ptp(np.quantile(within, [0.1, 0.9])) > 0 if is_picture else False
    if not (is_textured and is_solid and noise <= _MOST_NOISE * step):
        return None
    return maximum_filter(outside, 3)  # turning blends the fill into the pixels next to it


def _reached(is_plain: np.ndarray) -> np.ndarray:
    """Flag the plain pixels that both a row and a column reach from a side, past lone specks."""
    is_plain = is_plain | (uniform_filter(~is_plain, 3, np.float32, "constant") < 1.5 / 9)
    along = [np.logical_and.accumulate(lines, axis=0) for lines in _from_each_side(is_plain)]
    return (along[0] | along[1][::-1]) & (along[2] | along[3][::-1]).T


def _from_each_side(image: np.ndarray) -> list[np.ndarray]:
    """Return the image's lines from the top, from the bottom, from the left and from the right."""
    return [image, image[::-1], image.swapaxes(0, 1), image.swapaxes(0, 1)[::-1]]


def _box(depths: list[int], shape: tuple[int, ...]) -> tuple[slice, slice]:
    top, bottom, left, right = depths
    return slice(top, shape[0] - bottom), slice(left, shape[1] - right)


def _ends(length: int) -> list[int]:
    return [0, 1, length - 2, length - 1]


def _spread_over(length: int, most: int) -> np.ndarray:
    """Return at most so many places along a line, which are the same from either end."""
    half = np.linspace(0, (length - 1) // 2, most // 2).astype(np.intp)
    return np.union1d(half, length - 1 - half)


@lru_cache(maxsize=64)
def _quick_places(shape: tuple[int, ...]) -> np.ndarray:
    """Return flat places in the middle band: lines at each side, and the pixels of the corners.

    The lines of a side are the outermost, one just past any ripples, and three further in.
    """
    (height, width), lines = shape[:2], []
    rows, columns = (np.linspace(0, side - 1, _QUICK_SAMPLES).astype(np.intp) for side in shape[:2])
    for length, stride, along in ((height, width, columns), (width, 1, rows * width)):
        depths = np.array([0, min(_RIPPLE_WIDTH, length // 2), *(np.arange(1, 4) * length // 4)])
        lines += [np.add.outer(each * stride, along) for each in (depths, length - 1 - depths)]
    corners = np.add.outer(np.multiply(_ends(height), width), _ends(width))
    n_bands = shape[2] if len(shape) > 2 else 1
    return np.append(lines, corners) * n_bands + n_bands // 2


@kernel
def _test_samples(samples: np.ndarray) -> tuple[bool, ...]:
    """Apply looser forms of the tests for a margin to the samples at ``_quick_places``."""
    corners, greatest_step, plain = samples[-16:], 0.0, np.empty(4, np.bool_)
    for side in range(4):
        outermost = samples[side * 5 * _QUICK_SAMPLES :]
        change = stray = near = far = 0.0
        for k in range(_QUICK_SAMPLES):
            difference = abs(outermost[k] - outermost[(k + _QUICK_SAMPLES // 3) % _QUICK_SAMPLES])
            change, stray = change + difference, max(stray, difference)
            near += abs(outermost[k + _QUICK_SAMPLES] - outermost[k])
            for line in range(2, 5):
                step = abs(outermost[k + line * _QUICK_SAMPLES] - outermost[k])
                far, greatest_step = far + step / 3, max(greatest_step, step)
        plain[side] = change - 2 * stray <= max(1.5 * _MOST_RIPPLE * near, 4 * _MOST_NOISE * far)
    n_alike = 0
    for one in corners:
        for other in corners:
            n_alike += abs(one - other) <= 2 * _MOST_NOISE * greatest_step
    return plain[0], plain[1], plain[2], plain[3], n_alike >= 12**2  # 12 of the 16 agree
