"""The log-log plot behind a fractal dimension."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from skfractal._images.picture import ImageLike
from skfractal._kernels.roughness.differences import NOISE_GAIN
from skfractal.plot._display import COLOURS, MARKERS, Display, Style, tidy_log_ticks
from skfractal.plot._image import unit_for
from skfractal.roughness._fit import fit_scaling
from skfractal.roughness._result import ScalingFit

_VERDICTS = {"smooth": "smooth", "noise": "uncorrelated noise", "no scaling": "no power law"}
_AXES = ("down the columns", "along the rows")


@dataclass(eq=False)
class ScalingDisplay(Display):
    """The curve of a :class:`~skfractal.ScalingFit`, with its range and its slope.

    Filled points lie in the range, and bars are standard errors. The solid line is the power law,
    and the dotted one is what noise and blur, or the width of a drawn line, make of it. A dashed
    line is the plain slope of data that do not scale. Where the two directions of a height map
    differ, both are drawn.

    Parameters
    ----------
    fit : ScalingFit
    unit : str, default=None
        The unit of the fit's ``pixel_size``, for the axis. None takes the fit's own. Metres are
        written as nm, µm, mm or km where those are shorter.
    label : str, default=None
        What was measured, for the legend. Several fits can be drawn on the same axes.
    height_unit : str, default=None
        The unit of the heights, for the axis.

    Examples
    --------
    >>> from skfractal import datasets, plot
    >>> heights = datasets.make_fbm_surface((64, 64), random_state=0)
    >>> display = plot.ScalingDisplay.from_data(heights, pixel_size=0.2, unit="µm")
    >>> display.ax_.get_xlabel()
    'Lag (µm)'
    """

    fit: ScalingFit
    unit: str | None = None
    label: str | None = None
    height_unit: str | None = None

    @classmethod
    def from_fit(
        cls,
        fit: ScalingFit,
        *,
        unit: str | None = None,
        label: str | None = None,
        height_unit: str | None = None,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw a fit.

        Parameters
        ----------
        fit : ScalingFit
        unit, label, height_unit : str, default=None
            As for the class.
        ax : matplotlib Axes, default=None
        **style
            Properties of the points.

        Returns
        -------
        display
        """
        if not isinstance(fit, ScalingFit):
            raise ValueError(f"fit must come from fit_scaling; got {type(fit).__name__}")
        return cls(fit, unit, label, height_unit).plot(ax, **style)

    @classmethod
    def from_data(
        cls,
        data: ImageLike,
        pixel_size: float | tuple[float, ...] | None = None,
        *,
        unit: str | None = None,
        label: str | None = None,
        height_unit: str | None = None,
        ax: Axes | None = None,
        **options: Any,
    ) -> Self:
        """Fit data and draw the fit, which is kept as ``fit``.

        Parameters
        ----------
        data, pixel_size, **options
            As for :func:`~skfractal.fit_scaling`.
        unit, label, height_unit : str, default=None
            As for the class.
        ax : matplotlib Axes, default=None

        Returns
        -------
        display
        """
        return cls(fit_scaling(data, pixel_size, **options), unit, label, height_unit).plot(ax)

    def _draw(self, style: Style) -> None:
        fit, ax = self.fit, self.ax_
        named = [(self.label, fit)]
        if fit.directions_differ:
            prefix = "" if self.label is None else f"{self.label}, "
            named = [(prefix + name, one) for name, one in zip(_AXES, fit.by_axis, strict=True)]
        for label, one in named:
            self._draw_fit(one, label, style)

        if fit.spread != 0:
            ax.set(xscale="log", yscale="log")
            tidy_log_ticks(ax.xaxis, fit.scales)
            tidy_log_ticks(ax.yaxis, ax.get_ylim())
        unit = self.unit or fit.unit or ("unit of the pixel size" if fit.pixel_size else "pixels")
        if unit == "m":  # the points stay in metres, so that other fits can share the axes
            unit, size = unit_for(float(np.median(fit.scales)))
            ax.xaxis.set_major_formatter(lambda metres, _: f"{metres / size:g}")
        if fit.kind == "heights":
            height_unit = self.height_unit or "unit of the heights"
            self._name_axes(f"Lag ({unit})", f"RMS third difference ({height_unit})")
        else:
            self._name_axes(f"Side of a box ({unit})", "Number of boxes")
        handles = [line for line in ax.lines if line.get_gid() in ("points", "curve")]
        self._legend(handles, [str(line.get_label()) for line in handles], fontsize="small")

    def _draw_fit(self, fit: ScalingFit, label: str | None, style: Style) -> None:
        x, y, inside = fit.scales, fit.values, fit.in_range
        if fit.spread == 0:  # a flat image has nothing to put on a logarithmic axis
            y, fit = np.full(len(x), np.nan), replace(fit, fitted=np.full(len(x), np.nan))
        n_earlier = sum(line.get_gid() == "points" for line in self.ax_.lines)
        look: Style = {"marker": MARKERS[n_earlier % len(MARKERS)], "markersize": 5, "ls": "none"}
        default = COLOURS[n_earlier % len(COLOURS)]
        points = self._line(x[inside], y[inside], style, **look, color=default)
        name = "measured, filled within the range" if label is None else label
        points.set(gid="points", label=name)
        colour, look["marker"] = points.get_color(), points.get_marker()
        self._line(x[~inside], y[~inside], {}, **look, color=colour, markerfacecolor="none")

        def curve(x: np.ndarray, y: np.ndarray, label: str, linestyle: str) -> None:
            self._line(x, y, {}, gid="curve", label=label, color=colour, lw=1.2, ls=linestyle)

        if not fit.is_scaling:
            curve(x[inside], fit.fitted[inside], _summary(fit), "--")
        else:
            end = np.flatnonzero(inside)[-1]
            signal_share = 1 - NOISE_GAIN * (fit.noise / fit.fitted[end]) ** 2
            law = fit.fitted[end] * np.sqrt(signal_share) * (x / x[end]) ** fit.slope
            curve(x[inside], law[inside], _summary(fit), "-")
            if allowed := [name for name in ("noise", "blur", "width") if getattr(fit, name)]:
                curve(x[: end + 1], fit.fitted[: end + 1], f"with {' and '.join(allowed)}", ":")
        if fit.errors is not None:
            factors = np.exp(fit.errors)
            self.ax_.vlines(x, y / factors, y * factors, color=colour, linewidth=0.8)


def _summary(fit: ScalingFit) -> str:
    if not fit.is_scaling:
        reason = "ruled by a few jumps" if fit.has_jumps else _VERDICTS[fit.verdict]
        return f"{reason}; slope {round(fit.slope, 2) + 0.0:.2f}"  # never −0.00
    low, high = fit.interval
    text = f"D = {fit.dimension:.3f}" + (f" (95%: {low:.3f} to {high:.3f})" if low < high else "")
    return f"H = {fit.hurst:.3f}, {text}" if fit.kind == "heights" else text
