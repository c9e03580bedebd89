"""How arrays are handed to kernels, so that these compile quickly and run fast."""

from functools import partial
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from skfractal._kernels.stack import frozen
from skfractal._runtime.jit import kernel

_CACHE_LINE = 64  # bytes
_EMPTY = {code: frozen(np.empty(0, code)) for code in "BHfd"}

bare_kernel = partial(kernel, _nrt=False)
"""Compile a kernel that makes no arrays. It then counts no references, which slow down its rows."""

Arrays = tuple[np.ndarray, ...]
"""Arrays that go together, such as the working memory that a kernel's caller makes for it."""


def flat_pair(pixels: np.ndarray) -> Arrays:
    """Return flat uint8 and uint16 pixels, or float32 and float64, of which one array is empty.

    A kernel that reads whichever is filled is compiled twice for the four dtypes, not four times.
    """
    flat, codes = frozen(pixels).reshape(-1), "fd" if pixels.dtype.kind == "f" else "BH"
    return tuple([flat if code == flat.dtype.char else _EMPTY[code] for code in codes])


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Start on a cache line. Vectors that straddle two take nearly twice as long to update."""
    padded = np.zeros(prod(shape) + _CACHE_LINE, dtype)
    start = -padded.ctypes.data % _CACHE_LINE // padded.itemsize
    return padded[start : start + prod(shape)].reshape(shape)
