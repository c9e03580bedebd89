"""What displays of an image share: the picture beneath, axes in its units, and a scale bar."""

from collections.abc import Collection
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from skfractal._images.picture import ImageLike, Picture
from skfractal._images.reading import Reading, read_raster
from skfractal._kernels.brightness import brightness
from skfractal._raster import Raster
from skfractal.plot._display import COLOURS, PLAIN, Display, Style, as_texts

Pair = float | np.ndarray
"""Down and across, or one number for both."""

_UNITS = {"nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "m": 1.0, "km": 1e3}
_CLIPPED_SHARE = 0.002  # of the darkest and of the brightest pixels, so that none dims the rest
_SAMPLE_SIDE = 512


def unit_for(length: float) -> tuple[str, float]:
    """Return the largest unit of which a length in metres is at least one, and its size."""
    fitting = [unit for unit in _UNITS.items() if unit[1] <= length]
    return fitting[-1] if fitting else ("nm", _UNITS["nm"])


def read_to_draw(image: ImageLike) -> Raster:
    """Read the image that a display was given."""
    return read_raster(image, Reading())


def drawable(raster: Raster) -> ImageLike:
    """Return what a display keeps of an image: its pixels as read, and any known pixel size."""
    pixels = raster.pixels
    if pixels.ndim == 3 and pixels.shape[2] != 3:
        pixels = np.ma.array(brightness(np.ma.getdata(pixels)), mask=raster.hidden())
    return pixels if raster.pixel_size is None else Picture(pixels, pixel_size=raster.pixel_size)


class Canvas:
    """Axes that show an image: in physical units if its pixel size is known, else in pixels."""

    def __init__(self, ax: Axes, raster: Raster) -> None:
        self._ax, self._raster = ax, raster
        self._unit, self._pixel, self._origin = "pixels", np.ones(2), -0.5
        if raster.pixel_size is not None:
            self._unit, size = unit_for(raster.shape[1] * raster.pixel_size[1] / 2)
            self._pixel, self._origin = np.divide(raster.pixel_size, size), 0.0

    def layer(
        self, values: np.ndarray, corner: Pair = 0, cell: Pair = 1, **style: Any
    ) -> AxesImage:
        """Draw cells of a given size in pixels, from a given corner on."""
        first = corner * self._pixel + self._origin
        (top, left), (bottom, right) = first, first + self._pixel * cell * values.shape[:2]
        return self._ax.imshow(values, origin="upper", extent=(left, right, bottom, top), **style)

    def picture(self, *, in_colour: bool = False) -> None:
        """Draw the image beneath any layers, and let it set the limits."""
        pixels = self._raster.pixels
        values = np.ma.getdata(pixels)
        if values.ndim == 3 and not (in_colour and values.shape[2] == 3):
            values = brightness(values)
        shown = ~self._raster.hidden() & np.isfinite(values).reshape(*values.shape[:2], -1).all(2)
        sample = np.s_[:: max(len(values) // _SAMPLE_SIDE, 1)]
        known = values[sample][shown[sample]].astype(float)
        low, high = (
            np.quantile(known, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE]) if len(known) else (0, 1)
        )
        if low == high:
            low, high = known.min(), known.max()
        if values.ndim == 3:
            colours = np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1)
            self.layer(np.dstack([colours, shown]), zorder=0)
        else:
            self.layer(np.ma.array(values, mask=~shown), cmap="gray", vmin=low, vmax=high, zorder=0)
        self.add_scale()

    def add_scale(self) -> None:
        """Name the axes and, if the pixel size is known, add a bar of a round length."""
        is_physical = self._raster.pixel_size is not None
        across, down = ("x", "y") if is_physical else ("Column", "Row")
        self._ax.set(xlabel=f"{across} ({self._unit})", ylabel=f"{down} ({self._unit})")
        if is_physical:
            width = self._pixel[1] * self._raster.shape[1]
            decade = 10 ** np.floor(np.log10(width / 4))
            length = max(k * decade for k in (1, 2, 5) if k * decade <= width / 3.99)
            unit, size = unit_for(length * _UNITS[self._unit] * 1.001)
            label = f"{length * _UNITS[self._unit] / size:.3g} {unit}"
            bar = AnchoredSizeBar(
                self._ax.transData, length, label, "lower right", pad=0.3, borderpad=0.5, sep=3
            )
            bar.size_bar.get_children()[0].set(linewidth=3, joinstyle="miter")
            bar.patch.set(alpha=0.85, linewidth=0)
            self._ax.add_artist(bar)


class ImageDisplay(Display):
    """A display of coloured cells, with a colour bar or a legend beside them."""

    def _colour_bar(self, layer: AxesImage, name: str) -> None:
        # As an inset, the bar is as tall as the image, whatever room the image leaves.
        bar = self.figure_.colorbar(layer, cax=self.ax_.inset_axes((1.03, 0, 0.04, 1)))
        bar.set_label(name, **PLAIN)
        if bar.solids is not None and layer.get_alpha() is not None:
            bar.solids.set_alpha(1)

    def _class_colours(self, names: Collection, title: str = "") -> Style:
        """Add a legend, and return the style of a layer whose values number its entries."""
        colours: Any = list(COLOURS[: len(names)])
        if len(names) >= len(COLOURS):  # the last is black, which would not show on an image
            colours = colormaps["turbo"](np.linspace(0.05, 0.95, len(names)))
        self._legend(
            [Patch(color=colour) for colour in colours],
            as_texts(names),
            title,
            loc="upper left",
            bbox_to_anchor=(1.01, 1),
            frameon=False,
            ncols=len(names) // 16 + 1,
        )
        return {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(names) - 0.5}
