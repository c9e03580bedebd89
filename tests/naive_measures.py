"""The statistics behind FractalFeatures, computed slowly and literally, whole image at once."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import correlate2d


def fill_gaps(surface):
    filled, padded = surface.copy(), np.pad(surface, 1, constant_values=np.nan)
    for y, x in np.argwhere(np.isnan(surface)):
        window = padded[y : y + 3, x : x + 3]
        facing = (window + window[::-1, ::-1]) / 2
        if not np.isnan(facing).all():
            filled[y, x] = np.nanmean(facing)
    return filled


def windows(array, side, step):
    return sliding_window_view(array, (side, side), axis=(-2, -1))[..., ::step, ::step, :, :]


def box_sums(array, side, step=None):
    return windows(array, side, step or side).sum(axis=(-2, -1))


def shapes(surface):
    """Return the eight shapes, and the doubled-angle slope, of each 3 × 3 window."""
    w = windows(surface, 3, 1)
    slope = np.stack([w[..., 1, 2] - w[..., 1, 0], w[..., 2, 1] - w[..., 0, 1]], axis=-1) / 2
    xx, yy = w[..., 1, :] @ [1, -2, 1], w[..., :, 1] @ [1, -2, 1]
    xy = (w[..., 2, 2] + w[..., 0, 0] - w[..., 0, 2] - w[..., 2, 0]) / 4
    hessian = np.nan_to_num(np.stack([xx, xy, xy, yy], axis=-1)).reshape(*xx.shape, 2, 2)
    low, high = np.moveaxis(np.linalg.eigvalsh(hessian), -1, 0)
    edge, mean, bend = np.linalg.norm(slope, axis=-1), (low + high) / 2, (high - low) / 2
    contrast = edge + abs(mean) + bend

    sureness = edge**2 / (edge**2 + (0.02 * contrast) ** 2 + 1e-30)
    angle = np.arctan2(slope[..., 1], slope[..., 0])
    tangent = np.stack([-np.sin(angle), np.cos(angle)], axis=-1)
    along = np.einsum("...i,...ij,...j", tangent, hessian, tangent)
    contour = sureness * along + (1 - sureness) * mean

    saddle = np.minimum(-low, high)
    ridges = np.minimum(-mean, bend), np.minimum(mean, bend)
    maps = np.clip([edge, *ridges, -high, low, saddle, -contour, contour], 0, None)
    maps = np.where(np.isnan(w).any(axis=(-2, -1)), np.nan, maps + 0.01 * contrast)
    return maps, sureness * edge * np.array([np.cos(2 * angle), np.sin(2 * angle)])


def codimensions(masses, counts, r):
    """2 − D at q = 1/2 from boxes of side r to those of 2r, which lie at most 4 pixels apart."""

    def quarters(array):
        inner = windows(windows(array, 2 * r, min(2 * r, 4)), r, r)
        return inner.sum(axis=(-2, -1)).reshape(*inner.shape[:-4], 4)

    kept = quarters(counts).sum(axis=-1) >= 2 * r * r
    if not kept.any():
        raise ValueError("too little is visible")
    mass, area = quarters(masses)[:, kept], quarters(counts)[kept]
    whole = np.sqrt(mass.sum(axis=-1) * area.sum(axis=-1))
    shortfall = (whole - np.sqrt(mass * area).sum(axis=-1)).sum(axis=-1)
    room = (1 - ((area / area.sum(axis=-1, keepdims=True)) ** 2).sum(axis=-1)) / 0.75
    return -2 * np.log2(1 - shortfall / (whole @ room))


def background(filled):
    """The mean of the known 4 × 4 blocks among the 5 × 5 around each."""
    near = windows(np.pad(box_sums(filled, 4) / 16, 2, constant_values=np.nan), 5, 1)
    return np.ma.masked_invalid(near).mean(axis=(-2, -1)).filled(np.nan)


def scan_octaves(image, n_octaves):
    """Yield the means, codimensions, covariance and direction of each octave."""
    surface = np.ma.filled(np.ma.array(image, dtype=float), np.nan)
    surface = (surface - np.nanmin(surface)) / (np.nanmax(surface) - np.nanmin(surface))
    filled, carried = fill_gaps(fill_gaps(surface)), None
    for octave in range(n_octaves):
        if octave > 1:
            surface = box_sums(filled, 2) / 4
            filled = fill_gaps(fill_gaps(surface))
        height, width = ((n - 4) // 4 * 4 for n in surface.shape)
        inside = np.s_[2 : height + 2, 2 : width + 2]
        binomial = np.outer([1, 2, 1], [1, 2, 1]) / 16
        seen = correlate2d(filled, binomial, "valid") if octave else filled[1:-1, 1:-1]
        seen = seen[: height + 2, : width + 2]
        masses, doubled = shapes(seen)
        finer = carried[:, 1 : height + 1, 1 : width + 1] if octave > 1 else masses[:0]
        counts = ~np.isnan([surface[inside], *masses, *finer]).any(axis=0)
        masses, doubled = np.where(counts, masses, 0), np.where(counts, doubled, 0)
        sides = (1, 2, 4, 8) if octave < 3 else (1, 2, 4)
        gaps = np.transpose([codimensions(masses, counts, r) for r in sides])

        block = np.ones((4, 4))
        alignment = np.hypot(*box_sums(doubled, 4)) / np.maximum(box_sums(counts, 4), 1)
        relief = np.nan_to_num(seen[1:-1, 1:-1] - np.kron(background(filled[inside]), block))
        table = np.array([*masses, np.kron(alignment, block), relief, *finer])[:, counts]
        yield (
            table[:8].mean(axis=1),
            gaps,
            np.cov(table, bias=True),
            doubled[:, counts].mean(axis=1),
        )

        visible = box_sums(counts, 2)
        carried = box_sums(masses[:3], 2) / np.where(visible < 2, np.nan, visible)


def ramp(value, start, end):
    if start == end:
        return float(value > start)
    along = np.clip((value - start) / (end - start), 0, 1)
    return 3 * along**2 - 2 * along**3


def without_hot_pixels(image, sharp=False):
    """Move each pixel that is outside the ordinary range, and far from all its neighbours."""
    values = np.ma.filled(np.ma.array(image, dtype=float), np.nan)
    lines = [*values.T] if sharp else [*values.T, *values]
    lines = [line[~np.isnan(line)] for line in lines if not np.isnan(line).all()]
    first, last = (int(np.ceil(len(lines) / n)) for n in (16, 16 if sharp else 4))
    low = np.mean(sorted(map(min, lines))[first : last + 1])
    high = np.mean(sorted(map(max, lines), reverse=True)[first : last + 1])
    textured = 1 if sharp else ramp(np.mean([np.ptp(line) > 0 for line in lines]), 0.25, 0.5)
    limits = [(0.05001,) * 2, (0.40001,) * 2] if sharp else [(0.001, 0.1), (0.2, 0.4)]
    mended, padded = values.copy(), np.pad(values, 1, constant_values=np.nan)
    for y, x in np.argwhere((high > low) & ((values < low) | (values > high))):
        value, around = values[y, x], np.delete(padded[y : y + 3, x : x + 3], 4)
        around = np.sort(around[~np.isnan(around)])
        if len(around):
            distance = max(low - value, value - high) / (high - low)
            jump = max(value - around[-1], around[0] - value) / (high - low)
            share = textured * ramp(distance, *limits[0]) * ramp(jump, *limits[1])
            mended[y, x] += share * (around[len(around) // 2] - value)
    return mended
