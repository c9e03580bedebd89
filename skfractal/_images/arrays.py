"""Make sense of an array's axes and bands, without guessing."""

import numpy as np
from PIL import Image

from skfractal._kernels.brightness import has_colour
from skfractal._kernels.stack import check_pixel_count

KINDS = {1: "signal", 2: "image", 3: "volume"}
MOST_PLAIN_BANDS = 4
"""An axis longer than this could as well be a side of the image."""
MAX_BANDS = 512

CHANNELS_FIRST, CHANNELS_LAST = (0, 1, -3), (-1, 2, 3)
"""``channel_axis`` may count the axes of one image or those of a stack; the two never clash."""

_PILLOW_AS_RGB = ("P", "PA", "RGBA", "RGBX", "RGBa", "CMYK", "YCbCr", "HSV")


def how_to_pass(ndim: int) -> str:
    advice = " Flattened rows, one an image, need image_shape=(height, width)." if ndim == 2 else ""
    return f"Pass one {KINDS[ndim]} as [{KINDS[ndim]}].{advice}"


def as_array(image: object) -> np.ndarray:
    """Return the values of a tensor, a Pillow image or any other array, masked if they are."""
    if isinstance(image, np.ndarray):
        return image if np.ma.isMaskedArray(image) else np.asarray(image)
    if isinstance(image, Image.Image):
        if image.mode in _PILLOW_AS_RGB:  # its array would hold indices, alpha or other channels
            image = image.convert("RGB")
        return np.asarray(image.getchannel(0) if image.mode == "LA" else image)
    if hasattr(image, "detach"):  # a torch tensor, which may carry gradients or be bfloat16
        tensor = image.detach()
        return np.asarray(tensor.float() if "bfloat" in str(tensor.dtype) else tensor)
    if hasattr(image, "compute"):  # dask, whose arrays may be masked
        return as_array(image.compute())
    try:
        return np.asanyarray(image)
    except ValueError as error:
        raise ValueError("its parts differ in shape, as an image and its label do") from error


def without_alpha(array: np.ndarray, ndim: int, assume: bool = False) -> np.ndarray:
    """Drop the last band if it is alpha, and then the axis of bands if only one is left.

    With ``assume``, a second or a fourth band is alpha whatever it holds.
    """
    if array.ndim == ndim:
        return array
    if array.shape[2] in (2, 4) and (assume or _ends_in_alpha(array)):
        array = array[..., :-1]
    return array[..., 0] if array.shape[2] == 1 else array


def with_bands_last(array: np.ndarray, ndim: int, channel_axis: int | None) -> np.ndarray:
    """Check an array's shape, and return a view that has its axis of bands, if any, last."""
    if array.dtype.kind not in "buif" or array.ndim == 0:
        found = array.item() if array.ndim == 0 else None
        raise ValueError(
            f"it is {found!r:.80}, not an image or a path"
            if array.ndim == 0
            else f"pixels must be real numbers, not {array.dtype}"
        )
    if array.size == 0 or not (array.ndim == ndim or (ndim, array.ndim) == (2, 3)):
        raise ValueError(_wrong_shape(array.shape, ndim))
    if array.ndim == ndim:
        if ndim == 3 and array.shape[2] in (3, 4) and min(array.shape[:2]) >= 32:
            raise ValueError(f"its shape {array.shape} is that of a colour image, but ndim is 3")
        check_pixel_count(*array.shape)
        return array
    array = array.transpose(1, 2, 0) if has_channels_first(array.shape, channel_axis) else array
    check_pixel_count(*array.shape[:2])
    if array.shape[2] > MAX_BANDS:
        raise ValueError(f"{array.shape[2]:,} bands is past the limit of {MAX_BANDS}")
    return array


def _wrong_shape(shape: tuple[int, ...], ndim: int) -> str:
    if ndim == 2 and len(shape) == 1:
        return f"it is a row of {shape[0]} values, not an image or a path. {how_to_pass(2)}"
    expected = {1: "(length,)", 2: "(H, W), with channels first or last", 3: "(D, H, W)"}[ndim]
    return f"its shape is {shape}, but with ndim={ndim} each {KINDS[ndim]} is {expected}"


def has_channels_first(shape: tuple[int, ...], channel_axis: int | None) -> bool:
    if channel_axis is not None:
        if channel_axis == 1 and shape[1] < min(shape[0], shape[2]):
            raise ValueError(f"its shape is {shape}; channels must come first or last in an image")
        return channel_axis in CHANNELS_FIRST
    first, last = shape[0] <= MOST_PLAIN_BANDS, shape[2] <= MOST_PLAIN_BANDS
    if first == last:
        raise ValueError(
            f"its shape is {shape}, which does not tell where its channels are; set "
            "channel_axis=0 or -1, or ndim=3 if it is a volume"
        )
    return first


def _ends_in_alpha(array: np.ndarray) -> bool:
    """An array does not name its bands. Alpha shows by being opaque, or by following grey."""
    values = np.ma.getdata(array)
    last = values[..., -1]
    if last[0, 0].item() in (1, 255, 65535) and (last == last[0, 0]).all():
        return True
    return array.shape[2] == 4 and not has_colour(values[..., :3])
