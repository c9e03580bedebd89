"""What a fit of scaling reports."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Verdict = Literal["scales", "smooth", "noise", "no scaling"]


@dataclass(frozen=True, eq=False, repr=False)
class ScalingFit:
    """The dimension of one profile, surface, shape or volume, from :func:`fit_scaling`.

    Lengths are in the unit of ``pixel_size``, or in pixels if that is None.

    Attributes
    ----------
    dimension : float
        2 − H for a profile, 3 − H for a height map, and the box dimension of a shape.
    interval : (float, float)
        A 95% interval for the dimension. NaN if the data do not scale.
    hurst : float
        The Hurst exponent H of heights. NaN for a shape.
    scale_range : (float, float)
        The least and greatest scale at which the power law holds.
    verdict : {"scales", "smooth", "noise", "no scaling"}
        ``"smooth"`` heights have the dimension of a line or plane, and uncorrelated ``"noise"``
        has one more. With ``"no scaling"`` there is no power law over two octaves: ``dimension``
        then only restates the mean slope over ``scale_range``, within what a dimension can be.
    kind : {"heights", "shape", "outline"}
        What was measured.
    scales : ndarray of shape (n_scales,)
        The lags of the differences, or the sides of the boxes.
    values : ndarray of shape (n_scales,)
        The root mean square third difference, whose log-log slope is H, or the number of boxes,
        whose slope is minus the dimension.
    fitted : ndarray of shape (n_scales,)
        The fitted curve, with its noise and blur.
    slope : float
        The log-log slope of the power law, as measured.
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

    def __repr__(self) -> str:
        """Show the result in round figures, and only the corrections that were made."""
        shown = ["kind", "verdict", "dimension", "interval", *["hurst"] * (self.kind == "heights")]
        optional = "pixel_size", "unit", "noise", "blur", "levelled", "n_strays"
        shown += ["scale_range", *(name for name in optional if getattr(self, name))]
        return f"ScalingFit({', '.join(f'{n}={_rounded(getattr(self, n))!r}' for n in shown)})"

    @property
    def is_scaling(self) -> bool:
        """Whether the data follow a power law, so that the dimension is a fractal one."""
        return self.verdict == "scales"


def _rounded(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_rounded, value))
    return float(f"{value:.4g}") if isinstance(value, float) else value
