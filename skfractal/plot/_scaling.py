"""The log-log plot behind a fractal dimension."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from skfractal.plot._base import COLOURS, Display, tidy_log_ticks
from skfractal.plot._image import unit_for
from skfractal.roughness._fit import fit_scaling
from skfractal.roughness._result import ScalingFit

_VERDICTS = {"smooth": "smooth", "noise": "uncorrelated noise", "no scaling": "no power law"}


@dataclass(eq=False)
class ScalingDisplay(Display):
    """The curve of a :class:`~skfractal.ScalingFit`, with its range and its slope.

    Filled points lie in the range. The solid line is the power law, and the dotted one is what
    noise and blur, or the width of a drawn line, make of it.

    Parameters
    ----------
    fit : ScalingFit
    unit : str, default=None
        The unit of the fit's ``pixel_size``, for the axis. None takes the fit's own. Metres are
        written as nm, µm, mm or km where those are shorter.
    label : str, default=None
        What was measured, for the legend. Several fits can be drawn on the same axes.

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

    @classmethod
    def from_fit(
        cls,
        fit: ScalingFit,
        *,
        unit: str | None = None,
        label: str | None = None,
        ax: Axes | None = None,
        **style: Any,
    ) -> Self:
        """Draw a fit.

        Parameters
        ----------
        fit : ScalingFit
        unit, label : str, default=None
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
        return cls(fit, unit, label).plot(ax, **style)

    @classmethod
    def from_data(
        cls,
        data: Any,
        pixel_size: float | tuple[float, ...] | None = None,
        *,
        unit: str | None = None,
        label: str | None = None,
        ax: Axes | None = None,
        **options: Any,
    ) -> Self:
        """Fit data and draw the fit, which is kept as ``fit``.

        Parameters
        ----------
        data, pixel_size, **options
            As for :func:`~skfractal.fit_scaling`.
        unit, label : str, default=None
            As for the class.
        ax : matplotlib Axes, default=None

        Returns
        -------
        display
        """
        return cls(fit_scaling(data, pixel_size, **options), unit, label).plot(ax)

    def _draw(self, style: dict[str, Any]) -> None:
        fit, ax = self.fit, self.ax_
        earlier = [line for line in ax.lines if line.get_gid() == "scaling"]
        x, y = fit.scales, np.where(fit.values > 0, fit.values, np.nan)
        inside = (x >= fit.scale_range[0]) & (x <= fit.scale_range[1])
        look = {"marker": "o", "markersize": 5, "linestyle": "none"}
        colour = COLOURS[len(earlier) % len(COLOURS)]
        points: Any = self._line(x[inside], y[inside], style, **look, color=colour)
        points.set(gid="scaling", label=self._summary())
        colour = points.get_color()
        self._line(x[~inside], y[~inside], {}, **look, color=colour, markerfacecolor="none")
        if fit.is_scaling:
            law = fit.fitted[inside][-1] * (x / x[inside][-1]) ** fit.slope
            self._line(x[inside], law[inside], {}, color=colour, linewidth=1.2)
            self._line(x, fit.fitted, {}, color=colour, linewidth=1, linestyle=":")
            ax.axvspan(*fit.scale_range, color=colour, alpha=0.07, linewidth=0)

        ax.set_xscale("log")
        tidy_log_ticks(ax.xaxis, x)
        if np.isfinite(y).any():  # a flat image has nothing to put on a logarithmic axis
            ax.set_yscale("log")
            tidy_log_ticks(ax.yaxis, y)
        unit = self.unit or fit.unit or ("unit of the pixel size" if fit.pixel_size else "pixels")
        if unit == "m":  # the points stay in metres, so that other fits can share the axes
            unit, size = unit_for(float(np.median(x)))
            ax.xaxis.set_major_formatter(lambda metres, _: f"{metres / size:g}")
        if fit.kind == "heights":
            self._name_axes(f"Lag ({unit})", "Root mean square third difference")
        else:
            self._name_axes(f"Side of a box ({unit})", "Boxes needed")
        handles = [*earlier, points]
        self._legend(handles, [str(handle.get_label()) for handle in handles])

    def _summary(self) -> str:
        fit = self.fit
        if fit.is_scaling:
            low, high = fit.interval
            text = f"D = {fit.dimension:.3f} ({low:.3f} to {high:.3f}), slope {fit.slope:.3f}"
        else:
            text = f"does not scale: {_VERDICTS[fit.verdict]}"
        return text if self.label is None else f"{self.label}: {text}"
