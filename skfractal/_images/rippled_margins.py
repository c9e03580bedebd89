"""Find padding that JPEG or resizing has since left only nearly constant.

It lies on two opposite sides, or below and to the right, so the last pixel always shows its fill.
"""

import numpy as np

_LEAST_SIDE = 96  # in a smaller patch, calm sides are too often part of the scene
_STEP_LINES = 8  # how many lines of picture show that it starts with a step
_SAMPLES_PER_LINE = 256
# These are shares of how far the picture lies from the fill.
_MOST_RIPPLE, _MOST_RIPPLE_OUTSIDE, _MOST_BLEND = 0.2, 0.1, 0.8


def has_calm_sides(values: np.ndarray) -> bool:
    """Tell from a few pixels whether the bottom or the right side is nearly of one tone."""
    height, width = values.shape[:2]
    if min(height, width) < _LEAST_SIDE:
        return False
    band = values if values.ndim == 2 else values[..., values.shape[2] // 2]
    grid = band[:: (height - 1) // 6, :: (width - 1) // 6].ravel().tolist()
    most = _MOST_RIPPLE * (max(grid) - min(grid))
    bottom, right = band[-1, :: width // 16].tolist(), band[:: height // 16, -1].tolist()
    return max(bottom) - min(bottom) < most or max(right) - min(right) < most


def inside_ripples(values: np.ndarray) -> tuple[slice, slice] | None:
    """Return the rows and columns inside such padding; None if there is none, or it is constant."""
    fill = values[-1, -1]
    if not has_calm_sides(values):
        return None
    with np.errstate(over="ignore", invalid="ignore"):  # infinity and NaN show no margin
        rows, columns = _distances(values, fill), _distances(values.swapaxes(0, 1), fill)
        sides = rows, rows[::-1], columns, columns[::-1]
        top, bottom, left, right = depths = [_margin_depth(lines) for lines in sides]
    n_rippled = sum(lines[:depth].any() for lines, depth in zip(sides, depths, strict=True))
    if n_rippled < 2 or not ((top and bottom) or (left and right) or (bottom and right)):
        return None
    inside = np.s_[top : len(rows) - bottom, left : len(columns) - right]
    return inside if min(values[inside].shape[:2]) >= _STEP_LINES else None


def _distances(values: np.ndarray, fill: np.ndarray) -> np.ndarray:
    """Return how far some pixels of each row are from the fill."""
    sample = values[:, :: values.shape[1] // _SAMPLES_PER_LINE + 1]
    distances = np.abs(sample - np.asarray(fill, np.result_type(values, np.float32)))
    return distances.mean(axis=-1) if distances.ndim == 3 else distances


def _margin_depth(lines: np.ndarray) -> int:
    """Count the lines before a sharp step away from the fill, with one that blends the two."""
    means = lines.mean(axis=1)
    depth = int(np.argmax(means > _MOST_RIPPLE * means.max()))
    if not 0 < depth < len(means) - _STEP_LINES:
        return 0
    picture = means[depth + 1]
    is_step = picture > 0.6 * means[depth + 1 : depth + _STEP_LINES].max()
    is_calm = means[0] < _MOST_RIPPLE_OUTSIDE * picture and not np.any(
        means[: depth - 1] > _MOST_RIPPLE * picture
    )
    # Particles on a dark ground also stop short of the sides, but they do not fill an edge.
    is_filled = np.mean(lines[depth + 1] > _MOST_RIPPLE * picture) > 0.4
    if not (is_step and is_calm and is_filled):
        return 0
    return depth + 1 if means[depth] < _MOST_BLEND * picture else depth
