"""Which value counts as white: what ``fit`` settles, and how each later image is read by it.

An image is read on the scale that its dtype, or else training, gives. If that would make it plainly
unlike all of training, it is read on the one usual scale that makes it like them. If there is no
such scale, or there are several, it is refused. Heights have no usual scale, and take their span.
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
    white, low, high, step = tones
    is_untyped, is_16_bit, is_small = white == 0, white == _WHITE_16, high <= 1 + _OVERSHOOT
    scale = BrightnessScale(float(white.max()), True)
    if is_untyped.any():
        scale = BrightnessScale(_range_of_training(low[is_untyped], high[is_untyped]), False)
    if scale.is_of_heights:
        spans = (high - low)[is_untyped & (high > low)]
        return scale._replace(least_span=float(min(spans, default=0)))

    reach = high / np.where(is_untyped, scale.data_range, white)
    if scale.data_range == _WHITE_8 and step[is_untyped & ~is_small].all():
        # Among 8-bit images, fractions up to 1 are more of them, divided by 255.
        reach = np.where((step == 0) & is_small, high, reach)
    dim = min(_rounded_down(-_usual_greatest(-reach)), 0.5)
    darkest = _rounded_down(min(*reach[is_16_bit], 2 * _TWELVE_BITS)) if is_16_bit.any() else 0.0
    is_narrow = bool(is_16_bit.all() and reach.max() <= _TWELVE_BITS)
    return scale._replace(dim=dim, darkest_16_bit=darkest, is_narrow=is_narrow)


def check_16_bits_used(tones: Tones) -> None:
    """Refuse uint16 training images that, on their dtype's scale, would all count as flat."""
    white, low, high, step = tones
    highs = high[(white == _WHITE_16) & (step != _STRETCHED) & (high > low)]
    is_most = 2 * len(highs) > np.count_nonzero(white == _WHITE_16)
    if is_most and (brightest := _usual_greatest(highs)) < _LEAST_16_BIT_HIGH:
        raise ValueError(
            f"The uint16 images reach only {brightest:g} of 65535, so they would count as flat. "
            "Set data_range to the value of white, such as 255 for 8 bits or 1023 for 10"
        )


def data_ranges(tones: Tones, scale: BrightnessScale) -> np.ndarray:
    """Return the value that counts as white in each image."""
    ranges = np.array([_range_of(scale, *image) for image in np.transpose(tones).tolist()], float)
    refuse(
        ranges == 0,
        "its values are not on the scale of the images seen in fit, where white was "
        f"{scale.data_range:g}, and no one other scale is plausible for it; convert it, fit on "
        "images like it, or set data_range",
    )
    return ranges


def _range_of_training(lows: np.ndarray, highs: np.ndarray) -> float:
    """Return 1 or 255 if the images are typically on that scale, and otherwise their span."""
    low, high = -_usual_greatest(-lows), _usual_greatest(highs)
    span = float(highs.max()) - float(lows.min())
    if high > low and span > _PLAINLY * (high - low):
        span = high - low
    for usual in (1.0, _WHITE_8):
        if _fits(usual, low, high) and span >= usual / 16:
            return usual
    return span or 1.0


def _usual_greatest(values: np.ndarray) -> float:
    """Return the greatest of the training images' values, but for the oddest one in twenty."""
    return float(np.sort(values)[-1 - (0 if len(values) < 3 else max(1, len(values) // 20))])


def _rounded_down(share: float) -> float:
    return 2.0 ** floor(log2(max(share, 2.0**-16)))


def _fits(data_range: float, low: float, high: float) -> bool:
    """Tell whether values lie from black to white on a scale, overshoot aside."""
    return high <= (1 + _OVERSHOOT) * data_range and low >= -_OVERSHOOT * high


def _range_of(scale: BrightnessScale, white: float, low: float, high: float, step: float) -> float:
    """Return the range of an image, given its ``Tones``, or 0 if that is in doubt."""
    if high <= low and not white:  # any scale suits a flat image
        return scale.data_range
    if scale.is_of_heights:
        is_alike = _FLATTEST * scale.least_span <= high - low <= _TALLEST * scale.data_range
        return white or scale.data_range * is_alike
    if not (white or scale.from_dtype) and max(high, -low) <= _PLAINLY * scale.data_range:
        # Floats keep the training range, unless that is 255 and leaves them almost black.
        if scale.data_range == 1 or not _HALF_LEVEL <= high < scale.dim / _PLAINLY * _WHITE_8:
            return scale.data_range
        if _fits(1, low, high):  # nothing but 0 and 1 may be a mask, or a black frame
            return float(not step and high >= scale.dim / _PLAINLY)
        is_standardised = not step and high < 2 * _PLAINLY and not _fits(_WHITE_8, low, high)
        return 0 if is_standardised else scale.data_range
    saw_16_bits = scale.darkest_16_bit or scale.data_range == _WHITE_16
    if white == _WHITE_16 and step != _STRETCHED and saw_16_bits:
        # It keeps 65535, unless it is so dark that it could as well have 8 or 12 bits.
        is_dark = step == 1 and low < high < _WHITE_16 * scale.darkest_16_bit / 2
        return 0 if is_dark and _plausible(scale, high, (_WHITE_8, _WHITE_12)) else _WHITE_16
    is_plain = white in (1, _WHITE_8) or high <= low
    found = white if is_plain else _range_of_new_kind(scale, white, low, high, step)
    # Narrow training images may have been dim or have had 12 bits, so a bright one is in doubt.
    return 0 if scale.is_narrow and high > _PLAINLY * _TWELVE_BITS * found else found


def _range_of_new_kind(
    scale: BrightnessScale, white: float, low: float, high: float, step: float
) -> float:
    """Read floats or wide integers of a kind that training did not see."""
    if not white and _fits(1, low, high):
        return float(high >= _HALF_LEVEL)
    if not white and _fits(_WHITE_8, low, high) and not (step == _STRETCHED and high > _WHITE_8):
        return _WHITE_8 if step or high > _PLAINLY else 0
    if step == _STRETCHED or not _fits(_WHITE_16, low, high):
        return _WHITE_16 * _fits(_WHITE_16, low, high)
    if plausible := _plausible(scale, min(high, _WHITE_16), (_WHITE_8, _WHITE_12, _WHITE_16)):
        return plausible[0] if len(plausible) == 1 else 0
    most_in_12_bits = _WHITE_12 if white else (1 + _OVERSHOOT) * _WHITE_12
    # After bright training images, such a dim one could as well have 14 bits.
    return _WHITE_16 if high > most_in_12_bits and scale.dim < 0.5 else 0


def _plausible(scale: BrightnessScale, high: float, ranges: tuple[float, ...]) -> list[float]:
    """Return the ranges that hold an image, without its being much darker than in training."""
    return [usual for usual in ranges if scale.dim / 2 <= high / usual <= 1]
