"""A picture's checked pixels, in the few forms that the kernels are compiled for."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from skfractal._kernels.brightness import brightness, has_colour
from skfractal._kernels.stack import Stack, frozen

_WHITE = {"b1": 1.0, "u1": 255.0, "u2": 65535.0}
_KERNEL_DTYPES = {"b1": np.uint8, "u1": np.uint8, "u2": np.uint16, "f4": np.float32}
_LEAST_WINDOW = 4


class Facts(NamedTuple):
    """What ``fit`` needs to know of a picture. Pictures with equal facts are measured together."""

    shape: tuple[int, ...]
    n_bands: int
    """1 for grey, also if it was saved as colour."""
    dtype: str
    white: float | None
    """The value of full brightness, where the original dtype tells it: 1 for bool."""
    masked: bool
    side: int
    """The shortest side of what is visible."""
    inverted: bool = False
    """Whether its file stores dark as high, as ImageJ saves masks. Here bright is high."""


class Pixels(NamedTuple):
    """A finite picture."""

    values: np.ndarray
    """Of shape (*sides), or (*sides, bands) if its bands differ; 0 wherever it is masked."""
    visible: np.ndarray | None
    """uint8, 1 where it is not masked; None if that is everywhere."""
    facts: Facts


def as_pixels(image: np.ndarray, ndim: int, inverted: bool = False) -> Pixels:
    """Check an image with its channels last, masked or not, without changing it."""
    values, visible = split_mask(image, ndim)
    if values.ndim > ndim and not has_colour(values):
        values = values[..., 0]
    facts = layout_facts(values.shape, values.dtype, ndim)
    values = np.ascontiguousarray(values, facts.dtype)
    check_finite(values)
    if visible is not None:
        facts = facts._replace(masked=True, side=_visible_side(visible))
        visible = visible.view(np.uint8)
    return Pixels(values, visible, facts._replace(inverted=True) if inverted else facts)


@lru_cache(maxsize=256)
def layout_facts(shape: tuple[int, ...], dtype: np.dtype, ndim: int) -> Facts:
    """Return the facts of an unmasked array, whose bands differ if it has any."""
    code = dtype.str[1:]
    kernel_dtype = np.dtype(_KERNEL_DTYPES.get(code, np.float64)).str
    n_bands = shape[ndim] if len(shape) > ndim else 1
    return Facts(shape[:ndim], n_bands, kernel_dtype, _WHITE.get(code), False, min(shape[:ndim]))


def split_mask(image: np.ndarray, ndim: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the values, with 0 where any band is masked, and which pixels are visible."""
    values = np.asarray(image)
    hidden: Any = np.ma.getmask(image)
    if hidden is np.ma.nomask or not (n_hidden := np.count_nonzero(hidden)):
        return values, None
    if hidden.ndim > ndim:
        hidden = hidden.any(axis=-1)
        n_hidden = np.count_nonzero(hidden)
    if n_hidden == hidden.size:
        raise ValueError("every pixel is masked")
    visible = np.logical_not(hidden, order="C")
    kept = visible[..., np.newaxis] if values.ndim > ndim else visible
    if values.dtype.kind == "f":
        return np.where(kept, values, 0), visible
    return values * (kept if values.dtype == bool else kept.view(np.uint8)), visible


def with_mask(values: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Hide more pixels, in every band."""
    hidden = hidden[..., np.newaxis] if hidden.ndim < values.ndim else hidden
    mask = np.broadcast_to(hidden, values.shape)
    return np.ma.array(values, mask=mask | values.mask if np.ma.is_masked(values) else mask)  # type: ignore[attr-defined]


def check_finite(values: np.ndarray) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        cause = "NaN" if np.isnan(values).any() else "infinity"
        raise ValueError(f"it contains {cause}; np.ma.masked_invalid(image) leaves such pixels out")


def stack_values(pictures: list[Pixels]) -> np.ndarray:
    """Join pictures with equal facts along a new first axis."""
    return _joined([picture.values for picture in pictures])


def stack_grey(pictures: list[Pixels], values: np.ndarray) -> Stack:
    """Return the brightness of such pictures, given their stacked values."""
    facts = pictures[0].facts
    visible = _joined([picture.visible for picture in pictures]) if facts.masked else None
    if facts.n_bands == 1:
        return Stack(values, visible, facts.white)
    # The brightness of a colour image is no shape, even if each band is.
    return Stack(frozen(brightness(values)), visible, None if facts.white == 1 else facts.white)


def _joined(arrays: list[Any]) -> np.ndarray:
    if len(arrays) == 1:
        return frozen(arrays[0][np.newaxis])
    return np.frombuffer(b"".join(arrays), arrays[0].dtype).reshape(len(arrays), *arrays[0].shape)


def _visible_side(visible: np.ndarray) -> int:
    """Return the side of the largest square, within the visible part's bounds, that half shows."""
    inside = visible
    if not (visible.item(0) and visible.item(-1)):
        axes = range(visible.ndim)
        spans = [np.flatnonzero(visible.any(axis=tuple(set(axes) - {axis}))) for axis in axes]
        inside = visible[tuple(slice(span[0], span[-1] + 1) for span in spans)]
    side = min(inside.shape)
    if 2 * np.count_nonzero(inside) >= inside.size:
        return side
    step = max(side // 256, 1)  # a sample is enough to choose sizes by
    sample = inside[(slice(None, None, step),) * visible.ndim]
    window = min(sample.shape)
    while window >= _LEAST_WINDOW:
        if 2 * _fullest_window(sample, window) >= window**visible.ndim:
            return window * step
        window = window * 7 // 8
    return side  # no size would do, and measuring will say so


def _fullest_window(visible: np.ndarray, side: int) -> int:
    sums = visible
    for _ in range(visible.ndim):
        running = np.cumsum(sums, axis=0, dtype=np.int32)
        sums = running[side - 1 :].copy()
        sums[1:] -= running[:-side]
        sums = np.moveaxis(sums, 0, -1)
    return int(sums.max())
