"""Recognise a data bar by its pixels. Nothing here is compiled, so a first read does not wait.

A bar is either a band of one tone across the foot of the image, or print on the picture itself.
"Ink" is the pixels that have the tone of its marks, and a "stroke" is a run of ink along a row.
"""

from collections import Counter, defaultdict, namedtuple
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from skfractal._kernels.brightness import brightness

# A row's cover is the share of it that differs from the band's background.
_COVERED = 0.75  # a row with more is picture, or a line across the image
_CLEAR_EDGE, _FAINT_EDGE = 0.4, 0.1  # how far the cover falls where the picture ends
_PURE = 0.06  # print lies within this share of the range from white or black

Mark = namedtuple("Mark", "top left height width area")  # a connected patch of ink


class DataBar(NamedTuple):
    """The box that is kept, as ``crop`` takes it; the rows cut from the bottom; and why."""

    crop: tuple[int, int, int, int]
    height: int
    reason: str


def locate(image: np.ndarray) -> DataBar | None:
    """Look for a bar at the foot of an (H, W, bands) image. A border around both goes with it."""
    if image.dtype == bool or len(image) < 48 or image.shape[1] <= 64:
        return None
    with np.errstate(all="ignore"):  # NaN and infinity fail every test for a bar
        # White, black and the pure colours that labels come in are all extremes of green.
        green = image[..., image.shape[2] // 2]
        top, bottom, left, right = _inside_border(green)
        rows, reason = _find_band(image[top:bottom, left:right]), "a band with text or a scale bar"
        if not rows:
            rows, reason = _find_overprint(green[top:bottom, left:right]), "print on the picture"
        if not rows or _is_page(green[top:bottom, left:right], rows):
            return None
    return DataBar((top, top + rows, left, right), len(image) - top - rows, reason)


def _is_page(grey: np.ndarray, rows: int) -> bool:
    """Tell whether the text below ``rows`` continues above it, on paper of the same tone."""
    step = grey.shape[1] // 40
    foot = np.sort(grey[rows::3, ::step], axis=None).astype(np.float32)
    paper, contrast = foot[len(foot) // 2], foot[-1] - foot[0]
    above = grey[rows * 3 // 4 : rows : rows // 32, ::step]
    if not 2 * np.count_nonzero(abs(above - paper) < contrast / 12) > above.size:
        return False
    strokes = _count_by_row(np.diff(grey[:, ::2].astype(np.float32)) > 0.4 * contrast)
    # At the top and the bottom of a line of text, a busy row lies close to a nearly blank one.
    jumps = np.array([strokes[8:] - 3 * strokes[:-8], strokes[:-8] - 3 * strokes[8:]])
    # One line makes up to eight large jumps each way, so the ninth largest shows a second line.
    return np.sort(jumps[:, : rows - 8])[:, -9].min() > 2 + 0.2 * strokes[rows:].max()


def _inside_border(grey: np.ndarray) -> tuple[int, int, int, int]:
    """Return the box inside a border of one tone, as a figure or a screenshot has, if any."""
    (height, width), tone = grey.shape, grey.item(0, 0)
    if tone == grey.item(-1, -1) == grey.item(0, width // 2) == grey.item(height // 2, 0):
        across = np.abs(grey[:: height // 24] - np.float32(tone))
        down = np.abs(grey[:, :: width // 24].T - np.float32(tone))
        faint = across.max() / 12  # JPEG's ripples
        rows, columns = (np.flatnonzero(np.mean(d > faint, axis=0) > 0.1) for d in (down, across))
        if len(rows) > max(48, height / 2) and len(columns) > max(64, width / 2):
            # Particles on an empty ground have a margin too, but do not fill its edge.
            edges = down[:, rows[0]], across[:, columns[0]], across[:, columns[-1]]
            if min(np.mean(edge > faint) for edge in edges) > 0.5:
                return int(rows[0]), int(rows[-1]) + 1, int(columns[0]), int(columns[-1]) + 1
    return 0, height, 0, width


def _find_band(image: np.ndarray) -> int:
    """Return the number of rows above the band of an (H, W, bands) image, or 0 if it has none.

    Pictures have plain margins too. A band is a bar if its marks are a line of text. The search for
    letters is skipped where a photograph ends along a solid band, and the marks line up as dust
    does not and vary as a row of pads does not. That also admits a lone scale bar.
    """
    height, width, _ = image.shape
    samples = np.sort(_grey(image[_scattered(height, width)]).astype(np.float32))
    # The narrowest range that holds 40% of the samples: a band's is narrow, or far from the rest.
    ranges = samples[:, 50:] - samples[:, :-50]
    picture_spread, spread = ranges.min(axis=1).tolist()
    picture, foot = samples[0], samples[1]
    step = max(picture[-1] - picture[0], (foot[-1] - foot[0]) / 4) / 50  # least real change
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
    # The picture ends at the row whose cover is furthest below all the `depth` before it.
    least = ndimage.minimum_filter1d(cover, depth, origin=(depth - 1) // 2)
    falls = least[depth - 1 : -8] - cover[depth:-7]  # a bar is at least 8 rows high
    edge, fall = depth + int(falls.argmax()), falls.max()
    top = edge if fall > _FAINT_EDGE else depth
    if not (fall > _FAINT_EDGE or is_solid) or not cover[top:].min() < 0.45:
        return 0
    is_band = cover[top:] < _COVERED
    marks = rows[top:][is_band]
    contrast = max(marks.max(), marks.min(), key=abs)
    if not abs(contrast) > (13 if is_solid else 4) * step:  # fainter marks are ripples or picture
        return 0

    ink = _nearer(_grey(image[first + top :]), background + contrast, background, 0.55)
    alignment = _alignment(ink, is_band)
    if not (is_solid and fall > _CLEAR_EDGE and alignment > 1 and not _are_pads(ink[is_band])):
        if alignment < 0.5 or not (text := _find_text(ink)[0]):
            return 0
        if fall <= _FAINT_EDGE:  # nothing shows where the picture ends: cut just above the marks
            start = max(0, text.top - 2 * text.height)
            top += start + int(ink[start:].any(axis=1).argmax())
            return first + top - (0 if cover[top] > _COVERED else text.height // 2)
    start = max(0, edge - max(4, height // 100) - 3)
    return first + start + _above_rule(rows[start:edge], float(step) / 4 if is_solid else 0)


@lru_cache(maxsize=64)
def _scattered(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return where to take 128 samples of the picture, and as many of the image's foot."""
    rows = np.linspace(0, height * 2 / 3, 128), height - np.geomspace(4, 20 + height / 40, 128)
    return np.array(rows, np.intp), (np.arange(128) * 0.618034 % 1 * width).astype(np.intp)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., 0] if pixels.shape[2] == 1 else brightness(pixels)


def _row_means(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij->i", values) / values.shape[1]


def _alignment(ink: np.ndarray, is_band: np.ndarray) -> float:
    """Return a score for text. Above 1, marks share a top and a baseline more than by chance."""
    changes = _count_by_row(ink[1:] > ink[:-1]), _count_by_row(ink[1:] < ink[:-1])
    counts = np.array(changes) * (is_band[1:] & is_band[:-1])
    pairs = counts[:, 1:] + counts[:, :-1]  # smoothing spreads an outline over two rows
    usual = np.expm1(_row_means(np.log1p(pairs)))  # a geometric mean, which blank rows pull down
    chance = usual + (max(ink.shape[1], 256) / 10) ** 0.5 * (2 + usual**0.5)
    return min(pairs.max(axis=1) / chance)


def _are_pads(ink: np.ndarray) -> bool:
    """Tell whether the marks are solid or all alike, and so are neither letters nor a scale bar."""
    columns = ink.view(np.uint8).sum(axis=0, dtype=np.uint16)
    columns[columns > len(ink) * 9 // 10] = 0  # a frame, or a line between cells
    columns[0] = columns[-1] = 0  # so that every mark has two ends
    ends = ((columns[1:] > 0) != (columns[:-1] > 0)).nonzero()[0] + 1
    lefts, widths = ends[::2], ends[1::2] - ends[::2]
    areas = np.add.reduceat(columns, lefts, dtype=np.int64)
    if len(wide := np.flatnonzero(3 * widths > widths.max(initial=0))) == 1:
        return 3 * areas[wide[0]] > widths[wide[0]] ** 2  # a lone wide mark must be thin
    usual = np.sort(areas)[len(areas) // 2 :][:1]
    is_solid = areas > 0.7 * widths * np.maximum.reduceat(columns, lefts)
    is_pad = is_solid | (abs(areas - usual) < 0.15 * usual)
    return widths[is_pad].sum() >= 2 / 3 * widths.sum()


def _above_rule(rows: np.ndarray, floor: float) -> int:
    """Count the rows above the line that divides picture and bar: all, if there is none."""
    level = _row_means(rows)
    rough = _row_means(np.abs(rows[:, 2:-1] - rows[:, 1:-2])) + floor  # a frame stops short
    stands_out = np.abs(level[3:] - level[1:-2]) > 4 * rough[3:]
    is_smooth = rough[3:] < 0.4 * np.minimum(rough[1:-2], rough[:-3])
    found = stands_out.nonzero()[0].tolist() or is_smooth.nonzero()[0].tolist()
    return 3 + found[0] if found else len(rows)


def _find_overprint(grey: np.ndarray) -> int:
    """Return the number of rows above what is printed on the lowest quarter, or 0."""
    height, width = grey.shape
    if height < 150 or width <= 256:  # too small to have been labelled legibly
        return 0
    first, step, reach = height * 3 // 4, max(4, height // 150), max(48, height // 12)
    rows = np.ascontiguousarray(grey[first::step])
    low, high = float(rows.min()), float(rows.max())
    for tones in ((high, low), (low, high)):
        ink = _nearer(rows, *tones, _PURE)
        if np.count_nonzero(ink) < 24:
            continue
        # Looking for letters is slow, so it waits for a row with far more sharp strokes than most.
        strokes = _count_by_row(ink[:, 2:] > (ink[:, 1:-1] | _nearer(rows, *tones, 0.3)[:, :-2]))
        if strokes.max() < 8 + 2.5 * np.sort(strokes)[len(strokes) // 3]:
            continue
        start = first + step * int(strokes.argmax()) - reach
        strip = grey[start : start + reach * 3 // 2]
        for share in (_PURE, 0.15, 0.3, 0.5):  # thin, smoothed letters hold together only at 0.5
            ink = _nearer(strip, *tones, share)
            if np.count_nonzero(ink) >= 0.3 * ink.size:
                break
            text, marks = _find_text(ink)
            if share == _PURE:  # in any looser ink, bright particles would pass for ticks
                drawn = ink, marks
            if text:
                middle = _nearer(grey[height // 3 :][: len(strip)], *tones, 0.3)
                is_page = _find_text(middle)[0]  # as when it is lit too unevenly for `_is_page`
                return 0 if is_page else start + _top_of_print(strip, text, *drawn)
    return 0


def _top_of_print(strip: np.ndarray, text: Mark, ink: np.ndarray, marks: list[Mark]) -> int:
    """Climb from a line of text over ticks, a scale bar and more text, to the edge of any panel."""
    top, alike = text.top, Counter((x.top, x.height) for x in marks)
    for x in reversed(marks):
        is_row = x.height >= text.height / 3 and alike[x.top, x.height] >= 4
        box = ink[x.top : x.top + x.height, x.left : x.left + x.width]
        is_bar = x.width > 3 * text.height and box.mean(axis=1).max() > 0.9
        if (is_row or is_bar) and x.top + x.height > top - 1.5 * text.height:
            top = min(top, x.top)
    # Along a panel's edge, nearly every column steps the same way.
    above = strip[max(0, top - 3 * text.height) : top + 1, text.left : text.left + text.width]
    steps = np.diff(above.astype(np.float32), axis=0, prepend=above[:1])[::-1]
    edges = np.abs(np.median(steps, axis=1)) * (np.abs(np.sign(steps).mean(axis=1)) > 0.7)
    return top - int(edges.argmax())


def _marks(ink: np.ndarray) -> list[Mark]:
    """Return the connected patches of ink, from the top down."""
    labels, _ = ndimage.label(ink, np.ones((3, 3)))
    areas = np.bincount(labels[ink], minlength=1)
    is_large = areas >= 6  # specks are far more numerous, and no part of a letter
    labels[ink] = (is_large.cumsum() * is_large)[labels[ink]]
    boxes = zip(ndimage.find_objects(labels), areas[is_large].tolist(), strict=True)
    return [Mark(y.start, x.start, y.stop - y.start, x.stop - x.start, n) for (y, x), n in boxes]


def _find_text(ink: np.ndarray) -> tuple[Mark | None, list[Mark]]:
    """Return the first line of unlike letters that share top and bottom, and all the marks."""
    marks, lines = _marks(ink), defaultdict(list)
    for x in marks:
        if x.height >= 6 and x.top > 0 and x.area < 0.75 * x.height * x.width:  # unlike a blob
            lines[x.top, x.height].append(x)
    for (top, size), letters in sorted(lines.items()):
        unlike = {(x.area, x.width) for x in letters}  # a regular fractal's pieces are all alike
        if len(unlike) >= 4 and max(unlike)[0] > 1.25 * min(unlike)[0]:
            left, right = min(x.left for x in letters), max(x.left + x.width for x in letters)
            # The line must be largely these letters, and must stop at its margins.
            strokes = _count_by_row((ink[:, 1:] > ink[:, :-1])[:, left:right])
            line, below = strokes[top : top + size].mean(), strokes[top + size :][:3]
            beside = max(strokes[:top][-3:].min(), min(below, default=0))
            if len(letters) > line / 12 and beside < 0.35 * line:
                return Mark(top, left, size, right - left, 0), marks
    return None, marks


def _nearer(pixels: np.ndarray, tone: float, other: float, share: float) -> np.ndarray:
    """Flag the pixels that lie within a share of the way from one tone to another."""
    threshold = pixels.dtype.type(tone + share * (other - tone))
    return pixels > threshold if tone > other else pixels < threshold


def _count_by_row(flags: np.ndarray) -> np.ndarray:
    """Count the true values in each row, quickly where they are few."""
    return np.bincount(flags.ravel().nonzero()[0] // flags.shape[1], minlength=len(flags))
