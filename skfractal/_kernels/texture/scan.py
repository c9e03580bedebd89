"""The pass over the pixels: from a stack to the sums of each family, octave and region."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skfractal._kernels.brightness import weigh_8_bit_rgb
from skfractal._kernels.chunks import slices
from skfractal._kernels.stack import Stack, frozen
from skfractal._kernels.texture import averages, colour, hot_pixels, structure
from skfractal._kernels.texture.blocks import BLOCK
from skfractal._kernels.texture.octaves import Level, Stretch, levels, new_surface, pixel_size
from skfractal._kernels.texture.pooling import WHOLE, Part, Pooled, Rectangles, WholeTile, join

_PIXELS_AT_A_TIME = 2**18
_LEAST_PIXELS_TO_CROP = 2**16  # below this, measuring masked images together saves more


class ScanSettings(NamedTuple):
    """What the pass over the pixels measures. It is part of the key in the cache."""

    octaves: tuple[int, ...]
    repair: str | None
    """How hot pixels are mended, by its name in REPAIRS."""
    extended: bool = False
    n_bands: int = 1

    @property
    def block(self) -> int:
        """The side in pixels of the coarsest blocks. Those of colour are at least octave 2's."""
        return BLOCK * pixel_size(max(self.octaves[-1], 2))


class Mended:
    """Images with their hot pixels found, from which any part can be measured."""

    def __init__(self, stack: Stack, settings: ScanSettings) -> None:
        self._settings, self._grey = settings, _brightness(stack)
        if settings.n_bands > 1 and stack.n_bands not in (1, settings.n_bands):
            usual = f"where the training images have {settings.n_bands}"
            raise ValueError(f"it has {stack.n_bands} bands, {usual}")
        repair = hot_pixels.REPAIRS[settings.repair] if settings.repair else None
        if repair and repair.ripples and stack.n_bands == 1:
            self._grey = hot_pixels.without_ripples(self._grey)
        self.hot = hot_pixels.find_hot_pixels(self._grey, repair)
        self.stretch = Stretch.between(*hot_pixels.mended_range(self._grey, self.hot))
        if settings.n_bands > 1:
            self._bands = hot_pixels.mended_bands(stack, self.hot, repair)
            self._band_stretch = Stretch.between(*hot_pixels.mended_range(self._bands))

    def levels(self, part: Part = WHOLE) -> tuple[dict[int, Level], hot_pixels.HotPixels]:
        """Return the brightness of a part at each octave, and the hot pixels in it."""
        grey, hot = _cut(self._grey, slice(None), *part), self.hot.within(*part)
        surface = new_surface(*grey.pixels.shape)
        inside = self.stretch.apply(grey.pixels, surface[..., : grey.shape[1]])
        if grey.visible is not None:
            np.copyto(inside, np.nan, where=grey.visible == 0)
        low, unit = (each[hot.places[0]] for each in self.stretch)
        inside[hot.places] = (hot.values - low) / unit
        return levels(surface, 1, grey, [*self._settings.octaves]), hot

    def sums(self, tiles: Sequence[tuple[Part, Rectangles]]) -> np.ndarray:
        """Return (entry, octave, item) for some regions, or for tiles that add up to one.

        The entries are those of ``averages``, of ``structure`` and of ``colour``, where asked for.
        """
        octaves = self._settings.octaves
        entries: dict[int, list[np.ndarray]] = {octave: [] for octave in octaves}
        with np.errstate(invalid="ignore", divide="ignore"):  # where nothing is visible
            for of_tiles in zip(*(list(self._measure(*tile)) for tile in tiles), strict=True):
                entries[of_tiles[0][0]] += join([pooled for _, pooled in of_tiles])
        n_entries = max(sum(map(len, parts)) for parts in entries.values())
        table = np.zeros((n_entries, len(octaves), entries[octaves[0]][0].shape[1]), np.float32)
        for index, parts in enumerate(entries.values()):
            np.concatenate(parts, out=table[: sum(map(len, parts)), index])
        return table

    def _measure(self, part: Part, regions: Rectangles) -> Iterator[tuple[int, Pooled]]:
        octaves, _, extended, n_bands = self._settings
        grey, hot = self.levels(part)
        yield from zip(octaves, averages.measure(grey, regions, hot), strict=True)
        if extended:
            yield from zip(octaves, structure.measure(grey, regions), strict=True)
        if n_bands > 1:
            bands = _cut(self._bands, slice(None), *part)
            components = colour.components(bands, self._band_stretch, n_bands)
            coloured = [octave for octave in octaves if octave >= colour.FIRST_OCTAVE]
            halved = levels(components, 2, bands, coloured)
            yield from zip(coloured, colour.measure(halved, regions, n_bands), strict=True)


def scan_images(stack: Stack, settings: ScanSettings) -> Iterator[tuple[np.ndarray]]:
    """Yield for each image its Stretch, followed by its flattened sums.

    Small images are measured many at a time, and large ones tile by tile.
    """
    n_pixels = stack.shape[0] * stack.shape[1]
    crops = stack.visible is not None and n_pixels >= _LEAST_PIXELS_TO_CROP
    for some in slices(len(stack.pixels), 1 if crops else _PIXELS_AT_A_TIME // n_pixels):
        images = _cut(stack, some)
        if crops and images.visible is not None:
            images = _cut(images, slice(None), *_visible_part(images.visible, settings.block))
        mended = Mended(images, settings)
        sums = mended.sums(WholeTile.covering(images.shape, settings.block))
        yield from zip(np.vstack([*mended.stretch, sums.reshape(-1, sums.shape[-1])]).T)


def _cut(stack: Stack, *index: slice) -> Stack:
    visible = None if stack.visible is None else stack.visible[index]
    return Stack(stack.pixels[index], visible, stack.white, stack.n_bands)


def _visible_part(visible: np.ndarray, block: int) -> Iterator[slice]:
    """Yield the rows and then the columns that matter, keeping the grid of blocks in place."""
    margin = 5 * block  # the largest boxes are four blocks wide
    for axis in (1, 0):
        (seen,) = visible[0].max(axis=axis).nonzero()
        yield slice(max(seen[0] - margin, 0) // block * block, seen[-1] + 1 + margin)


def _brightness(stack: Stack) -> Stack:
    """Weigh 8-bit RGB straight into the float32 in which octaves are measured anyway."""
    if stack.n_bands != 3 or stack.pixels.dtype != np.uint8:
        return stack.grey()
    grey = np.empty(stack.pixels.shape[:-1], np.float32)
    weigh_8_bit_rgb(frozen(stack.pixels).reshape(-1), grey.reshape(-1))
    return Stack(grey, stack.visible)
