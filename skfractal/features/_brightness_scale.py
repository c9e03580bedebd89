"""Which value counts as white: what ``fit`` settles, and how each later image is read by it.

Training is one of three kinds, and ``_range_of_image`` has a rule for each:

- heights, whose range is their span: a later image must have a similar relief;
- floats or wide integers on a scale of 1 or 255: a later one is read on that scale if it can be;
- uint8, uint16 or bool: a later image is read on the scale of its dtype.

An image that those rules would make unlike all of training is read on the one usual scale that
makes it like them. If there is no such scale, or there are several, it is refused.
"""

from math import floor, log2
from typing import NamedTuple

import numpy as np

from skfractal._kernels.stack import Stack, refuse
from skfractal._kernels.tones import Tones, read_tones

_WHITE_8, _WHITE_12, _WHITE_16 = 255.0, 4095.0, 65535.0
_STRETCHED = 257
"""The step between the levels of an 8-bit image that was stretched to 16 bits."""
_LEAST_16_BIT_HIGH = 5 * _STRETCHED
"""The height of the smallest default cube."""
_OVERSHOOT = 0.35
"""How far past black or white resampling and sharpening may take an image."""
_HALF_LEVEL = 0.5 / 255
_TWELVE_BITS = 1 / 16
"""The share of its range that a uint16 image of 12 bits can reach."""
_PLAINLY = 4
"""An image this many times brighter or darker than all of training is plainly unlike it."""
# Relief varies much among heights, but less than between units such as mm and µm.
_TALLEST, _FLATTEST = 30, 1 / 200


class BrightnessScale(NamedTuple):
    """What training showed. The defaults suit a model that recorded only the first two.

    The others are rounded coarsely, so that folds of one data set agree and share cached rows.
    """

    data_range: float
    from_dtype: bool
    """Whether the dtype of every training image gave its range."""
    dim: float = 0.25
    """How far up its range the brightest pixel of a dim training image reaches."""
    darkest_16_bit: float = 0.0
    """The same for the darkest uint16 training image, if there was one."""
    is_narrow: bool = False
    """Whether all were uint16 and left their top four bits unused."""
    least_span: float = 0.0
    """The span of the flattest training image, where ``data_range`` is the span of all."""

    @property
    def is_of_heights(self) -> bool:
        return not self.from_dtype and self.data_range not in (1, _WHITE_8)

    def plausible(self, high: float, ranges: tuple[float, ...]) -> list[float]:
        """Return the ranges that hold an image, without its being much darker than in training."""
        return [usual for usual in ranges if self.dim / 2 <= high / usual <= 1]


class _Image(NamedTuple):
    """The ``Tones`` of one image."""

    white: float
    low: float
    high: float
    step: float

    @property
    def is_flat(self) -> bool:
        return self.high <= self.low

    def fits(self, data_range: float) -> bool:
        return _fits(data_range, self.low, self.high)


def tone_rows(stack: Stack) -> np.ndarray:
    """Return the ``Tones`` of each image as a row."""
    return np.transpose(read_tones(stack.grey()))


def ranges_of(stack: Stack, scale: BrightnessScale) -> np.ndarray:
    """Return the value that counts as white in each image."""
    if stack.white in (1, _WHITE_8) and not scale.is_narrow:
        return np.full(len(stack.pixels), stack.white)
    return data_ranges(read_tones(stack.grey()), scale)


def settle_scale(tones: Tones) -> BrightnessScale:
    """Settle the scale of the training images, in a way that no one pixel or image decides."""
    white, low, high, _ = tones
    is_untyped, is_16_bit = white == 0, white == _WHITE_16
    if is_untyped.any():
        scale = BrightnessScale(_range_of_training(low[is_untyped], high[is_untyped]), False)
    else:
        scale = BrightnessScale(float(white.max()), True)
    if scale.is_of_heights:
        spans = (high - low)[is_untyped & (high > low)]
        return scale._replace(least_span=float(min(spans, default=0)))

    reach = _reach(tones, scale.data_range)
    dim = np.sort(reach)[_n_odd_images(len(reach))]
    scale = scale._replace(dim=min(_rounded_down(dim), 0.5))
    if not is_16_bit.any():
        return scale
    return scale._replace(
        darkest_16_bit=min(_rounded_down(reach[is_16_bit].min()), 2 * _TWELVE_BITS),
        is_narrow=bool(is_16_bit.all() and reach.max() <= _TWELVE_BITS),
    )


def check_16_bits_used(tones: Tones) -> None:
    """Refuse uint16 training images that, on their dtype's scale, would all count as flat."""
    white, low, high, step = tones
    highs = np.sort(high[(white == _WHITE_16) & (step != _STRETCHED) & (high > low)])
    is_most = 2 * len(highs) > np.count_nonzero(white == _WHITE_16)
    if is_most and (brightest := highs[-1 - _n_odd_images(len(highs))]) < _LEAST_16_BIT_HIGH:
        raise ValueError(
            f"The uint16 images reach only {brightest:g} of 65535, so they would count as flat. "
            "Set data_range to the value of white, such as 255 for 8 bits or 1023 for 10"
        )


def data_ranges(tones: Tones, scale: BrightnessScale) -> np.ndarray:
    """Return the value that counts as white in each image."""
    images = map(_Image._make, np.transpose(tones).tolist())
    ranges = np.array([_range_of_image(image, scale) or np.nan for image in images])
    refuse(
        np.isnan(ranges),
        "its values are not on the scale of the images seen in fit, where white was "
        f"{scale.data_range:g}, and no one other scale is plausible for it; convert it, fit on "
        "images like it, or set data_range",
    )
    return ranges


def _range_of_training(lows: np.ndarray, highs: np.ndarray) -> float:
    """Return 1 or 255 if the images are typically on that scale, and otherwise their span."""
    n_odd = _n_odd_images(len(lows))
    low, high = float(np.sort(lows)[n_odd]), float(np.sort(highs)[-1 - n_odd])
    span = float(highs.max()) - float(lows.min())
    if high > low and span > _PLAINLY * (high - low):
        span = high - low
    for usual in (1.0, _WHITE_8):
        if _fits(usual, low, high) and span >= usual / 16:
            return usual
    return span or 1.0


def _reach(tones: Tones, data_range: float) -> np.ndarray:
    """Return how far up its range the brightest pixel of each training image reaches."""
    white, _, high, step = tones
    is_untyped, is_small = white == 0, high <= 1 + _OVERSHOOT
    reach = high / np.where(is_untyped, data_range, white)
    if data_range == _WHITE_8 and step[is_untyped & ~is_small].all():
        # Among 8-bit images, fractions up to 1 are more of them, divided by 255.
        return np.where((step == 0) & is_small, high, reach)
    return reach


def _n_odd_images(n_images: int) -> int:
    """Return how many training images may be unlike the rest without having a say."""
    return 0 if n_images < 3 else max(1, n_images // 20)


def _rounded_down(share: float) -> float:
    return 2.0 ** floor(log2(max(share, 2.0**-16)))


def _fits(data_range: float, low: float, high: float) -> bool:
    """Tell whether values lie from black to white on a scale, overshoot aside."""
    return high <= (1 + _OVERSHOOT) * data_range and low >= -_OVERSHOOT * high


def _range_of_image(image: _Image, scale: BrightnessScale) -> float | None:
    """Return the range of one image, or None if it is in doubt."""
    if image.is_flat and not image.white:  # any scale suits it
        return scale.data_range
    if scale.is_of_heights:
        return image.white or _like_training_heights(image, scale)
    magnitude = max(image.high, -image.low)
    if not (image.white or scale.from_dtype) and magnitude <= _PLAINLY * scale.data_range:
        return _like_training_floats(image, scale)

    if image.white == _WHITE_16 and (scale.darkest_16_bit or scale.data_range == _WHITE_16):
        found = _like_training_16_bit(image, scale)
        if image.step != _STRETCHED:
            return found
    elif image.white in (1, _WHITE_8) or image.is_flat:
        found = image.white
    else:
        found = _of_a_new_kind(image, scale)
    # Narrow training images may have been dim or have had 12 bits, so a bright one is in doubt.
    if found and scale.is_narrow and image.high / found > _PLAINLY * _TWELVE_BITS:
        return None
    return found


def _like_training_heights(image: _Image, scale: BrightnessScale) -> float | None:
    span = image.high - image.low
    is_alike = _FLATTEST * scale.least_span <= span <= _TALLEST * scale.data_range
    return scale.data_range if is_alike else None


def _like_training_floats(image: _Image, scale: BrightnessScale) -> float | None:
    """Keep the training range, unless that is 255 and leaves the image almost black."""
    least_reach = scale.dim / _PLAINLY
    if scale.data_range == 1 or not _HALF_LEVEL <= image.high < least_reach * _WHITE_8:
        return scale.data_range
    if image.fits(1):
        # Nothing but 0 and 1 may be a mask, or a frame that is almost black.
        return 1.0 if not image.step and image.high >= least_reach else None
    is_standardised = not image.step and image.high < 2 * _PLAINLY and not image.fits(_WHITE_8)
    return None if is_standardised else scale.data_range


def _like_training_16_bit(image: _Image, scale: BrightnessScale) -> float | None:
    """Keep 65535, unless the image is so dark that it could as well have 8 or 12 bits."""
    is_dark = image.step == 1 and image.high < _WHITE_16 * scale.darkest_16_bit / 2
    if is_dark and not image.is_flat and scale.plausible(image.high, (_WHITE_8, _WHITE_12)):
        return None
    return _WHITE_16


def _of_a_new_kind(image: _Image, scale: BrightnessScale) -> float | None:
    """Read floats or wide integers of a kind that training did not see."""
    if not image.white:
        if image.fits(1):
            return 1.0 if image.high >= _HALF_LEVEL else None
        if image.fits(_WHITE_8) and not (image.step == _STRETCHED and image.high > _WHITE_8):
            return _WHITE_8 if image.step or image.high > _PLAINLY else None
    if not image.fits(_WHITE_16):
        return None
    if image.step == _STRETCHED:
        return _WHITE_16
    plausible = scale.plausible(min(image.high, _WHITE_16), (_WHITE_8, _WHITE_12, _WHITE_16))
    if plausible:
        return plausible[0] if len(plausible) == 1 else None
    most_in_12_bits = _WHITE_12 if image.white else (1 + _OVERSHOOT) * _WHITE_12
    # After bright training images, such a dim one could as well have 14 bits.
    return _WHITE_16 if image.high > most_in_12_bits and scale.dim < 0.5 else None
