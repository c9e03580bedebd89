"""Features or predictions across an image."""

import warnings
from collections.abc import Callable
from math import prod, sqrt
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from skfractal._images.faults import BadImageWarning, ImageError
from skfractal._images.picture import ImageLike
from skfractal._kernels.two_tones import find_threshold
from skfractal._parameters import Sides, check_choice
from skfractal._raster import Raster
from skfractal.inspection._windows import (
    Results,
    WindowedImage,
    make_grid,
    one_warning_of_each_kind,
    read_for,
)
from skfractal.models._familiarity import UnfamiliarImageWarning
from skfractal.models._parts import Parts, first_extractor, inner_parts, take_apart
from skfractal.roughness._fit import fractal_dimension

MAX_VALUES = 2**27
LEAST_SHARE_OF_SIDE = 0.5
"""A model's window is at least this share of the side of its training images."""

_WINDOWS_TO_FIT = 256
_WINDOWS_TO_JUDGE = 32
_MOST_UNFAMILIAR = 0.25

ResponseMethod = Literal["auto", "predict", "predict_proba", "decision_function", "transform"]


def feature_map(
    estimator: BaseEstimator | Callable[[np.ndarray], ArrayLike],
    image: ImageLike,
    window: Sides,
    step: Sides | None = None,
    *,
    response_method: ResponseMethod = "auto",
) -> np.ndarray:
    """Slide a window over an image, and measure or predict at each position.

    For :class:`FractalFeatures`, and models built on it, all windows are pooled from one pass over
    the image. Anything else gets each window as an image of its own.

    Parameters
    ----------
    estimator : extractor, fitted estimator of images, or callable
        An extractor that is not fitted is left so; a copy is fitted to the windows. A function,
        such as :func:`fractal_dimension`, takes one window and returns a number or an array.
    image : array, path, bytes or Picture
        One image, which may be masked. It is read with the estimator's own settings.
    window : int or (int, int)
        The window's side, or its height and width, in pixels of the image as it is given. A
        model's window must have at least half the side of its training images, since it would
        take the scatter of smaller ones for signal.
    step : int or (int, int), default=None
        The distance between windows. None sets them side by side.
    response_method : {"auto", "predict", "predict_proba", "decision_function", "transform"}, \
            default="auto"
        "auto" is ``predict`` if the estimator has it, and otherwise ``transform``.

    Returns
    -------
    ndarray of shape (n_rows, n_columns) or (n_rows, n_columns, n_outputs)
        Entry (i, j) is for the window whose top left corner is i steps down and j across. It is
        NaN where a window cannot be measured, such as one that is masked or has no mass.

    See Also
    --------
    FractalSegmenter : A class for every pixel.
    skfractal.plot.FeatureMapDisplay : Lay a map over its image.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import Lacunarity, feature_map
    >>> image = np.hstack([np.ones((8, 8)), np.eye(8), np.zeros((8, 8))])
    >>> feature_map(Lacunarity(r=1), image, window=8)[..., 0]
    array([[ 1.,  8., nan]])
    """
    method = choose_method(estimator, response_method)
    raster, reading = read_for(first_extractor(estimator), image)
    if estimator is fractal_dimension:
        raster = _as_shape(raster)
    windows = WindowedImage(raster, reading, make_grid(raster.shape, window, step))
    if method is None:
        parts, results = None, windows.one_by_one(estimator)
    else:
        estimator = fitted_to_windows(estimator, windows)
        parts = take_apart(estimator, method)
        inner = list(inner_parts(estimator)) if parts is None else [parts]
        if method != "transform":
            _check_window_suits(inner, windows)
        results = (
            windows.through(parts) if parts else windows.given_to(getattr(estimator, method), inner)
        )
    with one_warning_of_each_kind():
        values, measured = _gather(results, windows.grid.size)
    if not len(measured):
        raise ValueError(f"No window can be measured: {windows.cause}")
    if parts is not None:
        _warn_if_unfamiliar(parts, windows, measured)
    return values.reshape(*windows.grid.shape, *values.shape[1:])


def choose_method(estimator: BaseEstimator, response_method: str) -> str | None:
    """Return the name of the method to call, or None for a function."""
    check_choice(response_method, "response_method", get_args(ResponseMethod))
    wanted = ("predict", "transform") if response_method == "auto" else (response_method,)
    method = next((name for name in wanted if hasattr(estimator, name)), None)
    is_function = callable(estimator) and response_method == "auto"
    if isinstance(estimator, type) or not (method or is_function):
        raise ValueError(
            f"estimator must be a function, or have the method {' or '.join(wanted)}; "
            f"got {estimator!r}"
        )
    if hasattr(estimator, "area_fractions"):
        raise ValueError("A segmenter needs no windows: its predict([image]) is the map")
    if hasattr(estimator, "predict") and hasattr(estimator, "fit"):
        check_is_fitted(estimator)
    return method


def fitted_to_windows(estimator: BaseEstimator, windows: WindowedImage) -> BaseEstimator:
    """Return a fitted estimator as it is, or fit a copy to a sample of the most visible windows."""
    try:
        if hasattr(estimator, "fit"):
            check_is_fitted(estimator)
        return estimator
    except NotFittedError:
        estimator = clone(estimator)
    n_lost = windows.grid.counts(windows.raster.hidden() | windows.not_finite())
    sample = windows.take(_sample(np.flatnonzero(n_lost == n_lost.min()), _WINDOWS_TO_FIT))
    lenient = {name: "nan" for name in estimator.get_params() if name.endswith("on_error")}
    try:
        with warnings.catch_warnings(action="ignore", category=BadImageWarning):
            return estimator.set_params(**lenient).fit(sample)
    except ImageError as error:
        raise ValueError(f"No window can be measured: {error.cause}") from None


def _as_shape(raster: Raster) -> Raster:
    """Make an image of two tones a bool one, so that an empty window is not a flat surface."""
    threshold = find_threshold(raster.pixels) if raster.pixels.ndim == 2 else None
    if threshold is None:
        return raster
    return raster._replace(pixels=(raster.pixels > threshold) != raster.inverted)


def _check_window_suits(inner: list[Parts], windows: WindowedImage) -> None:
    window, zoom = windows.grid.window, sqrt(prod(windows.zooms))
    side = max((parts.extractor.image_side_ or 0 for parts in inner), default=0) / zoom
    if sqrt(prod(window)) < int(LEAST_SHARE_OF_SIDE * side):
        raise ValueError(
            f"window {window} is far smaller than the model's training images, which were "
            f"{side:.0f} pixels a side, so the map would be mostly noise. Use a window of at least "
            f"{int(LEAST_SHARE_OF_SIDE * side)}, or train on tiles of the window's size; "
            "skfractal.inspection.contribution_map shows which parts drive a prediction"
        )


def _gather(results: Results, n_windows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a row for each window, NaN if it has no result, and the numbers of the others."""
    gathered, is_measured = np.empty(0), np.zeros(n_windows, bool)
    for numbers, values in results:
        if not len(numbers):
            continue
        if not len(gathered):
            shape = n_windows, *values.shape[1:]
            if prod(shape) > MAX_VALUES:
                raise ValueError(
                    f"{n_windows:,} windows of {prod(shape[1:]):,} values each is past the limit "
                    f"of {MAX_VALUES:,} values; use a larger step, or fewer features"
                )
            gathered = np.empty(shape, np.float64 if values.dtype.kind in "buif" else object)
        gathered[numbers], is_measured[numbers] = values, True
    if len(gathered):
        gathered[~is_measured] = np.nan
    return gathered, np.flatnonzero(is_measured)


def _warn_if_unfamiliar(parts: Parts, windows: WindowedImage, measured: np.ndarray) -> None:
    if (flag := parts.flag_unfamiliar) is None:
        return
    sample = _sample(measured, _WINDOWS_TO_JUDGE)
    try:
        unfamiliar = flag(windows.take(sample))
    except ImageError:  # a cut-out can fail where its pooled window does not, as beside a margin
        sample = windows.measure(parts, sample)[0]
        unfamiliar = flag(windows.take(sample)) if len(sample) else np.zeros(1, bool)
    if unfamiliar.mean() > _MOST_UNFAMILIAR:
        warnings.warn(
            f"{unfamiliar.sum()} of {len(sample)} windows that were checked are unlike the "
            "training images, so the map may be far off.",
            UnfamiliarImageWarning,
            stacklevel=3,
        )


def _sample(numbers: np.ndarray, most: int) -> np.ndarray:
    """Take a seeded random sample, since even steps could all fall in one column."""
    if len(numbers) <= most:
        return numbers
    return np.sort(np.random.default_rng(0).choice(numbers, most, replace=False))
