"""What a fit of scaling reports."""

from dataclasses import dataclass
from math import nan
from typing import Literal

import numpy as np

Verdict = Literal["scales", "smooth", "noise", "no scaling"]

LEAST_SPREAD = 0.5
_OPTIONAL = ("pixel_size", "unit", "noise", "blur", "width", "levelled", "n_strays", "n_padding")


@dataclass(frozen=True, eq=False, repr=False)
class ScalingFit:
    """The dimension of one profile, surface, shape or volume, from :func:`fit_scaling`.

    Lengths are in the unit of ``pixel_size``, or in pixels if that is None.

    Attributes
    ----------
    dimension : float
        2 − H for a profile, 3 − H for a height map, and the box dimension of a shape.
    interval : (float, float)
        A 95% interval for the dimension of heights that scale; where their directions differ, it
        takes in both. An exactly self-similar shape has an interval of no width. For all else it
        is NaN.
    hurst : float
        The Hurst exponent H of heights. NaN for a shape.
    scale_range : (float, float)
        The least and greatest scale at which the power law holds or, if there is none, between
        which the plain slope was taken.
    verdict : {"scales", "smooth", "noise", "no scaling"}
        Data scale if the points lie on the fitted curve over at least two octaves, and the
        roughness is not held by a few jumps. ``"smooth"`` heights have the dimension of a line or
        plane, and uncorrelated ``"noise"`` has one more. With ``"no scaling"``, ``dimension`` is
        only a measure of texture.
    kind : {"heights", "shape", "outline"}
        What was measured.
    scales : ndarray of shape (n_scales,)
        The lags of the differences, or the sides of the boxes.
    values : ndarray of shape (n_scales,)
        The root mean square third difference, whose log-log slope is H, or the number of boxes,
        whose slope is minus the dimension.
    fitted : ndarray of shape (n_scales,)
        The fitted curve, with its noise and blur, or the width of a drawn line.
    slope : float
        The log-log slope of the power law, or the plain slope.
    pixel_size : float or None
        The length of a pixel: the geometric mean over the axes measured.
    noise : float
        The standard deviation of the white noise that was allowed for, rounding included, in the
        unit of the heights.
    blur : float
        The standard deviation of the Gaussian blur that was allowed for.
    levelled : tuple of int
        The axes along which offsets between scan lines were removed; 0 is from row to row.
    n_strays : int
        The number of pixels left out: lone ones of a shape, or spikes among heights.
    unit : "m" or None
        "m" if the pixel size came from a file or a :class:`Picture`.
    errors : ndarray of shape (n_scales,)
        The relative standard error of each value. For N boxes it is taken as 1 / √N.
    spread : float
        The least share of the heights that holds their roughness, within ``scale_range``: 1 for
        Gaussian heights, and near 0 for a few jumps. Data scale only from 0.5. NaN for a shape.
    width : float
        The width of a shape's lines, beyond one pixel, that was allowed for.
    n_padding : int
        The number of pixels left out as a constant margin around heights.
    by_axis : tuple of ScalingFit
        For a height map measured in both directions, the fit down its columns and that along its
        rows.
    directions_differ : bool
        Whether those two dimensions are over 0.1 apart, and further than chance would put them.
        ``dimension`` then describes their pooled curve, and neither direction.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import fit_scaling
    >>> walk = np.random.default_rng(0).normal(size=10_000).cumsum()
    >>> fit = fit_scaling(walk)
    >>> fit.is_scaling, fit.interval[0] < 1.5 < fit.interval[1]
    (True, True)
    """

    dimension: float
    interval: tuple[float, float]
    hurst: float
    scale_range: tuple[float, float]
    verdict: Verdict
    kind: Literal["heights", "shape", "outline"]
    scales: np.ndarray
    values: np.ndarray
    fitted: np.ndarray
    slope: float
    pixel_size: float | None = None
    noise: float = 0.0
    blur: float = 0.0
    levelled: tuple[int, ...] = ()
    n_strays: int = 0
    unit: Literal["m"] | None = None
    errors: np.ndarray | None = None
    spread: float = nan
    width: float = 0.0
    n_padding: int = 0
    by_axis: tuple["ScalingFit", ...] = ()
    directions_differ: bool = False

    def __repr__(self) -> str:
        """Show the result in round figures, and only the corrections that were made."""
        names = ["kind", "verdict", "dimension", "interval", *["hurst"] * (self.kind == "heights")]
        names += ["misfit", "scale_range", *(name for name in _OPTIONAL if getattr(self, name))]
        shown = {name: getattr(self, name) for name in names}
        if self.directions_differ:
            shown["directions_differ"] = True
            shown["dimension_by_axis"] = tuple(fit.dimension for fit in self.by_axis)
        return f"ScalingFit({', '.join(f'{n}={_rounded(value)!r}' for n, value in shown.items())})"

    @property
    def is_scaling(self) -> bool:
        """Whether the data follow a power law, so that the dimension is a fractal one."""
        return self.verdict == "scales"

    @property
    def has_jumps(self) -> bool:
        """Whether heights fail to scale with their roughness held by a few jumps or spots."""
        return self.verdict == "no scaling" and self.spread < LEAST_SPREAD

    @property
    def in_range(self) -> np.ndarray:
        """Whether each of the scales lies in ``scale_range``."""
        return (self.scales >= self.scale_range[0]) & (self.scales <= self.scale_range[1])

    @property
    def misfit(self) -> float:
        """The most that ``fitted`` misses a point in the range by: 0.05 is a factor of 1.05."""
        ratios = self.values[self.in_range] / self.fitted[self.in_range]
        return float(max(ratios.max(), 1 / ratios.min()) - 1)


def _rounded(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_rounded, value))
    return float(f"{value:.4g}") if isinstance(value, float) else value
