"""One picture's way from its source to checked pixels.

It is read, given its region, freed of its margin, resampled and preprocessed, in that order, and
only when a measurement is not in the cache.
"""

import json
import os
from collections.abc import Callable
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from skfractal._images import pixel_sizes
from skfractal._images.arrays import (
    MAX_BANDS,
    as_array,
    with_all_channels_last,
    with_channels_last,
)
from skfractal._images.files import ImageFile
from skfractal._images.margins import without_margin
from skfractal._images.picture import Picture, View, as_path_or_bytes, is_file
from skfractal._images.pixel_sizes import PixelSize
from skfractal._images.pixels import Facts, Pixels, as_pixels, stack_grey, stack_values
from skfractal._images.regions import region_key, with_mask_of, within_region
from skfractal._images.resampling import resample
from skfractal._images.shapes import Foreground, as_stored, resample_shape
from skfractal._kernels.brightness import brightness
from skfractal._kernels.normalization import Normalization
from skfractal._kernels.stack import check_pixel_count
from skfractal._runtime.cache import MEMORY, Measurements
from skfractal._runtime.keys import array_key, is_sent_by_joblib, settings_key
from skfractal._runtime.memory import Shelf

_SMALL = 2**14  # so few values are checked sooner than the result is looked up


class Reading(NamedTuple):
    """How an estimator reads its pictures."""

    ndim: int = 2
    channel_axis: int | None = None
    crop: Any = "auto"
    page: int | None = None
    pixel_size: float | None = None
    """The size to resample to."""
    normalization: Normalization | None = None
    any_bands: bool = False
    """Whether bands other than red, green and blue are measured, rather than refused."""
    strip_margins: bool = False
    as_in_0_1: bool = False
    """For models stored by 0.1.0: files turn grey as they are read, and extra bands are alpha."""
    function: Callable[[np.ndarray], Any] | None = None
    """The user's preprocessing."""
    foreground: Foreground | None = None
    """Which value of a two-valued picture is its shape; None if it is measured like any other."""
    sizes_seen: tuple[PixelSize, PixelSize] | None = None
    """The least and the greatest pixel size to accept."""

    def key(self) -> bytes:
        """Digest what decides the pixels of every picture.

        A function counts only by what it returns, and the foreground only in the keys of pictures
        that it can change, so that extractors of all kinds share the others.
        """
        *settings, function, _foreground, _sizes_seen = self
        return settings_key(*settings, function is None)


class LazyPicture:
    """One image of X. Making it checks only what is known without touching its pixels."""

    file: ImageFile | None = None
    region: Any = None
    view: View | None = None
    pixel_size: PixelSize | None = None
    """As stated by the user or the file, before any resampling."""
    inverted = False
    """Whether its file stores white as zero, as ImageJ saves masks."""
    key = b""
    """Identifies its pixels, once it is open. With the cache off, it matches nothing."""
    _zooms: tuple[float, ...] | None = None
    _array: Any = None
    _pixels: Pixels | None = None

    def __init__(self, source: Any, reading: Reading) -> None:
        self.reading = reading
        if type(source) is not np.ndarray:
            source = self._unwrap(source)
        self.source = source
        self.nbytes: int = source.nbytes if type(source) is np.ndarray else self._stored_bytes()
        if reading.pixel_size is not None:
            self._zooms = pixel_sizes.zooms_to(reading.pixel_size, self.pixel_size, reading.ndim)
        elif self.pixel_size is not None and reading.sizes_seen is not None:
            pixel_sizes.check_seen(self.pixel_size, *reading.sizes_seen)

    def open(self, reading_key: bytes) -> Self:
        """Return a copy that has its key, and that keeps any pixels it reads.

        Arrays are known by their values, and so is what a user's function returns.
        """
        opened = object.__new__(type(self))
        vars(opened).update(vars(self))
        if self.file is None:
            opened._array = as_array(self.source)
        if self.reading.function is not None:
            opened._apply_function(self.reading.function)
        opened.key = reading_key + opened._content_key() if MEMORY.size else os.urandom(16)
        return opened

    def find_facts(self, cache: Measurements) -> Facts:
        """Return what ``fit`` needs to know, from the cache unless the pixels are at hand."""
        if self.file is None and self._array.size <= _SMALL and not self._changes_size_or_tone:
            return self.pixels().facts
        key = b"facts" + self.key
        stored: Any = cache.get([key])[0]
        if stored is None:
            stored = json.dumps(self.pixels().facts).encode()
            cache.put([(key, stored)])
        return _parse_facts(stored)

    def pixels(self) -> Pixels:
        if self._pixels is None:
            if self._is_costly:
                self._pixels = MEMORY.fetch(Shelf.PIXELS, self.key, self._prepare)
            else:
                self._pixels = self._prepare()
        return self._pixels

    @property
    def _is_costly(self) -> bool:
        """Whether the finished pixels are worth keeping, rather than the decoded ones."""
        return self._zooms is not None or self.reading.normalization is not None

    @property
    def _changes_size_or_tone(self) -> bool:
        return self._is_costly or self.view is not None

    def _unwrap(self, source: Any) -> Any:
        ndim, size = self.reading.ndim, None
        if isinstance(source, Picture):
            size, self.view, self.region = source.pixel_size, source._view, source.region
            source, self.inverted = source.source, source._inverted
        if self.region is not None and is_file(self.region):
            self.region = ImageFile(as_path_or_bytes(self.region), None, ndim == 3)
        if is_file(source):
            if ndim == 1:
                raise ValueError("it is an image file, but ndim is 1; pass signals as arrays")
            self.file = ImageFile(as_path_or_bytes(source), self.reading.page, ndim == 3)
            self.pixel_size, self.inverted = self.file.header.pixel_size, self.file.header.inverted
        if isinstance(size, tuple) and len(size) != ndim:
            raise ValueError(f"its pixel_size has {len(size)} lengths, but it has {ndim} axes")
        if size is not None:
            self.pixel_size = size if isinstance(size, tuple) else (size,) * ndim
        return source if self.file is not None or hasattr(source, "shape") else as_array(source)

    def _stored_bytes(self) -> int:
        if self.file is not None:
            return self.file.header.nbytes
        shape = tuple(self.source.shape)
        check_pixel_count(*(side for side in shape if side > MAX_BANDS))
        return prod(shape) * getattr(self.source.dtype, "itemsize", 4)

    def _content_key(self) -> bytes:
        if self.file is not None:
            key = self.file.key()
        else:
            if self._array.size > _SMALL or self._array.dtype.kind not in "buif":
                self._channels_last(self._array)  # refuses what must not be hashed
            if is_sent_by_joblib(self.source):
                digest = partial(array_key, self._array)
                key = MEMORY.fetch(Shelf.MEASUREMENTS, ("sent", self.source.filename), digest)
            else:
                key = array_key(self._array)
        if self.region is not None:
            key += region_key(self.region)
        if self._zooms is not None or self.view is not None or self.inverted:
            key += settings_key(self._zooms, self.view, self.inverted, self.reading.foreground)
        return key

    def _prepare(self) -> Pixels:
        reading = self.reading
        image = self._with_ink_high(self._read())
        if reading.strip_margins:
            image = without_margin(image)
        inverted = self.inverted and reading.foreground is None
        pixels = as_pixels(self._zoomed(image), reading.ndim, inverted)
        if pixels.facts.n_bands not in (1, 3) and not reading.any_bands:
            raise ValueError(
                f"it has {pixels.facts.n_bands} bands, and this estimator measures one brightness. "
                "Say which with preprocess, such as lambda image: image[..., 0], or [..., :3] for "
                "red, green and blue"
            )
        return (
            pixels if reading.normalization is None else _normalized(pixels, reading.normalization)
        )

    def _apply_function(self, function: Callable[[np.ndarray], Any]) -> None:
        """Make the function's result the source. Nothing tells whether a function has changed."""
        if self.file is not None and MEMORY.size:
            self.file.key()
        view, self.view = self.view, None
        image = self._zoomed(self._with_ink_high(self._read(all_channels=True)))
        result = as_array(function(image.copy()))
        ndim = self.reading.ndim
        kept_sides = result.ndim > ndim and result.shape[:-1] == image.shape[:2]
        try:
            result = with_all_channels_last(result, ndim, -1 if kept_sides else None)
        except ValueError as error:
            raise ValueError(
                f"preprocess was given shape {image.shape}, and returned no image: {error}"
            ) from error
        self._array = result if self.reading.as_in_0_1 else with_mask_of(image, result, ndim)
        self.reading = self.reading._replace(channel_axis=-1, function=None)
        self.source = self.file = self.region = self._zooms = None
        self.view, self.inverted = view, False

    def _read(self, all_channels: bool = False) -> np.ndarray:
        """Return the image with its channels last, masked outside its region."""
        ndim, decoded = self.reading.ndim, None
        if self.file is not None:
            shelf = Shelf.DECODED if self._is_costly else Shelf.PIXELS
            decoded = self.file.decode(self.reading.crop, shelf)
            image = decoded.pixels
            if ndim == 3 and (image.ndim != 3 or len(image) == 1):
                raise ValueError("ndim is 3, but the file is not a stack of grey pages")
            if self.reading.as_in_0_1 and image.ndim == 3:
                image = _grey_as_in_0_1(image, self.file.header.pages[0].is_colour)
        elif all_channels:
            image = with_all_channels_last(self._array, ndim, self.reading.channel_axis)
        else:
            image = self._channels_last(self._array)
        return image if self.region is None else within_region(image, self.region, ndim, decoded)

    def _channels_last(self, array: np.ndarray) -> np.ndarray:
        if self.reading.as_in_0_1 and array.ndim == 3 and array.shape[2] in (2, 4):
            array = array[..., :-1]
        return with_channels_last(array, self.reading.ndim, self.reading.channel_axis)

    def _with_ink_high(self, image: np.ndarray) -> np.ndarray:
        return as_stored(image) if self.inverted and self.reading.foreground == "auto" else image

    def _zoomed(self, image: np.ndarray) -> np.ndarray:
        if self._zooms is None and self.view is None:
            return image
        zooms = self._zooms or (1.0,) * self.reading.ndim
        if self.view is not None:
            top, bottom, left, right = self.view.tile
            height, width = image.shape[:2]
            rows = slice(round(top * height), round(bottom * height))
            image = image[rows, round(left * width) : round(right * width)]
            zooms = tuple(a * b for a, b in zip(zooms, self.view.zoom, strict=True))
        if self.reading.foreground is None:
            return resample(image, zooms)
        return resample_shape(image, zooms, is_dark=self.reading.foreground == "dark")


def _grey_as_in_0_1(bands: np.ndarray, is_colour: bool) -> np.ndarray:
    if not is_colour:
        return bands[..., 0]
    grey = brightness(bands[..., :3])
    return (grey if bands.dtype.kind == "f" else grey.round()).astype(bands.dtype)


def _normalized(pixels: Pixels, normalization: Normalization) -> Pixels:
    if len(pixels.facts.shape) != 2:
        raise ValueError("ImageNormalizer is for images, so it needs ndim=2")
    values = normalization(stack_grey([pixels], stack_values([pixels])))[0]
    facts = pixels.facts._replace(n_bands=1, dtype=values.dtype.str, white=255.0, inverted=False)
    return Pixels(values, pixels.visible, facts)


@lru_cache(maxsize=256)
def _parse_facts(stored: bytes) -> Facts:
    shape, *others = json.loads(stored)
    return Facts(tuple(shape), *others)
