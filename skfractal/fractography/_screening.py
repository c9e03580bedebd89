"""Faults among the training images that would spoil a whole calibration."""

import warnings

import numpy as np
from scipy.stats import median_abs_deviation

from skfractal._images.collection import Images
from skfractal._images.estimator import ImageEstimator, reading_of
from skfractal._images.reading import Source
from skfractal._images.resampling import TOLERANCE, describe
from skfractal.models._parts import image_readers
from skfractal.models._rows import files_in_row, n_rows, name_rows

LEAST_FEATURES = 10
BLANK_ODDNESS = 5.5
"""Sound simulated images stay under 2 with the default features, and under 4 with box counts."""
GROSS_ERROR = 6  # standard deviations


def one_pixel_size(fitted: object, X: Images) -> np.ndarray:
    """Return the pixel size of each extractor that knows one, and refuse a mixture."""
    widths = []
    for extractor in image_readers(fitted):
        if (sizes := getattr(extractor, "pixel_size_range_", None)) is not None:
            finest, coarsest = sizes
            if (coarsest > finest * (1 + TOLERANCE)).any():
                raise ValueError(
                    f"The pixel size is {_where(coarsest, X, extractor)}, but "
                    f"{_where(finest, X, extractor)}. A calibration holds for one pixel size, to "
                    f"within {TOLERANCE:.0%}. To resample them all, use the estimator "
                    f"make_fractal_pipeline(pixel_size={coarsest.max():.4g})."
                )
            widths.append((finest[-1] + coarsest[-1]) / 2)
    return np.array(list(dict.fromkeys(widths)))


def _where(size: np.ndarray, X: Images, extractor: ImageEstimator) -> str:
    """Describe a pixel size, and name the first image that has it."""
    for row in range(n_rows(X)):
        for image in files_in_row(X, row):
            if Source(row, image, reading_of(extractor)).pixel_size == tuple(size):
                return f"{describe(tuple(size))} in {name_rows(X, np.array([row]))}"
    return f"{describe(tuple(size))} in some images"


def refuse_blank_images(X: Images, features: np.ndarray) -> None:
    """Refuse images most of whose features are extreme, by a measure that they cannot sway."""
    distance = np.abs(features - np.median(features, axis=0))
    usual = np.median(distance, axis=0)
    if np.sum(usual > 0) < LEAST_FEATURES:
        return
    oddness = np.median(distance[:, usual > 0] / usual[usual > 0], axis=1)
    blank = np.flatnonzero(oddness > BLANK_ODDNESS * np.quantile(oddness, 0.8, method="lower"))
    if blank.size:
        raise ValueError(
            f"{len(blank)} training image(s) are nothing like the others, as a blank frame would "
            f"be, and would spoil the calibration: {name_rows(X, blank)}. Leave them out."
        )


def check_errors(X: Images, errors: np.ndarray) -> None:
    """Name the images whose held-out errors of ln(rate) are far beyond the others'."""
    limit = max(GROSS_ERROR * median_abs_deviation(errors, scale="normal"), np.log(3))
    if (gross := np.flatnonzero(np.abs(errors - np.median(errors)) > limit)).size:
        warnings.warn(
            f"{len(gross)} training image(s) are read far worse than the rest when held out, and "
            f"widen every interval: {name_rows(X, gross)}. Is a rate mistyped, an image spoilt, or "
            "the estimator unstable?",
            stacklevel=3,
        )
