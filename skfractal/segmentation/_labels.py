"""Label images, whose values are classes and not brightness."""

from io import BytesIO
from math import prod
from typing import Any

import numpy as np
import tifffile
from PIL import Image, ImageOps, UnidentifiedImageError

from skfractal._images.arrays import as_array
from skfractal._images.picture import as_path_or_bytes, detach_from_file, is_file
from skfractal._raster import Raster

MAX_CLASSES = 64


def as_label_images(y: Any, n_images: int) -> list[Any]:
    """Return an item for each image. Nothing is read."""
    is_one = y is None or is_file(y) or not np.iterable(y)
    if getattr(y, "ndim", 0) == 2 and not is_one:
        cells = np.asarray(y)
        if cells.dtype.kind in "buif":  # one label image, unless it has a row for each image
            is_one = len(cells) != n_images
        else:
            y = cells.ravel()
    items = [] if is_one else [detach_from_file(item) for item in y]
    if len(items) != n_images:
        found = f"got {len(items)}" if items else "pass one as [labels]"
        raise ValueError(f"y must be {n_images} label image(s), one for each image; {found}")
    return items


def read_labels(source: Any, raster: Raster, unlabelled: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat places of the pixels that are labelled and visible, and their labels."""
    if is_file(source):
        source = _decode(as_path_or_bytes(source))
    labels = np.asarray(source) if isinstance(source, Image.Image) else as_array(source)
    if labels.ndim == 3 and labels.shape[2] <= 4:
        if (labels[..., :3] != labels[..., :1]).any():
            raise ValueError("its label image is in colour; give each class one whole number")
        labels = labels[..., 0]
    if not labels.ndim:
        raise ValueError("it has one label, not one for each pixel; see FractalClassifier")
    is_row = labels.shape == (prod(raster.shape),)
    labels = labels.reshape(raster.shape) if is_row else raster.cropped_alike(labels)
    if labels.shape != raster.shape:
        raise ValueError(f"it has shape {raster.shape}, but its label image has {labels.shape}")
    if labels.dtype.kind not in "buif":
        raise ValueError(f"labels must be whole numbers, not {labels.dtype}; see class_names")
    values = np.ma.getdata(labels)
    is_known = ~(np.ma.getmaskarray(labels) | raster.hidden() | np.isnan(values))
    places = np.flatnonzero(is_known & (values != np.int64(unlabelled)))
    found = values.ravel()[places]
    with np.errstate(invalid="ignore"):
        whole = found.astype(np.int32)
    if (odd := (whole != found) | (whole < 0)).any():
        raise ValueError(
            f"labels must be whole numbers from 0, or {unlabelled} for unlabelled pixels; "
            f"got {found[odd][0]}"
        )
    return places, whole


def _decode(source: str | bytes) -> np.ndarray:
    """Return the values as they are stored, which for a palette are its indices."""
    file = BytesIO(source) if isinstance(source, bytes) else source
    try:
        return tifffile.imread(file)
    except tifffile.TiffFileError:
        pass
    try:
        with Image.open(file, formats=("PNG", "BMP", "GIF")) as image:
            return np.asarray(ImageOps.exif_transpose(image))
    except UnidentifiedImageError:
        raise ValueError(
            "its label file is not a TIFF, PNG, BMP or GIF image; JPEG would blend the labels"
        ) from None


def mean_iou(confusion: dict[tuple[int, int], int]) -> float:
    """Average intersection over union, over the classes that are true or predicted anywhere."""
    classes = {label for pair in confusion for label in pair}
    unions = {label: sum(n for pair, n in confusion.items() if label in pair) for label in classes}
    return float(np.mean([confusion.get((label, label), 0) / unions[label] for label in classes]))
