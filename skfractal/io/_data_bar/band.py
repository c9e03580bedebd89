"""A solid or translucent band across the foot of the image.

Pictures have plain margins too. A band is a bar if a photograph ends along its edge and its marks
line up in rows, as dust does not; or, where that is unclear, if its marks are a line of text.
"""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from skfractal._kernels.brightness import brightness
from skfractal.io._data_bar.text import count_by_row, find_text, nearer

# A row's cover is the share of it that is not the band's background.
_COVERED = 0.75  # a row with more is picture, or a line across the image
_CLEAR_EDGE, _FAINT_EDGE = 0.4, 0.1  # falls in cover


def find_band(image: np.ndarray) -> int:
    """Return the number of rows above the band of an (H, W, bands) image, or 0 if it has none."""
    height, width, _ = image.shape
    samples = np.sort(_grey(image[_scattered(height, width)]).astype(np.float32))
    # The narrowest range that holds 40% of the samples: a band's is narrow, or far from the rest.
    ranges = samples[:, 50:] - samples[:, :-50]
    picture_spread, spread = ranges.min(axis=1).tolist()
    picture, foot = samples[0], samples[1]
    step = max(picture[-1] - picture[0], (foot[-1] - foot[0]) / 4) / 50  # the least that matters
    background, is_solid = foot[ranges[1].argmin() + 25], spread <= step
    if not spread <= max(0.6 * picture_spread, step / 2, abs(background - picture[64]) / 4):
        return 0
    step = np.float32(max(step, 1.5 * spread, 1e-30))

    depth = max(10, height // 24)  # so many covered rows are picture rather than a line of text
    for first in (height * 7 // 8 - depth, height * 2 // 3 - depth):  # most bars are low
        rows = _grey(image[first:, width // 200 :: width // 90 | 1]).astype(np.float32) - background
        distance = np.abs(rows)
        # A soft count, so that JPEG's ripples weigh little and a dark picture's noise still counts.
        cover = _row_means(distance / (distance + step))
        if cover[:depth].min() > _COVERED and height > 128:
            break
    edge, fall = _edge(cover, distance, depth)
    top = edge if fall > _FAINT_EDGE else depth
    if not (fall > _FAINT_EDGE or is_solid) or not cover[top:].min() < 0.45:
        return 0
    marks = rows[top:][cover[top:] < _COVERED]
    contrast = max(marks.max(), marks.min(), key=abs)
    if not abs(contrast) > (13 if is_solid else 4) * step:  # fainter marks are ripples or picture
        return 0

    ink = nearer(_grey(image[first + top :]), background + contrast, background, 0.55)
    alignment = _alignment(ink, cover[top:] < _COVERED)
    shades = np.abs((picture - background) / contrast)
    blank, inked = (np.count_nonzero(x) / len(x) for x in (shades < 0.01, abs(shades - 1) < 0.15))
    is_drawing = blank > 0.1 and blank + inked > 0.75
    if not (is_solid and fall > _CLEAR_EDGE and alignment > 1 and not is_drawing):
        is_mask = is_drawing and inked > 0.1 and fall < _CLEAR_EDGE
        text = None if alignment < 0.5 or is_mask else find_text(ink)[0]
        if text is None:
            return 0
        if fall <= _FAINT_EDGE:  # nothing shows where the picture ends: cut just above the marks
            start = max(0, text.top - 2 * text.size)
            top += start + int(ink[start:].any(axis=1).argmax())
            return first + top - (0 if cover[top] > _COVERED else text.size // 2)
    start = max(0, edge - max(4, height // 100) - 3)
    return first + start + _above_rule(rows[start:edge], float(step) / 4 if is_solid else 0)


@lru_cache(maxsize=64)
def _scattered(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Spread 128 samples over the picture, and as many over the foot, where a bar may be thin."""
    rows = np.linspace(0, height * 2 / 3, 128), height - np.geomspace(4, 20 + height / 40, 128)
    return np.array(rows, np.intp), (np.arange(128) * 0.618034 % 1 * width).astype(np.intp)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., 0] if pixels.shape[2] == 1 else brightness(pixels)


def _row_means(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij->i", values) / values.shape[1]


def _edge(cover: np.ndarray, distance: np.ndarray, depth: int) -> tuple[int, float]:
    """Find the row whose cover is furthest below all the ``depth`` before it, and by how much."""
    least = ndimage.minimum_filter1d(cover, depth, origin=(depth - 1) // 2)
    falls = least[depth - 1 : -8] - cover[depth:-7]  # a bar is at least 8 rows high
    edge = depth + int(falls.argmax())
    # Ripples cover the rest of the 8-row JPEG block in which the picture ends, but only faintly.
    means = _row_means(distance[edge - 10 : edge + 1])
    drops = np.minimum(means[:-2], means[1:-1]) - means[2:]
    sharpest = int(drops.argmax())
    is_ripple = drops[sharpest] > 2 * means[2 + sharpest]
    return (edge - 8 + sharpest if is_ripple else edge), falls.max()


def _alignment(ink: np.ndarray, is_open: np.ndarray) -> float:
    """Pass 1 when more marks start on one row, and end on one, than scattered specks would."""
    changes = count_by_row(ink[1:] > ink[:-1]), count_by_row(ink[1:] < ink[:-1])
    counts = np.array(changes) * (is_open[1:] & is_open[:-1])
    pairs = counts[:, 1:] + counts[:, :-1]  # smoothing spreads an outline over two rows
    usual = np.expm1(_row_means(np.log1p(pairs)))  # a geometric mean, which blank rows pull down
    chance = usual + (max(ink.shape[1], 256) / 10) ** 0.5 * (2 + usual**0.5)
    return min(pairs.max(axis=1) / chance)


def _above_rule(rows: np.ndarray, floor: float) -> int:
    """Count the rows above the line that divides picture and bar: all, if there is none."""
    level = _row_means(rows)
    rough = _row_means(np.abs(rows[:, 2:-1] - rows[:, 1:-2])) + floor  # a frame stops short
    stands_out = np.abs(level[3:] - level[1:-2]) > 4 * rough[3:]
    is_smooth = rough[3:] < 0.4 * np.minimum(rough[1:-2], rough[:-3])
    found = stands_out.nonzero()[0].tolist() or is_smooth.nonzero()[0].tolist()
    return 3 + found[0] if found else len(rows)
