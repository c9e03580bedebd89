"""How many cubes of each size cover the surface that brightness makes."""

import numpy as np

from skfractal._kernels.boxes.extrema import Extrema
from skfractal._kernels.stack import Stack, frozen
from skfractal._kernels.tones import sample_pixels
from skfractal._runtime.jit import kernel

_WHOLE_NUMBER = 1e-9


def narrow(stack: Stack, to_8_bit: np.ndarray) -> tuple[Stack, np.ndarray]:
    """Turn floats that hold 8-bit images into uint8, which counts the same and much faster.

    ``to_8_bit`` brings each image's values to the 8-bit scale, and is returned to match.
    """
    slack = _slack(stack.pixels)
    if slack is not None:
        sample = sample_pixels(stack.pixels) * to_8_bit[:, np.newaxis]
        if (np.abs(sample - np.rint(sample)) <= slack * sample).all():
            levels = np.empty(stack.pixels.shape, np.uint8)
            n = len(levels)
            if _as_levels(stack.pixels.reshape(n, -1), to_8_bit, slack, levels.reshape(n, -1)):
                return stack._replace(pixels=frozen(levels)), np.ones(n)
    return stack, to_8_bit


def count_cubes(extrema: Extrema, to_8_bit: np.ndarray, cubes_per_level: np.ndarray) -> np.ndarray:
    """Return N(r) as (n, sizes), given pj / r for each size."""
    values, starts, n_counted, factors = extrema
    counts = np.empty(factors.shape)
    _count(
        frozen(values), frozen(starts), frozen(to_8_bit), _slack(values), cubes_per_level, counts
    )
    counts += n_counted
    counts *= factors
    return counts


def _slack(values: np.ndarray) -> float | None:
    """Return by what share a float such as k / 255 may miss grey level k."""
    return {"f": 2.0**-23, "d": 2.0**-50}.get(values.dtype.char)


@kernel
def _as_levels(pixels: np.ndarray, to_8_bit: np.ndarray, slack: float, levels: np.ndarray) -> bool:
    n_missed = 0
    for i in range(len(pixels)):
        factor = to_8_bit[i]
        for x in range(pixels.shape[1]):
            level = pixels[i, x] * factor
            whole = np.rint(level)
            fits = (abs(level - whole) <= slack * level) & (whole <= 255)
            levels[i, x] = np.int32(whole if fits else 0.0)
            n_missed += not fits
    return n_missed == 0


@kernel(fastmath={"reassoc"})
def _count(
    values: np.ndarray,
    starts: np.ndarray,
    to_8_bit: np.ndarray,
    slack: float | None,
    cubes_per_level: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Sum, for each size, the cubes that boxes need above their lowest."""
    for i in range(len(counts)):
        for s in range(len(cubes_per_level)):
            total = 0.0
            for j in range(np.uint64(starts[s]), np.uint64(starts[s + 1])):
                top = _layer(values[0, i, j], to_8_bit[i], cubes_per_level[s], slack)
                total += top - _layer(values[1, i, j], to_8_bit[i], cubes_per_level[s], slack)
            counts[i, s] = total


@kernel(fastmath=False)
def _layer(value: float, to_8_bit: float, cubes_per_level: float, slack: float | None) -> float:
    level = value * to_8_bit
    if slack is not None:
        level = np.rint(level) if abs(level - np.rint(level)) <= slack * abs(level) else level
    return np.floor(level * cubes_per_level + _WHOLE_NUMBER)
