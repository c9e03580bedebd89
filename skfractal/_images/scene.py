"""One image as an estimator reads it, with every pixel still in its place."""

from typing import Any, NamedTuple

import numpy as np

from skfractal._images import pixel_sizes
from skfractal._images.arrays import CHANNELS_FIRST, as_array
from skfractal._images.batch import Batch
from skfractal._images.extraction import batch_of_one
from skfractal._images.files import ImageFile
from skfractal._images.margins import find_picture, without_margin
from skfractal._images.picture import Picture, is_file
from skfractal._images.pixel_sizes import PixelSize
from skfractal._images.pixels import with_mask
from skfractal._images.reading import LazyPicture, Reading
from skfractal._images.transformer import ImageTransformer
from skfractal._runtime.memory import Shelf
from skfractal.io._read import as_grey


class Scene(NamedTuple):
    """An image after its crop and its region, and before any resampling or preprocessing."""

    pixels: np.ndarray
    """With any channels last, and masked outside its region."""
    pixel_size: PixelSize | None
    reading: Reading
    file: ImageFile | None = None
    is_read_by_extractor: bool = True

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape[:2]

    @property
    def zooms(self) -> np.ndarray:
        """How many measured pixels each of the image's becomes, down and across."""
        target = self.reading.pixel_size
        return np.array(pixel_sizes.zooms_to(target, self.pixel_size, 2) if target else (1.0, 1.0))

    @property
    def is_inverted(self) -> bool:
        """Whether its file stores dark as high, as ImageJ saves masks."""
        return self.file is not None and self.file.header.inverted

    def as_shape(self) -> "Scene":
        """Make an image of two values a bool one, so that an empty window is not a flat surface."""
        low, high = self.pixels.min(), self.pixels.max()
        if (
            self.pixels.ndim == 2
            and low < high
            and np.ma.all((self.pixels == low) | (self.pixels == high))
        ):
            return self._replace(pixels=self.pixels == (low if self.is_inverted else high))
        return self

    def hidden(self) -> np.ndarray:
        return _in_any_band(np.ma.getmaskarray(self.pixels))

    def invalid(self) -> np.ndarray | None:
        """Return where there is NaN or infinity that is not masked, if there is any."""
        if self.pixels.dtype.kind != "f":
            return None
        invalid = _in_any_band(~np.isfinite(np.ma.getdata(self.pixels))) & ~self.hidden()
        return invalid if invalid.any() else None

    def cropped_alike(self, other: np.ndarray) -> np.ndarray:
        """Crop an array that has the shape of the whole file, data bar and all."""
        if self.file is None or other.shape == self.shape:
            return other
        decoded = self.file.decode(self.reading.crop, Shelf.PIXELS)
        return other[decoded.box] if other.shape == tuple(decoded.full_shape) else other

    def hiding(self, hidden: np.ndarray) -> "Scene":
        return self._replace(pixels=with_mask(self.pixels, hidden))

    def with_margin_hidden(self) -> "Scene":
        """Mask the constant margin that the extractor would cut off, so that nothing moves."""
        inside = without_margin(self.pixels) if self.reading.strip_margins else self.pixels
        if inside.size == self.pixels.size and np.ma.count(inside) == np.ma.count(self.pixels):
            return self
        hidden = np.ones(self.shape, bool)
        hidden[find_picture(np.asarray(self.pixels))] = _in_any_band(np.ma.getmaskarray(inside))
        return self.hiding(hidden)

    def as_input(self, pixels: np.ndarray) -> Any:
        """Return part of the pixels in the form that the estimator takes."""
        if pixels.ndim == 3 and self.reading.channel_axis in CHANNELS_FIRST:
            pixels = np.moveaxis(pixels, -1, 0)
        if not (self.reading.pixel_size or (self.is_inverted and self.is_read_by_extractor)):
            return pixels
        picture = Picture(pixels, pixel_size=self.pixel_size)
        picture._inverted = self.is_inverted
        return picture

    def as_batch(self) -> Batch:
        """Resample and preprocess the whole image."""
        reading = self.reading._replace(channel_axis=-1, strip_margins=False)
        return batch_of_one(Picture(self.pixels, pixel_size=self.pixel_size), reading)


def read_scene(image: Any, extractor: ImageTransformer | None = None) -> Scene:
    """Read one image as the extractor would, and refuse a pixel size that it would refuse."""
    if isinstance(image, Scene):
        return image
    if extractor is None:
        reading = Reading()
    else:
        extractor._check_parameters()
        reading, image = extractor._reading(), _unflattened(image, extractor.image_shape)
    if reading.ndim != 2:
        raise ValueError(f"Maps are of images, but the extractor has ndim={reading.ndim}")
    try:
        unchanged = reading._replace(function=None)
        picture = LazyPicture(image, unchanged).open(unchanged.key())
        pixels = picture._read()
        if extractor is None and picture.file is not None:
            pixels = as_grey(pixels)  # as read_image gives it
        return Scene(pixels, picture.pixel_size, reading, picture.file, extractor is not None)
    except ValueError as error:
        if str(error).startswith("Cannot read "):
            raise
        raise ValueError(f"The image cannot be used: {error}") from error


def _unflattened(image: Any, image_shape: tuple[int, ...] | None) -> Any:
    if image_shape is None or is_file(image) or isinstance(image, Picture):
        return image
    values = as_array(image)
    is_row = values.shape in ((np.prod(image_shape),), (1, np.prod(image_shape)))
    return values.reshape(image_shape) if is_row else values


def _in_any_band(flags: np.ndarray) -> np.ndarray:
    return np.asarray(flags.any(axis=-1)) if flags.ndim == 3 else flags
