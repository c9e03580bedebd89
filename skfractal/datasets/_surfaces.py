"""Images whose fractal dimensions are known."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from sklearn.utils import check_random_state

from skfractal._kernels.stack import MAX_PIXELS
from skfractal._parameters import as_shape, check_number

Seed = int | np.random.RandomState | np.random.Generator | None
MAX_DIAGONAL = 6000


def make_fbm_surface(
    shape: tuple[int, int] = (256, 256), hurst: float = 0.5, random_state: Seed = None
) -> np.ndarray:
    """Draw a fractional Brownian surface, whose fractal dimension is ``3 - hurst``.

    The covariance is exact: the heights of two pixels a distance d apart differ by a normal
    amount of variance ``d ** (2 * hurst)``. The method is Stein's circulant embedding (Journal of
    Computational and Graphical Statistics 11, 2002).

    Parameters
    ----------
    shape : (int, int), default=(256, 256)
        Height and width. Time and memory grow with the square of the diagonal, which may be up
        to 6,000 pixels long.
    hurst : float, default=0.5
        The Hurst exponent, strictly between 0 (rough) and 1 (smooth).
    random_state : int, RandomState, Generator or None, default=None
        Pass an int for the same surface every time.

    Returns
    -------
    ndarray of shape ``shape``
        Signed heights, 0 at the top left corner.

    Examples
    --------
    >>> from skfractal.datasets import make_fbm_surface
    >>> surface = make_fbm_surface((64, 96), hurst=0.3, random_state=0)
    >>> round(float((surface[1:] - surface[:-1]).var()), 1)
    1.0
    """
    height, width = as_shape(shape, "shape")
    check_number(hurst, "hurst", 0, 1, exclusive=True)
    diagonal = float(np.hypot(height, width))
    if diagonal > MAX_DIAGONAL:
        raise ValueError(f"the diagonal of shape={shape} is past the limit of {MAX_DIAGONAL:,}")
    rng = as_generator(random_state)

    amplitude, bowl = _embed(height, width, diagonal, 2 * float(hurst))
    spectrum = fft.rfft2(rng.standard_normal((len(amplitude), 2 * amplitude.shape[1] - 2)))
    spectrum *= amplitude
    field = fft.irfft(fft.ifft(spectrum, axis=0, overwrite_x=True)[:height])[:, :width]

    # A random plane puts back the quadratic term that made the covariance stationary.
    down, across = rng.standard_normal(2) * np.sqrt(2 * bowl) / diagonal
    plane = np.add.outer(down * np.arange(height), across * np.arange(width))
    return (field - field[0, 0] + plane) * (diagonal**hurst / np.sqrt(2))


def _embed(height: int, width: int, diagonal: float, power: float) -> tuple[np.ndarray, float]:
    """Return the root spectrum of Stein's covariance on a torus, and its quadratic coefficient.

    In units of the diagonal the covariance is ``level - d**power + bowl * d**2`` up to d = 1.
    Smooth surfaces need a tail out to d = 2 for it to be positive definite.
    """
    reach, tail = (1, 0.0) if power <= 1.5 else (2, power * (2 - power) / 18)
    bowl = power / 2 - 2 * tail
    level = 1 + tail - bowl

    # Each period is long enough that no two pixels of the image feel each other round the back.
    halves = [fft.next_fast_len(int(n + reach * diagonal) // 2 + 1, True) for n in (height, width)]
    rows, columns = (np.arange(half + 1) for half in halves)
    covariance = np.zeros((len(rows), len(columns)))
    for down in (rows, 2 * halves[0] - rows):
        for across in (columns, 2 * halves[1] - columns):
            distance = np.hypot(down[:, np.newaxis], across) / diagonal
            near, far = distance <= 1, (distance > 1) & (distance < reach)
            covariance[near] += level - distance[near] ** power + bowl * distance[near] ** 2
            covariance[far] += tail * (reach - distance[far]) ** 3 / distance[far]
    quadrant = np.sqrt(fft.dctn(covariance, type=1).clip(min=0))  # negative only by rounding
    return np.vstack([quadrant, quadrant[-2:0:-1]]), bowl


def make_cascade(
    weights: ArrayLike = ((0.1, 0.2), (0.3, 0.4)), levels: int = 8, random_state: Seed = None
) -> np.ndarray:
    """Build a multiplicative cascade, a multifractal whose every dimension is known.

    Each level splits every cell into b × b parts and shares its mass out by ``weights``. On boxes
    whose side is a power of b, D_q = log_b(Σ wᵢ^q) / (1 − q), over the weights that are not 0.

    Parameters
    ----------
    weights : array-like of shape (b, b), default=((0.1, 0.2), (0.3, 0.4))
        Shares of the mass, which are divided by their sum. Zeros leave holes:
        ``[[1, 1, 1], [1, 0, 1], [1, 1, 1]]`` gives the Sierpinski carpet.
    levels : int, default=8
        How many times to split.
    random_state : int, RandomState, Generator or None, default=None
        If given, the weights are shuffled afresh in every cell, which changes the picture and
        none of its dimensions. None keeps them in place.

    Returns
    -------
    ndarray of shape (b ** levels, b ** levels)
        Masses that sum to 1.

    Examples
    --------
    >>> from skfractal.datasets import make_cascade
    >>> make_cascade(levels=2)
    array([[0.01, 0.02, 0.02, 0.04],
           [0.03, 0.04, 0.06, 0.08],
           [0.03, 0.06, 0.04, 0.08],
           [0.09, 0.12, 0.12, 0.16]])
    """
    shares = np.asarray(weights, dtype=np.float64)
    if shares.ndim != 2 or not 2 <= len(shares) == shares.shape[1]:
        raise ValueError(f"weights must be a square of at least 2 × 2, not of shape {shares.shape}")
    if not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
        raise ValueError("weights must be finite, not negative, and not all 0")
    base = len(shares)
    most_levels = int(np.log2(MAX_PIXELS) / np.log2(shares.size))
    check_number(levels, "levels", 1, most_levels, whole=True)
    rng = None if random_state is None else as_generator(random_state)

    mass = np.ones((1, 1))
    for _ in range(levels):
        side = len(mass)
        parts = mass[..., np.newaxis] * (shares / shares.sum()).ravel()
        if rng is not None:
            rng.permuted(parts, axis=2, out=parts)
        mass = parts.reshape(side, side, base, base).swapaxes(1, 2).reshape(side * base, -1)
    return mass


def as_generator(random_state: Seed) -> np.random.Generator:
    """Follow scikit-learn's rules for ``random_state``, but draw with numpy's faster generator."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1, size=4))
