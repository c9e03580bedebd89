"""The dimension of one profile, surface, shape or volume, in full and in short."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from math import prod
from typing import Literal, NamedTuple, get_args

import numpy as np

from skfractal._images.arrays import MOST_PLAIN_BANDS, as_array, with_bands_last, without_alpha
from skfractal._images.faults import blaming
from skfractal._images.margins import without_margin
from skfractal._images.picture import ImageLike, Picture, is_file
from skfractal._images.reading import Reading, Source
from skfractal._images.stacking import stack_of_one
from skfractal._kernels.stack import Stack
from skfractal._kernels.two_tones import as_shapes, find_threshold
from skfractal._parameters import check_choice, check_number
from skfractal._raster import Raster
from skfractal._warnings import NoScalingWarning
from skfractal.io._checks import Crop, check_options
from skfractal.roughness._box_dimension import fit_shape
from skfractal.roughness._heights import fit_heights
from skfractal.roughness._result import ScalingFit

Kind = Literal["auto", "heights", "shape", "outline"]
Foreground = Literal["auto", "bright", "dark"]
Correction = Literal["noise", "blur", "line_offsets", "spikes", "padding", "strays", "width"]

_LEAST_SIDE = 8
_KINDS, _FOREGROUNDS, _CORRECTIONS = map(get_args, (Kind, Foreground, Correction))
_NO_SCALING = {
    "smooth": "The data do not scale: they are smooth, so their dimension is a line's or a plane's",
    "noise": "The data do not scale: they are uncorrelated noise",
    "no scaling": "The data do not scale: they follow no power law, so the dimension given is only "
    "a measure of their texture. skfractal.plot.ScalingDisplay shows the curve",
}
_JUMPS = (
    ". A few jumps or spots hold most of their roughness; if those are objects on a background, "
    "pass threshold to measure them as a shape"
)


class _Options(NamedTuple):
    """What ``fit_scaling`` and ``fractal_dimension`` share; the former documents each."""

    kind: Kind
    scale_range: tuple[float, float] | None
    axis: int | None
    threshold: float | None
    foreground: Foreground
    correct: bool | Collection[Correction]
    crop: Crop
    page: int | None

    @property
    def wants_shape(self) -> bool:
        is_asked_for = self.kind in ("shape", "outline")
        return is_asked_for or self.threshold is not None or self.foreground != "auto"

    @property
    def corrections(self) -> Collection[str]:
        if isinstance(self.correct, bool | np.bool_):
            return _CORRECTIONS if self.correct else ()
        return self.correct

    def check(self) -> None:
        check_choice(self.kind, "kind", _KINDS)
        check_choice(self.foreground, "foreground", _FOREGROUNDS)
        if not isinstance(self.correct, bool | np.bool_):
            if not isinstance(self.correct, list | tuple | set | frozenset):
                raise ValueError(f"correct must be a bool or a list of names; got {self.correct!r}")
            for name in self.correct:
                check_choice(name, "each name in correct", _CORRECTIONS)
        check_number(self.threshold, "threshold", optional=True)
        check_number(self.axis, "axis", -2, 1, whole=True, optional=True)
        check_options(self.crop, self.page)
        if self.scale_range is not None:
            ends = np.array(self.scale_range, dtype=object)
            if ends.shape != (2,):
                raise ValueError(f"scale_range must be None or (least, greatest); got {ends}")
            check_number(ends[0], "the start of scale_range", 0)
            if ends[1] != np.inf:
                check_number(ends[1], "the end of scale_range", ends[0], exclusive=True)
        if self.kind == "heights" and self.wants_shape:
            raise ValueError('threshold and foreground are for shapes, but kind is "heights"')


def fit_scaling(
    data: ImageLike,
    pixel_size: float | tuple[float, ...] | None = None,
    *,
    kind: Kind = "auto",
    scale_range: tuple[float, float] | None = None,
    axis: int | None = None,
    threshold: float | None = None,
    foreground: Foreground = "auto",
    correct: bool | Collection[Correction] = True,
    crop: Crop = "auto",
    page: int | None = None,
) -> ScalingFit:
    """Fit a fractal dimension, with the range of scales over which it holds and an interval.

    Heights, whether a profile or a map, are measured by how their third differences grow with
    distance, which no tilt or parabolic bow affects. A shape, an outline or a binary volume is
    measured by the boxes that it touches, averaged over every offset of their grid.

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
        shape, and others as heights. An ``"outline"`` is where a shape meets its background.
    scale_range : (float, float), default=None
        The least and greatest scale to fit, in the unit of ``pixel_size``. None finds them.
    axis : int, default=None
        Measure a height map along this axis only: 0 is down its columns, and 1 along its rows.
    threshold : float, default=None
        The value that parts a shape from its background.
    foreground : {"auto", "bright", "dark"}, default="auto"
        Whether the shape is above the threshold or not. ``"auto"`` is bright, except that the shape
        in a two-valued file that stores white as zero, as ImageJ saves masks, is dark.
    correct : bool or list of str, default=True
        What to allow for, wherever the data show it: everything, nothing, or those named. For
        heights there are ``"noise"``, ``"blur"``, ``"line_offsets"``, ``"spikes"`` and
        ``"padding"``. For a shape there are ``"strays"`` and the ``"width"`` of its lines.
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
    >>> round(fit.dimension, 1), round(fit.noise, 1), fit.verdict
    (2.2, 0.5, 'scales')
    """
    if pixel_size is not None:
        data = Picture(data, pixel_size=pixel_size)
    options = _Options(kind, scale_range, axis, threshold, foreground, correct, crop, page)
    fit = _read_and_fit(data, options, in_full=True)
    if not fit.is_scaling:
        _warn(fit)
    if pixel_size is not None or fit.pixel_size is None:
        return fit
    return replace(fit, unit="m", by_axis=tuple(replace(one, unit="m") for one in fit.by_axis))


def fractal_dimension(
    image: ImageLike,
    *,
    threshold: float | None = None,
    kind: Kind = "auto",
    scale_range: tuple[float, float] | None = None,
    axis: int | None = None,
    foreground: Foreground = "auto",
    correct: bool | Collection[Correction] = True,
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
    options = _Options(kind, scale_range, axis, threshold, foreground, correct, crop, page)
    fit = _read_and_fit(image, options, in_full=False)
    if fit.verdict == "no scaling":
        _warn(fit)
    return fit.dimension


def _warn(fit: ScalingFit) -> None:
    warnings.warn(_NO_SCALING[fit.verdict] + _JUMPS * fit.has_jumps, NoScalingWarning, stacklevel=3)


def _read_and_fit(source: ImageLike, options: _Options, in_full: bool) -> ScalingFit:
    """Turn the user's lengths into pixels, fit, and turn the result's back."""
    options.check()
    with blaming("The data cannot be measured"):
        raster, ndim = _read(source, options)
        stack = stack_of_one(raster.pixels, ndim)
        axis = _as_axis(options.axis, ndim)
        _check_layout(stack, axis)
        stack, span = stack.grey(), options.scale_range
        if span is not None and raster.pixel_size is not None:
            length = _pixel_length(raster.pixel_size, axis)
            span = span[0] / length, span[1] / length

        threshold = _find_threshold(stack, options)
        if threshold is None:
            inside = _without_padding(stack) if "padding" in options.corrections else stack
            fit = fit_heights(inside, axis, span, options.corrections, in_full)
            if inside is not stack:
                fit = replace(fit, n_padding=int(stack.areas()[0] - inside.areas()[0]))
        else:
            is_dark = options.foreground == "dark"
            if options.foreground == "auto" and options.threshold is None:
                is_dark = raster.inverted
            shape = as_shapes(stack, np.array([threshold], np.float64), is_dark)
            fit = fit_shape(shape, options.kind == "outline", span, options.corrections)
    return fit if raster.pixel_size is None else _in_lengths(fit, raster.pixel_size, axis)


def _read(source: ImageLike, options: _Options) -> tuple[Raster, int]:
    """Read the data, and tell how many axes they turn out to have."""
    if isinstance(source, np.ndarray):  # a Source would cost as much as a small fit
        array = as_array(source)
        ndim = _count_axes(array.shape)
        return Raster(without_alpha(with_bands_last(array, ndim, None), ndim)), ndim
    picture, reading = Picture(source), Reading(crop=options.crop, page=options.page)
    if not is_file(picture.source):
        picture.source = as_array(picture.source)
        reading = reading._replace(ndim=_count_axes(picture.source.shape))
    try:
        opened = Source(0, picture, reading)
    except ValueError:  # a file of several pages is a volume, unless one is chosen
        if options.page is not None or not is_file(picture.source):
            raise
        opened = Source(0, picture, reading._replace(ndim=3))
    return opened.read(), opened.reading.ndim


def _count_axes(shape: tuple[int, ...]) -> int:
    if len(shape) > 3:
        raise ValueError(f"its shape is {shape}, which is not one image, profile or volume")
    if len(shape) == 3 and min(shape[0], shape[2]) <= MOST_PLAIN_BANDS:
        return 2
    return len(shape) or 2


def _as_axis(axis: int | None, ndim: int) -> int | None:
    if axis is None or (ndim == 1 and axis in (0, -1)):
        return None
    if ndim != 2:
        raise ValueError(f"axis={axis} is for height maps, and it has {ndim} axes")
    return int(axis) % 2


def _check_layout(stack: Stack, axis: int | None) -> None:
    if stack.n_bands not in (1, 3):
        raise ValueError(
            f"it has {stack.n_bands} bands, and only one image can be measured. Pass one "
            "band, or red, green and blue"
        )
    shape = stack.shape
    if (min(shape) if axis is None else shape[axis]) < _LEAST_SIDE:
        advice = "; pass a profile as a 1-D array" if len(shape) == 2 and 1 in shape else ""
        raise ValueError(f"its shape {shape} is under {_LEAST_SIDE} pixels a side{advice}")


def _find_threshold(stack: Stack, options: _Options) -> float | None:
    """Return the value that parts a shape from its background, or None for heights."""
    values, is_volume = stack.pixels, stack.pixels.ndim == 4
    if options.kind == "heights":
        if is_volume:
            raise ValueError('it is a volume, which is measured as a shape, but kind is "heights"')
        return None
    threshold = 0 if stack.is_binary else options.threshold
    if threshold is None:
        values = values if stack.visible is None else values[stack.visible.view(bool)]
        threshold = find_threshold(values)
    if threshold is None and (options.wants_shape or is_volume):
        if values.min() < values.max():
            what = "a volume is measured as a shape, and it" if is_volume else "it"
            raise ValueError(f"{what} has over two values; pass threshold to say which are shape")
        threshold = 0
    if threshold is not None and options.axis is not None and len(stack.shape) == 2:
        raise ValueError('it is a shape, and axis is for height maps; pass kind="heights"')
    return threshold


def _without_padding(stack: Stack) -> Stack:
    """Leave out a constant margin around a height map, whose edge would read as a cliff."""
    (values,) = stack.pixels
    if values.ndim != 2 or stack.visible is not None:
        return stack
    inside = without_margin(values)
    if inside.size == values.size and not np.ma.is_masked(inside):
        return stack
    row, column = values[len(values) // 2], values[:, values.shape[1] // 2]
    if (row == row[0]).all() or (column == column[0]).all():  # grooves: every line is constant
        return stack
    return stack_of_one(inside, 2)


def _pixel_length(pixel_size: tuple[float, ...], axis: int | None) -> float:
    """Return one length for a pixel. Its being oblong changes no exponent."""
    if axis is not None or len(set(pixel_size)) == 1:
        return pixel_size[axis or 0]
    return float(prod(pixel_size) ** (1 / len(pixel_size)))


def _in_lengths(fit: ScalingFit, pixel_size: tuple[float, ...], axis: int | None) -> ScalingFit:
    length = _pixel_length(pixel_size, axis)
    return replace(
        fit,
        scale_range=(fit.scale_range[0] * length, fit.scale_range[1] * length),
        scales=fit.scales * length,
        blur=fit.blur * length,
        width=fit.width * length,
        pixel_size=length,
        by_axis=tuple(_in_lengths(one, pixel_size, along) for along, one in enumerate(fit.by_axis)),
    )
