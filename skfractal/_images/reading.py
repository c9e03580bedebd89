"""One image's way from its source to checked pixels.

``Source`` checks what it can without touching the pixels, and reads them into a ``Raster``.
``prepare`` then cuts off any margin, resamples and preprocesses, and returns a ``Stack`` of one.
"""

import os
from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import NamedTuple, Self

import numpy as np
from xxhash import xxh3_128_digest

from skfractal._images.arrays import MAX_BANDS, as_array, with_bands_last, without_alpha
from skfractal._images.faults import blaming
from skfractal._images.files import ImageFile
from skfractal._images.keys import array_key, layout_seed, settings_key
from skfractal._images.margins import may_have_margin, with_margin_hidden, without_margin
from skfractal._images.picture import Picture, View, as_path_or_bytes, is_file
from skfractal._images.regions import region_key, with_mask_of, within_region
from skfractal._images.resampling import check_usable, resample, zooms_to
from skfractal._images.shapes import Foreground, as_stored, resample_shape
from skfractal._images.stacking import (
    Layout,
    join,
    join_arrays,
    layout_of,
    plain_layout,
    stack_of_one,
)
from skfractal._kernels.brightness import brightness, has_colour
from skfractal._kernels.normalization import Normalization
from skfractal._kernels.stack import Stack, check_pixel_count, frozen
from skfractal._raster import PixelSize, Raster
from skfractal._runtime.cache import CACHE, Shelf
from skfractal.io._checks import Crop

_SMALL = 2**14  # so few values are read sooner than their layout is looked up
_PLAIN_DTYPES = tuple(map(np.dtype, ["uint8", "uint16", "bool", "float32", "float64"]))


class Reading(NamedTuple):
    """How an estimator reads its images."""

    ndim: int = 2
    channel_axis: int | None = None
    crop: Crop = "auto"
    page: int | None = None
    pixel_size: float | None = None
    """The size to resample to."""
    normalization: Normalization | None = None
    keeps_bands: bool = False
    """Whether bands are measured. If not, three become grey and any other number is refused."""
    strips_margins: bool = False
    grey_on_arrival: bool = False
    """Whether files are rounded to grey as they are read, and a second or fourth band is alpha."""
    restores_mask: bool = True
    """Whether pixels that were hidden stay so, if the user's function returns them unmasked."""
    function: Callable[[np.ndarray], object] | None = None
    """The user's preprocessing."""
    foreground: Foreground | None = None
    """Which tone of a two-tone image is its shape; None if it is measured like any other."""
    sizes_seen: tuple[PixelSize, PixelSize] | None = None
    """The least and the greatest pixel size to accept."""
    image_shape: tuple[int, ...] | None = None
    """The shape of an image that comes as a flattened row."""

    def key(self) -> bytes:
        """Digest the settings that decide the pixels of every image.

        A function counts only by what it returns, and the foreground only in the keys of images
        that it can change, so that extractors of all kinds share the others.
        """
        *settings, function, _foreground, _sizes_seen, _image_shape = self
        return settings_key(*settings, function is None)

    def zooms(self, pixel_size: PixelSize | None) -> tuple[float, ...]:
        """Return how many measured pixels each of an image's becomes, along each axis."""
        if self.pixel_size is None:
            return (1.0,) * self.ndim
        return zooms_to(self.pixel_size, pixel_size, self.ndim)


class Source:
    """One image of X, whose pixels are read only if a measurement is not in the cache."""

    file: ImageFile | None = None
    region: object = None
    view: View | None = None
    pixel_size: PixelSize | None = None
    """As stated by the user or the file, before any resampling."""
    key = b""
    """Identifies its pixels while it is open. With the cache off, it matches nothing."""
    layout: Layout | None = None
    stack: Stack | None = None
    _raster: Raster | None = None
    _seed: int | None = None

    def __init__(self, index: int, image: object, reading: Reading) -> None:
        self.index, self.image, self.reading, self._content = index, image, reading, image
        if type(image) is not np.ndarray:
            self._unwrap()
        self.nbytes = self.file.header.nbytes if self.file else _size_in_memory(self._content)
        if reading.pixel_size is not None:
            reading.zooms(self.pixel_size)
        elif self.pixel_size is not None:
            check_usable(self.pixel_size, reading.sizes_seen)

    @classmethod
    def of_patch(cls, index: int, image: np.ndarray, reading: Reading) -> Self | None:
        """Take an array that needs no reading as it is; return None for any other.

        With thousands of small patches, the general way would take longer than measuring them.
        """
        plain = _plain_form(image.shape, image.dtype, reading.ndim, reading.channel_axis)
        if plain is None or not image.flags.c_contiguous:
            return None
        layout, seed = plain
        if layout.white is None and not (image.size <= _SMALL and np.isfinite(image).all()):
            return None
        if layout.n_bands > 1 and not has_colour(image):
            return None
        if reading.strips_margins and may_have_margin(image):
            return None
        self = object.__new__(cls)
        self.index, self.image, self.nbytes, self._seed = index, image, image.nbytes, seed
        self.layout, self.reading = layout, reading
        return self

    def open(self, reading_key: bytes) -> None:
        """Find its key. Arrays are known by their values, as is what a user's function returns."""
        if self._seed is not None and CACHE.size:
            self.key = reading_key + xxh3_128_digest(self.image, self._seed)  # type: ignore[arg-type]
            return
        if self._seed is None and self.reading.function is not None:
            if self.file is not None and CACHE.size:
                self.file.key()  # so that its decoded pixels are cached
            self._raster = _preprocessed(self.read(with_alpha=True), self.reading)
        elif self._seed is None and self.file is None:
            self._raster = self.read()
        self.key = reading_key + self._content_key() if CACHE.size else os.urandom(16)

    def close(self) -> None:
        """Let go of any pixels that were read."""
        if self._seed is None:
            self.key, self.layout, self.stack, self._raster = b"", None, None, None

    def with_margin_kept(self) -> "Source | None":
        """Return the same image to be measured whole, if a margin may have been taken from it."""
        if not self.reading.strips_margins:
            return None
        whole = Source(self.index, self.image, self.reading._replace(strips_margins=False))
        whole.open(whole.reading.key())
        return whole

    @property
    def is_quick_to_load(self) -> bool:
        is_small = self._raster is not None and self._raster.pixels.size <= _SMALL
        return is_small and self.view is None and not self._is_costly

    def load(self) -> Stack:
        """Read and prepare an open image, and note its ``stack`` and its ``layout``."""
        if self._seed is not None:
            return load_alike([self])
        if self.stack is None:
            if self._is_costly:
                self.stack = CACHE.fetch(Shelf.PIXELS, self.key, self._prepare)
            else:
                self.stack = self._prepare()
            self.layout = self.layout or layout_of(self.stack)
        return self.stack

    def read(self, with_alpha: bool = False) -> Raster:
        """Return the image after its crop, masked outside its region."""
        reading, content = self.reading, self._content
        if self.file is not None:
            raster = self.file.decode(
                reading.crop, Shelf.DECODED if self._is_costly else Shelf.PIXELS
            )
            if reading.ndim == 3 and (raster.pixels.ndim != 3 or len(raster.pixels) == 1):
                raise ValueError("ndim is 3, but the file is not a stack of grey pages")
            if reading.grey_on_arrival and raster.pixels.ndim == 3:
                is_colour = self.file.header.pages[0].is_colour
                raster = raster._replace(pixels=_rounded_to_grey(raster.pixels, is_colour))
        elif isinstance(content, Raster):
            raster = content
        else:
            pixels = with_bands_last(as_array(content), reading.ndim, reading.channel_axis)
            if not with_alpha:
                pixels = without_alpha(pixels, reading.ndim, assume=reading.grey_on_arrival)
            raster = Raster(pixels)
        if raster.pixel_size != self.pixel_size:
            raster = raster._replace(pixel_size=self.pixel_size)
        return raster if self.region is None else within_region(raster, self.region, reading.ndim)

    @property
    def _is_costly(self) -> bool:
        """Whether the prepared pixels are worth caching, rather than the decoded ones."""
        return self.reading.pixel_size is not None or self.reading.normalization is not None

    def _unwrap(self) -> None:
        ndim, content, stated = self.reading.ndim, self.image, None
        if isinstance(content, Picture):
            stated, self.view, self.region = content.pixel_size, content._view, content.region
            content = content.source
        if self.region is not None and is_file(self.region):
            self.region = ImageFile(as_path_or_bytes(self.region), None, ndim == 3)
        if isinstance(content, Raster):
            self.pixel_size = content.pixel_size
        elif is_file(content):
            if ndim == 1:
                raise ValueError("it is an image file, but ndim is 1; pass signals as arrays")
            self.file = ImageFile(as_path_or_bytes(content), self.reading.page, ndim == 3)
            self.pixel_size = self.file.header.pixel_size
        elif not hasattr(content, "shape"):
            content = as_array(content)
        if isinstance(stated, tuple) and len(stated) != ndim:
            raise ValueError(f"its pixel_size has {len(stated)} lengths, but it has {ndim} axes")
        if stated is not None:
            self.pixel_size = stated if isinstance(stated, tuple) else (stated,) * ndim
        self._content = content

    def _content_key(self) -> bytes:
        if self._raster is not None:
            key, inverted = array_key(self._raster.pixels), self._raster.inverted
        elif self.file is not None:
            key, inverted = self.file.key(), self.file.header.inverted
            key += b"" if self.region is None else region_key(self.region)
        resampled_from = None if self.reading.pixel_size is None else self.pixel_size
        if resampled_from or self.view or inverted:
            key += settings_key(resampled_from, self.view, inverted, self.reading.foreground)
        return key

    def _prepare(self) -> Stack:
        return _finished(self._raster or self.read(), self.reading, self.view)


def load_alike(sources: list[Source]) -> Stack:
    """Read open images of one layout, and join them."""
    layout, patches = sources[0].layout, [each.image for each in sources if each._seed is not None]
    if layout is None or len(patches) < len(sources):
        return join([source.load() for source in sources])
    return Stack(join_arrays(patches, layout.dtype), None, layout.white, layout.n_bands)


def read_raster(image: object, reading: Reading) -> Raster:
    """Read one image as an estimator would, with every pixel still in its place."""
    CACHE.start_call(fits=False)
    shape = reading.image_shape
    with blaming("The image cannot be used"):
        if shape is not None and not (is_file(image) or isinstance(image, Picture | Raster)):
            values = as_array(image)
            is_row = values.shape in ((prod(shape),), (1, prod(shape)))
            image = values.reshape(shape) if is_row else values
        return Source(0, image, reading).read()


def prepare(raster: Raster, reading: Reading) -> Stack:
    """Return an image that has been read as it is measured, in a stack of one."""
    if reading.function is not None:
        raster = _preprocessed(raster, reading)
    return _finished(raster, reading, None)


def prepare_in_place(raster: Raster, reading: Reading) -> Stack:
    """Do as ``prepare`` does, but mask any margin instead of cutting it off."""
    raster = with_margin_hidden(raster) if reading.strips_margins else raster
    return prepare(raster, reading._replace(strips_margins=False))


def _preprocessed(raster: Raster, reading: Reading) -> Raster:
    """Resample an image, and give the user's function a copy of it."""
    assert reading.function is not None
    image = _zoomed(_with_ink_high(raster, reading), reading.zooms(raster.pixel_size), reading)
    result, ndim = as_array(reading.function(image.copy())), reading.ndim
    kept_sides = result.ndim > ndim and result.shape[:-1] == image.shape[:2]
    with blaming(f"preprocess was given shape {image.shape}, and returned no image"):
        result = with_bands_last(result, ndim, -1 if kept_sides else None)
    if reading.restores_mask:
        result = with_mask_of(image, result, ndim)
    return Raster(without_alpha(result, ndim, assume=reading.grey_on_arrival))


def _finished(raster: Raster, reading: Reading, view: View | None) -> Stack:
    """Take the steps that follow the user's function, if there is one."""
    image = _with_ink_high(raster, reading)
    if reading.strips_margins:
        image = without_margin(image)
    is_resampled = reading.function is not None
    zooms = (1.0,) * reading.ndim if is_resampled else reading.zooms(raster.pixel_size)
    if view is not None:
        image, zooms = view.tile_of(image), tuple(np.multiply(zooms, view.zoom).tolist())
    stack = stack_of_one(_zoomed(image, zooms, reading), reading.ndim)
    if stack.n_bands not in (1, 3) and not reading.keeps_bands:
        raise ValueError(
            f"it has {stack.n_bands} bands, and this estimator measures one brightness. "
            "Say which with preprocess, such as lambda image: image[..., 0], or [..., :3] for "
            "red, green and blue"
        )
    if reading.normalization is None:
        return stack
    if reading.ndim != 2:
        raise ValueError("ImageNormalizer is for images, so it needs ndim=2")
    return Stack(frozen(reading.normalization(stack.grey())), stack.visible, 255.0)


def _with_ink_high(raster: Raster, reading: Reading) -> np.ndarray:
    is_mask = raster.inverted and reading.foreground == "auto"
    return as_stored(raster.pixels) if is_mask else raster.pixels


def _zoomed(image: np.ndarray, zooms: tuple[float, ...], reading: Reading) -> np.ndarray:
    if zooms.count(1.0) == len(zooms):
        return image
    if reading.foreground is None:
        return resample(image, zooms)
    return resample_shape(image, zooms, is_dark=reading.foreground == "dark")


def _rounded_to_grey(bands: np.ndarray, is_colour: bool) -> np.ndarray:
    if not is_colour:
        return bands[..., 0]
    grey = brightness(bands[..., :3])
    return (grey if bands.dtype.kind == "f" else grey.round()).astype(bands.dtype)


def _size_in_memory(content: object) -> int:
    """Count the bytes of an array, and refuse one that is past the limit before it is loaded."""
    array = content.pixels if isinstance(content, Raster) else content
    shape = tuple(getattr(array, "shape", ()))
    if prod(shape) > _SMALL:
        check_pixel_count(*(side for side in shape if side > MAX_BANDS))
    return prod(shape) * getattr(getattr(array, "dtype", None), "itemsize", 4)


@lru_cache(maxsize=256)
def _plain_form(
    shape: tuple[int, ...], dtype: np.dtype, ndim: int, channel_axis: int | None
) -> tuple[Layout, int] | None:
    """Return the layout and the seed of the key of arrays that need no reading, or else None."""
    if dtype not in _PLAIN_DTYPES or shape[ndim:] not in ((), (3,)):
        return None
    example = np.broadcast_to(np.zeros((), dtype), shape)
    try:
        is_plain = with_bands_last(example, ndim, channel_axis) is example
    except ValueError:  # the general way will name the image
        return None
    return (plain_layout(shape, dtype, ndim), layout_seed(shape, dtype)) if is_plain else None
