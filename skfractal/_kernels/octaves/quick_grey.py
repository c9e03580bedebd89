"""The brightness of 8-bit RGB, rounded once to the float32 in which octaves are measured anyway."""

import numpy as np

from skfractal._kernels.brightness import RGB_WEIGHTS
from skfractal._kernels.stack import frozen
from skfractal._runtime.jit import kernel


def quick_grey(rgb: np.ndarray) -> np.ndarray:
    """Weigh the last axis of a C-ordered uint8 array."""
    grey = np.empty(rgb.shape[:-1], np.float32)
    thousandths = np.rint(np.multiply(RGB_WEIGHTS, 1000)).astype(np.float32)  # so sums are exact
    _weigh(frozen(rgb).reshape(-1), *thousandths, grey.reshape(-1))
    return grey


@kernel
def _weigh(rgb: np.ndarray, red: float, green: float, blue: float, grey: np.ndarray) -> None:
    for i in range(len(grey)):
        total = red * rgb[3 * i] + green * rgb[3 * i + 1] + blue * rgb[3 * i + 2]
        grey[i] = total / np.float32(1000)
