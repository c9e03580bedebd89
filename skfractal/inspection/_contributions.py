"""Which parts of an image push its prediction which way."""

from collections.abc import Callable, Hashable

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skfractal._images.faults import ImageError
from skfractal._images.margins import with_margin_hidden
from skfractal._images.picture import ImageLike
from skfractal._images.reading import Reading, prepare
from skfractal._kernels.texture.pooling import Outside
from skfractal._parameters import Sides, as_shape
from skfractal._raster import Raster
from skfractal.features._base import FeatureExtractor
from skfractal.inspection._response import as_outputs, check_explainable, targets_of
from skfractal.inspection._windows import (
    Grid,
    Results,
    as_input,
    one_warning_of_each_kind,
    read_for,
    takes_one_pass,
)
from skfractal.models._parts import first_extractor, run, steps_of, take_apart

MAX_PARTS = 4096

_PARTS_IN_AN_IMAGE = 64
_LEAST_USUAL_SIDE = 4
_PIXELS_PER_CALL = 2**23


def contribution_map(
    estimator: BaseEstimator,
    image: ImageLike,
    window: Sides | None = None,
    *,
    target: Hashable = None,
) -> Bunch:
    """Find how much each part of an image adds to its prediction, by leaving it out.

    Each window in turn is left out, which unlike painting it over adds no edges, and the rest is
    predicted. So the model always sees an image of the size that it knows. A part counts as it
    differs from the rest of its image: in an even texture, none stands out.

    :class:`FractalFeatures` measures the image once, and takes each window out of its sums. Any
    other extractor measures a masked copy of the image for each window.

    Parameters
    ----------
    estimator : fitted classifier or regressor of images
        Built on any of our extractors. A classifier is explained by its score for one class, and a
        growth rate by its logarithm.
    image : array, path, bytes or Picture
        One image, which is read with the estimator's own settings.
    window : int or (int, int), default=None
        The side of the part that is left out. Parts overlap by half. None takes about 1/64 of
        the image.
    target : class label or int, default=None
        The class, or the output of a regressor, to explain. None is the class that scores highest,
        or the only output.

    Returns
    -------
    Bunch
        contributions : ndarray of shape (n_rows, n_columns)
            The response to the whole image, less that without the window whose top left corner is
            i steps down and j across. Positive parts raise it. NaN where a window is masked.
        window, step : (int, int)
            In pixels of the image. The last windows are cut short at its sides.
        response : float
            The prediction or the score for the whole image.
        target : class label or int
            What is explained.

    See Also
    --------
    skfractal.plot.ContributionMapDisplay : Lay the result over its image.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import Lacunarity, inspection
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> even, spotted = np.ones((2, 32, 32))
    >>> spotted[:4, :4] = 9
    >>> model = make_pipeline(Lacunarity(r=1), LinearRegression()).fit([even, spotted], [0, 1])
    >>> inspection.contribution_map(model, spotted, 16).contributions.round(1)
    array([[ 1. , -0.2, -0.2],
           [-0.2, -0.2, -0.2],
           [-0.2, -0.2, -0.2]])
    """
    check_explainable(estimator)
    raster, reading = read_for(first_extractor(estimator), image)
    raster = with_margin_hidden(raster) if reading.strips_margins else raster
    grid, step = _make_grid(raster.shape, window)
    parts = take_apart(estimator, "response")

    def respond(rasters: list[Raster]) -> np.ndarray:
        images = [as_input(each, reading) for each in rasters]
        if parts is None:
            return as_outputs(run(steps_of(estimator, "response"), images), estimator)
        return as_outputs(parts.finish(parts.with_settings(verbose=0).measure(images)), estimator)

    shown = np.array([_shows(raster, box) for box in grid.boxes(np.arange(grid.size))])
    values = np.full(grid.size, np.nan)
    with one_warning_of_each_kind():
        (whole,) = respond([raster])
        targets = targets_of(estimator, len(whole), target)
        if target is None and len(targets) > 1 and not hasattr(estimator, "classes_"):
            raise ValueError(f"target must be one of {targets}; got None")
        output = whole.argmax() if target is None else targets.index(target)
        if parts is not None and takes_one_pass(parts) and np.isfinite(whole[output]):
            table = _rows_whole_and_without(parts.extractor, raster, reading, grid)
            measured = np.isfinite(table).all(axis=1) & np.append(True, shown)
            responses = as_outputs(parts.finish(table[measured]), estimator)[:, output]
            values[measured[1:]] = responses[0] - responses[1:]
        remaining = np.flatnonzero(shown & np.isnan(values))
        for numbers, without in _by_masking(respond, raster, grid, remaining):
            values[numbers] = whole[output] - without[:, output]
    return Bunch(
        contributions=values.reshape(grid.shape),
        window=grid.window,
        step=step,
        response=float(whole[output]),
        target=targets[output],
    )


def _make_grid(shape: tuple[int, ...], window: Sides | None) -> tuple[Grid, tuple[int, int]]:
    if window is None:
        side = round(np.sqrt(np.prod(shape) / _PARTS_IN_AN_IMAGE) / 4) * 4
        down, across = (min(max(side, _LEAST_USUAL_SIDE), max(n // 2, 2)) for n in shape)
        window = down, across
    height, width = as_shape(window, "window", least=2)
    if height > shape[0] or width > shape[1] or 2 * height * width > np.prod(shape):
        raise ValueError(f"window {(height, width)} must be at most half of an image of {shape}")
    down, across = height // 2, width // 2
    tops = np.arange(0, shape[0] - height + down, down)
    grid = Grid((height, width), tops, np.arange(0, shape[1] - width + across, across))
    if grid.size > MAX_PARTS:
        raise ValueError(
            f"{grid.size:,} parts is past the limit of {MAX_PARTS:,}; use a larger window"
        )
    return grid, (down, across)


def _rows_whole_and_without(
    extractor: FeatureExtractor, raster: Raster, reading: Reading, grid: Grid
) -> np.ndarray:
    """Return the features of the whole image, and then those without each window, from one pass."""
    stack = prepare(raster, reading._replace(strips_margins=False))
    down, across = reading.zooms(raster.pixel_size)
    tops = np.append(-grid.window[0], grid.tops)  # windows above the image leave nothing out
    shape = grid.window[0] * down, grid.window[1] * across
    windows = Outside(tops * down, grid.lefts * across, shape)
    (rows,) = extractor.region_rows(stack, windows)
    return rows.reshape(-1, rows.shape[-1])[len(grid.lefts) - 1 :]


def _by_masking(
    respond: Callable[[list[Raster]], np.ndarray], raster: Raster, grid: Grid, numbers: np.ndarray
) -> Results:
    """Yield some of the windows at a time, and the responses to copies in which each is masked."""
    per_call = max(_PIXELS_PER_CALL // raster.pixels.size, 1)
    for start in range(0, len(numbers), per_call):
        some = numbers[start : start + per_call]
        try:
            yield some, respond([_without(raster, box) for box in grid.boxes(some)])
        except ImageError as error:
            raise ValueError(
                f"The image cannot be measured without a window of {grid.window}, so try a "
                f"smaller one: {error.cause}"
            ) from None


def _shows(raster: Raster, box: tuple[slice, slice]) -> bool:
    return not np.ma.getmask(raster.pixels[box]).all()


def _without(raster: Raster, box: tuple[slice, slice]) -> Raster:
    hidden = np.zeros(raster.shape, bool)
    hidden[box] = True
    return raster.hiding(hidden)
