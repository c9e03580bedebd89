"""The dimension of one profile, surface, shape or volume, in full and in short."""

import warnings
from dataclasses import replace
from math import floor, prod
from typing import Any

import numpy as np

from skfractal._images.picture import Picture
from skfractal._kernels.stack import frozen
from skfractal._warnings import NoScalingWarning
from skfractal.io._checks import Crop
from skfractal.roughness._data import Data, read_data, within_mask, without_padding
from skfractal.roughness._heights import fit_heights
from skfractal.roughness._options import Foreground, Kind, Options
from skfractal.roughness._result import ScalingFit
from skfractal.roughness._shapes import fit_shape
from skfractal.roughness._tones import distinct_levels, find_threshold, sample_values

MIN_SIDE = 8

_NO_SCALING = {
    "smooth": "The data do not scale: they are smooth, so their dimension is a line's or a plane's",
    "noise": "The data do not scale: they are uncorrelated noise",
    "no scaling": "The data do not scale: they follow no power law, so the dimension given is only "
    "a measure of their texture. skfractal.plot.ScalingDisplay shows the curve",
}


def fit_scaling(
    data: Any,
    pixel_size: float | tuple[float, ...] | None = None,
    *,
    kind: Kind = "auto",
    scale_range: tuple[float, float] | None = None,
    axis: int | None = None,
    threshold: float | None = None,
    foreground: Foreground = "auto",
    correct: bool = True,
    crop: Crop = "auto",
    page: int | None = None,
) -> ScalingFit:
    """Fit a fractal dimension, with the range of scales over which it holds and an interval.

    Heights, whether a profile or a map, are measured by how their third differences grow with
    distance, which no tilt or parabolic bow affects. A shape, an outline or a binary volume is
    measured by the boxes needed to cover it, wherever it lies in its image.

    Parameters
    ----------
    data : array, path, bytes, open file or Picture
        One profile, image or volume, at least 8 pixels a side. An array may be masked. A TIFF of
        several pages is a volume.
    pixel_size : float or tuple of float, default=None
        The length of a pixel in any unit, or its length along each axis. None takes what a file or
        a :class:`Picture` states, in metres, and otherwise counts in pixels.
    kind : {"auto", "heights", "shape", "outline"}, default="auto"
        ``"auto"`` takes data of two values, JPEG's ripples and a few stray pixels aside, as a
        shape, and others as heights. Where that is unclear, it asks. An ``"outline"`` is where a
        shape meets its background.
    scale_range : (float, float), default=None
        The least and greatest scale to fit, in the unit of ``pixel_size``. None finds them.
    axis : int, default=None
        Measure a height map along this axis only: 0 is down its columns, and 1 along its rows.
    threshold : float, default=None
        The value that parts a shape from its background.
    foreground : {"auto", "bright", "dark"}, default="auto"
        Whether the shape is above the threshold or not. ``"auto"`` is bright, except that the shape
        in a two-valued file that stores white as zero, as ImageJ saves masks, is dark.
    correct : bool, default=True
        Allow for white noise, blur, offsets between scan lines, a few spikes and a constant
        margin in heights, and for lone stray pixels and the width of lines in a shape, wherever the
        data show them.
    crop : "auto", None, int or (top, bottom, left, right), default="auto"
    page : int, default=None
        How to read a file, as in :func:`skfractal.io.read_image`.

    Returns
    -------
    ScalingFit

    Warns
    -----
    NoScalingWarning
        If the data do not scale. The result's ``verdict`` says why.

    See Also
    --------
    fractal_dimension : The dimension alone.
    skfractal.plot.ScalingDisplay : Draw the curve, the range and the slope.

    References
    ----------
    J. T. Kent and A. T. A. Wood, "Estimating the fractal dimension of a locally self-similar
    Gaussian process by using increments", J. R. Stat. Soc. B 59, 1997.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import fit_scaling
    >>> from skfractal.datasets import make_fbm_surface
    >>> heights = make_fbm_surface((256, 256), hurst=0.8, random_state=0)
    >>> heights += np.random.default_rng(0).normal(0, 0.5, heights.shape)
    >>> fit = fit_scaling(heights, pixel_size=0.25)
    >>> round(fit.dimension, 1), round(fit.noise, 1), fit.scale_range
    (2.2, 0.5, (0.25, 12.0))
    """
    if pixel_size is not None:
        data = Picture(data, pixel_size=pixel_size)
    options = Options(kind, scale_range, axis, threshold, foreground, correct, crop, page)
    fit = _read_and_fit(data, options, with_interval=True)
    if not fit.is_scaling:
        warnings.warn(_NO_SCALING[fit.verdict], NoScalingWarning, stacklevel=2)
    return replace(fit, unit="m") if pixel_size is None and fit.pixel_size is not None else fit


def fractal_dimension(
    image: Any,
    *,
    threshold: float | None = None,
    kind: Kind = "auto",
    scale_range: tuple[float, float] | None = None,
    axis: int | None = None,
    foreground: Foreground = "auto",
    correct: bool = True,
    crop: Crop = "auto",
    page: int | None = None,
) -> float:
    """Estimate the fractal dimension of a profile, a surface, a shape or a binary volume.

    This is the ``dimension`` of :func:`fit_scaling`. A grey image is a surface, with a dimension
    from 2 (smooth) to 3 (noise) that does not depend on brightness, contrast or tilt. A bool image,
    the brighter part of one with two values, or what lies above ``threshold``, is a shape, with a
    dimension from 0 to 2.

    Parameters
    ----------
    image : array, path, bytes, open file or Picture
        One profile, image or volume, at least 8 pixels a side. An array may be masked.
    threshold, kind, scale_range, axis, foreground, correct, crop, page
        As for :func:`fit_scaling`.

    Returns
    -------
    float

    Warns
    -----
    NoScalingWarning
        If the data follow no power law, and are neither smooth nor noise.

    See Also
    --------
    fit_scaling : The dimension with its interval, its range of scales and its curve.
    BoxCountingFeatures : Box counts, with a choice of sizes and the fit's R².

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import fractal_dimension
    >>> from skfractal.datasets import make_fbm_surface
    >>> round(fractal_dimension(make_fbm_surface((256, 256), hurst=0.3, random_state=0)), 1)
    2.7
    >>> fractal_dimension(np.eye(256, dtype=bool))
    1.0
    """
    options = Options(kind, scale_range, axis, threshold, foreground, correct, crop, page)
    fit = _read_and_fit(image, options, with_interval=False)
    if fit.verdict == "no scaling":
        warnings.warn(_NO_SCALING[fit.verdict], NoScalingWarning, stacklevel=2)
    return fit.dimension


def _read_and_fit(source: Any, options: Options, with_interval: bool) -> ScalingFit:
    """Turn the user's lengths into pixels, fit, and turn the result's back."""
    options.check()
    try:
        data = read_data(source, options.crop, options.page)
        axis = _as_axis(options.axis, data.values.ndim)
        _check_size(data.values.shape, axis)
        length, span = _pixel_length(data.pixel_size, axis), options.scale_range
        if span is not None:
            span = span[0] / (length or 1), span[1] / (length or 1)
        fit = _fit_in_pixels(data, options._replace(axis=axis, scale_range=span), with_interval)
    except ValueError as error:
        if str(error).startswith("Cannot read "):
            raise
        raise ValueError(f"The data cannot be measured: {error}") from None
    if length is None:
        return fit
    low, high = fit.scale_range
    return replace(
        fit,
        scale_range=(low * length, high * length),
        scales=fit.scales * length,
        blur=fit.blur * length,
        pixel_size=length,
    )


def _fit_in_pixels(data: Data, options: Options, with_interval: bool) -> ScalingFit:
    threshold = 0 if data.is_bool and options.kind != "heights" else options.threshold
    if threshold is None:
        if options.correct and not options.wants_shape:
            data = without_padding(data)
        levels, threshold = _levels_and_threshold(data, options)
    if threshold is None:
        data = within_mask(data)
        return fit_heights(
            data.values,
            data.visible,
            levels,
            axis=options.axis,
            lag_range=options.scale_range,
            correct=options.correct,
            with_interval=with_interval,
        )
    if options.axis is not None:
        raise ValueError('it is a shape, and axis is for height maps; pass kind="heights"')
    is_dark = options.foreground == "dark"
    if options.foreground == "auto" and options.threshold is None:
        is_dark = data.inverted
    return fit_shape(
        _mark_shape(data, threshold, is_dark),
        data.visible,
        outline=options.kind == "outline",
        size_range=options.scale_range,
        correct=options.correct,
    )


def _check_size(shape: tuple[int, ...], axis: int | None) -> None:
    if (min(shape) if axis is None else shape[axis]) < MIN_SIDE:
        advice = "; pass a profile as a 1-D array" if len(shape) == 2 and 1 in shape else ""
        raise ValueError(f"its shape {shape} is under {MIN_SIDE} pixels a side{advice}")


def _as_axis(axis: int | None, ndim: int) -> int | None:
    if axis is None or (ndim == 1 and axis in (0, -1)):
        return None
    if ndim != 2:
        raise ValueError(f"axis={axis} is for height maps, and it has {ndim} axes")
    return int(axis) % 2


def _pixel_length(pixel_size: tuple[float, ...] | None, axis: int | None) -> float | None:
    """Return one length for a pixel. Its being oblong changes no exponent."""
    if pixel_size is None:
        return None
    if axis is not None or len(set(pixel_size)) == 1:
        return pixel_size[axis or 0]
    return float(prod(pixel_size) ** (1 / len(pixel_size)))


def _levels_and_threshold(data: Data, options: Options) -> tuple[np.ndarray, float | None]:
    """Return a sample of the data's distinct values, and their threshold if they are a shape."""
    values, visible = data.values, data.visible
    sample = sample_values(values, visible)
    levels = distinct_levels(values, visible, sample)
    if options.kind == "heights":
        if values.ndim == 3:
            raise ValueError('it is a volume, which is measured as a shape, but kind is "heights"')
        return levels, None
    threshold = find_threshold(values, visible, sample, levels)
    if threshold is not None or not (options.wants_shape or values.ndim == 3):
        return levels, threshold
    if len(levels) == 1:
        return levels, 0.0
    what = "a volume is measured as a shape, and it" if values.ndim == 3 else "it"
    raise ValueError(f"{what} has more than two values; pass threshold to say which are shape")


def _mark_shape(data: Data, threshold: float, is_dark: bool) -> np.ndarray:
    """Return 1 for the shape's visible pixels, and 0 for all others."""
    if data.is_bool and not is_dark:
        return frozen(data.values)
    # Integers are compared faster with an integer, and float32 must not round the threshold.
    limit = floor(threshold) if data.values.dtype.kind == "u" else np.float64(threshold)
    shape = (data.values <= limit if is_dark else data.values > limit).view(np.uint8)
    if data.visible is not None:
        shape &= data.visible
    return shape
