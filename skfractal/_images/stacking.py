"""Check pixels, and put them in stacks of the few forms that the kernels are compiled for."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from skfractal._kernels.brightness import has_colour
from skfractal._kernels.stack import Stack, frozen
from skfractal._raster import in_any_band

_WHITE = {"b1": 1.0, "u1": 255.0, "u2": 65535.0}
_KERNEL_DTYPES = {"b1": np.uint8, "u1": np.uint8, "u2": np.uint16, "f4": np.float32}
_LEAST_WINDOW = 4


class Layout(NamedTuple):
    """What ``fit`` needs to know of an image. Images of one layout are measured together."""

    shape: tuple[int, ...]
    n_bands: int
    """1 for grey, also if it was saved as colour."""
    dtype: str
    white: float | None
    """The value of full brightness, where the original dtype tells it: 1 for bool."""
    masked: bool
    side: int
    """The shortest side of what is visible."""


def stack_of_one(image: np.ndarray, ndim: int) -> Stack:
    """Check an image that has any bands last, masked or not, without changing it."""
    values, visible = split_mask(image, ndim)
    if values.ndim > ndim and not has_colour(values):
        values = values[..., 0]
    layout = plain_layout(values.shape, values.dtype, ndim)
    values = values.view(np.uint8) if values.dtype == bool else values
    pixels = frozen(np.ascontiguousarray(values, layout.dtype)[np.newaxis])
    check_finite(pixels)
    shown = None if visible is None else frozen(visible.view(np.uint8)[np.newaxis])
    return Stack(pixels, shown, layout.white, layout.n_bands)


def join(stacks: list[Stack]) -> Stack:
    """Join images of one layout, each of which is a stack of one."""
    first = stacks[0]
    if len(stacks) == 1:
        return first
    pixels = join_arrays([stack.pixels[0] for stack in stacks], first.pixels.dtype)
    masks = [stack.visible[0] for stack in stacks if stack.visible is not None]
    return Stack(pixels, join_arrays(masks, "u1") if masks else None, first.white, first.n_bands)


def join_arrays(arrays: list, dtype: DTypeLike) -> np.ndarray:
    """Stack C-ordered arrays of one shape, read-only, far faster than ``np.stack``."""
    if len(arrays) == 1:
        return frozen(arrays[0].view(dtype)[np.newaxis])
    return np.frombuffer(b"".join(arrays), dtype).reshape(len(arrays), *arrays[0].shape)


def layout_of(stack: Stack) -> Layout:
    """Describe the only image of a stack."""
    masked, dtype = stack.visible is not None, stack.pixels.dtype.str
    side = min(stack.shape) if stack.visible is None else _visible_side(stack.visible[0].view(bool))
    return Layout(stack.shape, stack.n_bands, dtype, stack.white, masked, side)


@lru_cache(maxsize=256)
def plain_layout(shape: tuple[int, ...], dtype: np.dtype, ndim: int) -> Layout:
    """Describe an array that has no mask, and whose bands differ if it has any."""
    code = dtype.str[1:]
    kernel_dtype = np.dtype(_KERNEL_DTYPES.get(code, np.float64)).str
    n_bands = shape[ndim] if len(shape) > ndim else 1
    return Layout(shape[:ndim], n_bands, kernel_dtype, _WHITE.get(code), False, min(shape[:ndim]))


def split_mask(image: np.ndarray, ndim: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the values, with 0 where any band is masked, and which pixels are visible."""
    values, hidden = np.asarray(image), np.ma.getmask(image)
    if not np.count_nonzero(hidden):
        return values, None
    visible = np.logical_not(in_any_band(np.asarray(hidden), ndim), order="C")
    if not np.count_nonzero(visible):
        raise ValueError("every pixel is masked")
    # Broadcasting over a few bands would take several times as long as stacking.
    kept = np.stack([visible] * values.shape[-1], axis=-1) if values.ndim > ndim else visible
    if values.dtype.kind == "f":
        return np.where(kept, values, 0), visible
    return values * (kept if values.dtype == bool else kept.view(np.uint8)), visible


def check_finite(values: np.ndarray) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        cause = "NaN" if np.isnan(values).any() else "infinity"
        raise ValueError(f"it contains {cause}; np.ma.masked_invalid(image) leaves such pixels out")


def _visible_side(visible: np.ndarray) -> int:
    """Return the side of the largest square, within the visible bounds, that is half visible."""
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
