"""The one rule for whether an image has two tones, and so is a shape on a background.

It has if there are only two values, or two that stand out from a few stray pixels and from the
ripples that JPEG leaves along an outline. Only the histogram is read, so a flip changes nothing.
"""

import numpy as np

from skfractal._kernels.stack import Stack, frozen
from skfractal._kernels.tones import sample_pixels

# A pixel within this share of the contrast from a tone is a ripple, and any other is a stray.
_RIPPLE = 0.4
_MOST_STRAYS = 0.02  # as a share of the smaller side: the shape or its background
_LEAST_PIXELS = 16  # on each side, unless there are exactly two values
_LEAST_AT_TONE = 0.2  # of each side. JPEG clips about half of its ripples to black or white
_MOST_SHOULDER = 0.2  # a tone is a sharp peak, where faint texture falls off gently both ways
_JPEG_BLOCK = 64  # pixels that one pixel of an outline can disturb
# A value this far from both tones, with this share of its side, is a third phase.
_PHASE_DISTANCE, _PHASE_SHARE = 0.1, 0.1
_FEW_LEVELS = 8  # ripples have more, so among so few a phase may lie ten times nearer
_CROWD = 12  # pixels of a sample that lie midway: far more than strays could give
_PIXELS_AT_A_TIME = 2**20


def find_two_tones(stack: Stack) -> np.ndarray:
    """Return each image's dark and bright tone as (2, n): NaN if it is grey, equal if constant."""
    return _survey(stack, np.arange(len(stack.pixels)))[:2]


def clean_shapes(stack: Stack) -> tuple[Stack, np.ndarray]:
    """Rid each shape on black of its strays and ripples, and flag the images that are such shapes.

    This is for masses. To them only black is empty, and a shape's own tone does not matter.
    """
    pixels, each = stack.pixels, (-1,) + (1,) * len(stack.shape)
    candidates = np.arange(len(pixels))
    if pixels.dtype.kind == "u":  # for which this is the quickest test
        candidates = (pixels.reshape(len(pixels), -1).min(axis=1) == 0).nonzero()[0]
    dark, bright, is_frayed = _survey(stack, candidates)
    is_shape = (dark == 0) & (bright > 0)
    if (frayed := is_shape & (is_frayed > 0)).any():
        pixels = pixels.copy()
        pixels[frayed] = pixels[frayed] > bright[frayed].reshape(each) / 2
        stack = stack._replace(pixels=frozen(pixels))
    return stack, is_shape


def find_tones(image: np.ndarray) -> tuple[float, float] | None:
    """Return the dark and the bright tone of one array, which may be masked; None if it is grey."""
    if not len(values := np.ma.compressed(image) if np.ma.isMA(image) else image.reshape(-1)):
        return None
    dark, bright, _ = _survey(Stack(values[np.newaxis]), np.arange(1))[:, 0].tolist()
    return (dark, bright) if dark <= bright else None


def find_threshold(image: np.ndarray) -> float | None:
    """Return the value that parts the two tones of one array; None if it is grey or constant."""
    dark, bright = find_tones(image) or (0, 0)
    return dark / 2 + bright / 2 if dark < bright else None


def as_shapes(stack: Stack, thresholds: np.ndarray, dark: bool = False) -> Stack:
    """Return 1 where each image is above its threshold or, if it is ``dark``, where it is not."""
    if stack.is_binary and not dark:
        return stack
    pixels, each = stack.pixels, (-1,) + (1,) * len(stack.shape)
    if pixels.dtype.kind == "u":  # comparing within the dtype is many times faster
        limits = np.minimum(np.maximum(thresholds, 0), 256**pixels.itemsize - 1)
        shapes = pixels > limits.astype(pixels.dtype).reshape(each)
        shapes[thresholds < 0] = True
    else:
        shapes = pixels > thresholds.astype(pixels.dtype).reshape(each)
    if dark:
        np.logical_not(shapes, out=shapes)
    if stack.visible is not None:
        shapes &= stack.visible.view(bool)
    return Stack(frozen(shapes.view(np.uint8)), stack.visible, 1.0)


def _survey(stack: Stack, candidates: np.ndarray) -> np.ndarray:
    """Return, as (3, n), the tones of some images and whether they have other values too."""
    pixels = stack.pixels.reshape(len(stack.pixels), -1)
    found = np.full((3, len(pixels)), np.nan)
    if not len(candidates):
        return found
    # A sample rules out most grey images at once, as no value is common in them.
    samples = sample_pixels(pixels)[candidates]
    n_sampled = samples.shape[1]
    if stack.visible is not None:
        is_shown = sample_pixels(stack.visible)[candidates].view(bool)
        samples, n_sampled = np.where(is_shown, samples, np.nan), is_shown.sum(axis=1).min()
    samples.sort(kind="stable" if samples.itemsize == 1 else None)
    run = (n_sampled - 32) // 14
    is_repeated = (samples[:, run:] == samples[:, :-run]).any(axis=1) if run > 0 else slice(None)
    for i, sample in zip(candidates[is_repeated].tolist(), samples[is_repeated], strict=True):
        values = pixels[i]
        if stack.visible is not None:
            values = values[stack.visible[i].view(bool).ravel()]
        with np.errstate(all="ignore"):  # values too far apart for a float are no two tones
            found[:, i] = _tones_of(values, sample)
    return found


def _tones_of(values: np.ndarray, sample: np.ndarray) -> tuple[float, float, float]:
    """Survey one image, given a sorted sample of its values."""
    low, high = values.min(), values.max()
    a, b = float(low), float(high)
    start, stop = sample.searchsorted([0.6 * a + 0.4 * b, 0.4 * a + 0.6 * b])
    # A stray beyond the tones may put one of them in the middle, but then as a single value.
    if stop - start > _CROWD and sample[start] < sample[stop - 1]:
        return np.nan, np.nan, True
    parts = [values[i : i + _PIXELS_AT_A_TIME] for i in range(0, len(values), _PIXELS_AT_A_TIME)]
    if all(((part == low) | (part == high)).all() for part in parts):
        return a, b, False
    levels, counts = _histogram(parts)
    first = levels[counts.argmax()]
    distances = np.abs(levels - first)
    # The other tone is the next commonest value, unless that is a ripple of the first.
    for is_candidate in (distances > 0, distances > distances.max() / 2):
        dark, bright = sorted((first, levels[(counts * is_candidate).argmax()]))
        if _stand_out((levels - dark) / (bright - dark), counts):
            # At some qualities, JPEG lifts flat black by a level.
            return 0.0 if a == 0 and dark < bright / 200 else dark, bright, True
    return np.nan, np.nan, True


def _histogram(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values, as float64, and how often each occurs."""
    if parts[0].dtype in (np.uint8, np.uint16):
        length = 256 ** parts[0].itemsize
        counts = np.add.reduce([np.bincount(part, minlength=length) for part in parts], 0, np.int64)
        return np.flatnonzero(counts).astype(np.float64), counts[counts > 0]
    levels, counts = np.unique(np.concatenate(parts), return_counts=True)
    return levels.astype(np.float64), counts


def _stand_out(levels: np.ndarray, counts: np.ndarray) -> bool:
    """Tell whether a histogram is two tones, at the levels 0 and 1, with ripples and strays."""
    is_bright = levels > 0.5
    distances = np.abs(levels - is_bright)
    sides = np.where(is_bright, counts[is_bright].sum(), counts[~is_bright].sum())
    smaller, is_tone = sides.min(), distances == 0
    steps = np.diff(levels)
    is_evenly_flanked = np.abs(steps[1:] - steps[:-1]) < steps[1:] / 4
    shoulders = np.minimum(counts[:-2], counts[2:]) * is_evenly_flanked
    phase_distance = _PHASE_DISTANCE / (1 if len(levels) > _FEW_LEVELS else 10)
    return bool(
        smaller >= _LEAST_PIXELS
        and counts[distances > _RIPPLE].sum() <= _MOST_STRAYS * smaller
        and (counts >= _LEAST_AT_TONE * sides)[is_tone].all()
        and (shoulders <= _MOST_SHOULDER * counts[1:-1])[is_tone[1:-1]].all()
        and counts[~is_tone].sum() <= _JPEG_BLOCK * smaller
        and (counts <= _PHASE_SHARE * sides)[distances > phase_distance].all()
    )
