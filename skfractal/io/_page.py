"""One picture in a file of any format, and how its stored samples become brightness."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from tifffile import PHOTOMETRIC

from skfractal._kernels.brightness import brightness

CUT_SHORT = "the file is cut short"
ORIENTATION_TAG = 274
_BLACK_TO_WHITE = bytes(range(256))


class Page(NamedTuple):
    """What is known of a picture before it is decoded, as plain data that can be cached."""

    height: int
    width: int
    nbytes: int
    frame: int  # of an animation, or within a TIFF directory that holds a volume
    orientation: int = 1
    bits: int | tuple[int, ...] = 8  # of a sample, or of each band if they differ
    palette: tuple[bytes, str] | None = None  # red, green and blue of each entry, and their dtype
    is_lossy: bool = False
    # The rest are for TIFF alone.
    model: int = PHOTOMETRIC.RGB
    alpha: tuple[int, ...] = ()  # the bands that are marked as opacity
    no_data: float | None = None
    directory: tuple[int, ...] = ()  # its index, followed by any within subdirectories
    raw: tuple[int, tuple[int, ...], str] | None = None  # offset, shape and dtype if uncompressed

    @property
    def is_colour(self) -> bool:
        """Whether several bands are red, green and blue."""
        return self.model > PHOTOMETRIC.MINISBLACK


def apply_palette(samples: np.ndarray, page: Page, as_grey: bool = False) -> np.ndarray:
    """Return the colours of a page's samples. A 1-bit picture is bool if it is black and white."""
    if page.palette:
        colours = from_palette(np.asarray(samples), page.palette, as_grey)
        samples = masked(colours, np.ma.getmask(samples))
    if page.bits == 1 and samples.shape[2] == 1 and samples.dtype != bool:
        return samples if np.any(samples % 255) else samples > 0
    return samples


def masked(pixels: np.ndarray, hidden: np.ndarray | np.bool_) -> np.ndarray:
    """Mask every band where ``hidden``, of shape (H, W, 1), is true. If it nowhere is, do not."""
    return np.ma.array(pixels, mask=hidden.repeat(pixels.shape[2], 2)) if hidden.any() else pixels


def from_inks(cmyk: np.ndarray) -> np.ndarray:
    """Return the red, green and blue of cyan, magenta, yellow and black ink on white."""
    unblackened = ~cmyk[..., 3:4] / np.float32(np.iinfo(cmyk.dtype).max)
    return (~cmyk[..., :3] * unblackened).round().astype(cmyk.dtype)


def from_palette(indices: np.ndarray, palette: tuple[bytes, str], as_grey: bool) -> np.ndarray:
    """Look (H, W, 1) indices up in a palette; one band is left if they are all grey."""
    colours, levels, coloured = _tables(palette, as_grey)
    if colours.itemsize == indices.itemsize == 1:
        if levels == _BLACK_TO_WHITE and not coloured:
            return indices
        # Microscopes keep a few colours for annotation. This pass drops any pixel that has one.
        grey = bytearray(indices).translate(levels, coloured)
        if len(grey) == indices.size:
            return np.frombuffer(grey, np.uint8).reshape(indices.shape)
    return colours.take(indices[..., 0], axis=0)


@lru_cache(maxsize=16)
def _tables(palette: tuple[bytes, str], as_grey: bool) -> tuple[np.ndarray, bytes, bytes]:
    """Return a palette's colours, the red of each entry, and the entries that are not grey."""
    colours = np.frombuffer(*palette).reshape(-1, 3)
    colours = brightness(colours)[:, None].round().astype(colours.dtype) if as_grey else colours
    coloured = np.ptp(colours[:256], axis=1).nonzero()[0].tolist()
    return colours, colours[:256, 0].tobytes().ljust(256, b"\0"), bytes(coloured)


def stretched(samples: np.ndarray, bits: int) -> np.ndarray:
    """Scale samples of 2 to 15 bits so that the file's white is the dtype's."""
    if samples.dtype.kind != "u" or bits in (8, 16) or bits > 16:
        return samples
    levels = np.linspace(0, np.iinfo(samples.dtype).max, 2**bits).round()
    return levels.astype(samples.dtype)[samples]
