"""The arguments that the generators share."""

import numpy as np
from sklearn.utils import check_random_state

from skfractal._kernels.stack import check_pixel_count
from skfractal._parameters import as_shape

Seed = int | np.random.RandomState | np.random.Generator | None


def as_generator(random_state: Seed) -> np.random.Generator:
    """Follow scikit-learn's rules for ``random_state``, but draw with numpy's faster generator."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1, size=4))


def as_image_shape(shape: tuple[int, int], least: int = 1) -> tuple[int, int]:
    """Check the shape of an image that is to be made."""
    height, width = as_shape(shape, "shape", least)
    check_pixel_count(height, width)
    return height, width
