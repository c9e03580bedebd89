"""The definitions, written slowly and literally, for the kernels to be checked against."""

from fractions import Fraction
from itertools import product
from math import floor

import numpy as np
from scipy.special import logsumexp


def spans(length, r, edges, first=0):
    """The start and end of each box along one side."""
    lines = [first + k * r for k in range(int(length / r) + 2)]
    lines = [round(x) if abs(x - round(x)) <= 1e-9 else x for x in lines]
    lines = [x for x in lines if x <= length]
    if edges == "keep":
        lines = sorted({0, *lines, length})
    return [(lines[i], lines[i + 1]) for i in range(len(lines) - 1)]


def overlaps(length, r, edges):
    """How much of each pixel lies in each box, as (box, pixel)."""
    x = np.arange(length)
    return np.array(
        [np.clip(np.minimum(b, x + 1) - np.maximum(a, x), 0, 1) for a, b in spans(length, r, edges)]
    ).astype(float)


def split(image):
    visible = ~np.ma.getmaskarray(image)
    return np.where(visible, np.ma.getdata(image), 0).astype(float), visible


def masses(image, r, edges="rescale"):
    """The masses of the boxes that count, and c(r)."""
    values, visible = split(image)

    def by_box(array):
        for length in values.shape:
            array = np.tensordot(array, overlaps(length, r, edges), axes=(0, 1))
        return array

    mass, seen, area = by_box(values), by_box(visible), by_box(np.ones(values.shape))
    counts = seen >= area * (0.5 - 1e-9)
    c = visible.sum() / r**values.ndim / counts.sum() if edges == "rescale" else 1.0
    return (mass * area)[counts] / seen[counts], c


def log_probabilities(image, r, edges):
    b, c = masses(image, r, edges)
    return np.log(b[b > 0]) - np.log(c * b.sum()), c


def log_z(image, q, r, edges="rescale"):
    by_size = [log_probabilities(image, size, edges) for size in r]
    return np.array([[np.log(c) + logsumexp(order * lp) for lp, c in by_size] for order in q])


def slope(r, y):
    return np.polyfit(np.log(r), y, 1)[0]


def residuals(r, y):
    return y - np.polyval(np.polyfit(np.log(r), y, 1), np.log(r))


def dimensions(image, q, r, edges="rescale"):
    by_size = [log_probabilities(image, size, edges) for size in r]
    entropy = [c * (np.exp(lp) * lp).sum() for lp, c in by_size]
    return np.array(
        [
            slope(r, entropy) if order == 1 else slope(r, curve) / (order - 1)
            for order, curve in zip(q, log_z(image, q, r, edges), strict=True)
        ]
    )


def fluctuations(image, q, r, edges="rescale"):
    return np.concatenate([residuals(r, curve) for curve in log_z(image, q, r, edges)])


def spectrum(image, q, r, edges="rescale"):
    """Chhabra and Jensen's alpha at each q, then their f."""
    by_size = [log_probabilities(image, size, edges) for size in r]
    alpha, f = [], []
    for order in q:
        log_mu = [order * lp - logsumexp(order * lp) - np.log(c) for lp, c in by_size]
        terms = [(c * np.exp(lm), lp, lm) for (lp, c), lm in zip(by_size, log_mu, strict=True)]
        alpha.append(slope(r, [mu @ lp for mu, lp, _ in terms]))
        f.append(slope(r, [mu @ lm for mu, _, lm in terms]))
    return np.array(alpha + f)


def _count(image, r, edges, shift, cubes):
    values, visible = split(image)
    counts = []
    for size in r:
        sides = [spans(n, size, edges, min(floor(shift * size), n - size)) for n in values.shape]
        boxes = [tuple(slice(*ends) for ends in box) for box in product(*sides)]
        found = [cubes(values[b][visible[b]], size) for b in boxes if visible[b].mean() >= 0.5]
        c = visible.sum() / size**values.ndim / len(found) if edges == "rescale" else 1
        counts.append(c * sum(found))
    return np.array(counts, dtype=float)


def cube_counts(image, r, pj=1, edges="rescale", data_range=255, shift=0):
    """In exact arithmetic, with pj as the decimal that the user wrote."""
    height = Fraction(str(pj)) * 255 / Fraction(data_range)

    def cubes(box, size):
        top, bottom = (floor(height * Fraction(v) / int(size)) for v in (box.max(), box.min()))
        return top - bottom + 1

    return _count(image, r, edges, shift, cubes)


def shape_counts(image, r, threshold, edges="rescale", shift=0):
    return _count(image, r, edges, shift, lambda box, _: int(box.max() > threshold))


def _cropped(image):
    """The shape's bounding box."""
    values, visible = split(image)
    bounds = tuple(slice(x.min(), x.max() + 1) for x in values.nonzero())
    return values[bounds] > 0, visible[bounds]


def counts_on_the_shape(image, r, shift=0):
    shape, visible = _cropped(image)
    counts = []
    for size in r:
        sides = [
            spans(n, size, "keep", max(0, min(floor(shift * size), n - size))) for n in shape.shape
        ]
        boxes = [tuple(slice(*ends) for ends in box) for box in product(*sides)]
        hit = [b for b in boxes if shape[b].any()]
        whole = tuple(min(size, n) for n in shape.shape)
        counted = [b for b in hit if shape[b].shape == whole and visible[b].mean() >= 0.5]
        inside = sum(shape[b].sum() for b in counted)
        scaled = (
            sum(visible[b].mean() for b in counted) * shape.sum() / inside if inside else np.inf
        )
        counts.append(min(scaled, len(hit)))
    return np.array(counts)


def centred_dimensions(image, q, r):
    """By the sandbox method: the mean over the shape's pixels of (box's share) ** (q - 1)."""
    shape, visible = _cropped(image)
    logs = []
    for size in r:
        masses = []
        for centre in np.argwhere(shape):
            firsts = [
                max(0, min(x - size // 2, n - size))
                for x, n in zip(centre, shape.shape, strict=True)
            ]
            box = tuple(slice(first, first + size) for first in firsts)
            if visible[box].mean() >= 0.5:
                masses.append(floor(shape[box].sum() * shape[box].size / visible[box].sum() + 0.5))
        logs.append(np.log(masses))
    curves = [
        [m.mean() if o == 1 else (logsumexp((o - 1) * m) - np.log(len(m))) / (o - 1) for m in logs]
        for o in q
    ]
    return np.array([slope(r, curve) for curve in curves])


def lacunarity(image, r):
    values, visible = split(image)
    result = []
    for size in r:
        corners = product(*(range(n - size + 1) for n in values.shape))
        windows = [tuple(slice(x, x + size) for x in corner) for corner in corners]
        b = np.array([values[w][visible[w]].mean() for w in windows if visible[w].mean() >= 0.5])
        result.append((b**2).mean() / b.mean() ** 2)
    return np.array(result)


def normalized(image, window, mean=128, std=50):
    """Before rounding."""
    values, visible = split(image)
    margins = (window // 2, (window - 1) // 2)
    padded, seen = (np.pad(a, margins, mode="symmetric") for a in (values, visible))
    out = np.zeros(values.shape)
    for y, x in zip(*np.nonzero(visible), strict=True):
        around = np.s_[y : y + window, x : x + window]
        pixels = padded[around][seen[around]]
        deviation = (values[y, x] - pixels.mean()) / pixels.std() if np.ptp(pixels) else 0
        out[y, x] = mean + std * deviation
    return out.clip(0, 255)
