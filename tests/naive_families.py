"""The columns of each family, computed slowly and literally, by name."""

from itertools import combinations

import numpy as np
from naive_measures import box_sums, fill_gaps, scan_octaves, shapes
from scipy.linalg import logm
from scipy.signal import correlate2d

SHAPES = "edge bright_ridge dark_ridge bright_spot dark_spot saddle convex concave".split()  # noqa: SIM905
PERCENTS = (2, 15, 50, 85, 98)


def level(surface, halvings, smoothed):
    """Return the whole blocks of a level with a border of one pixel, and where they are hidden."""
    for _ in range(halvings):
        surface = box_sums(fill_gaps(fill_gaps(surface)), 2) / 4
    filled = fill_gaps(fill_gaps(surface))
    binomial = np.outer([1, 2, 1], [1, 2, 1]) / 16
    seen = correlate2d(filled, binomial, "valid") if smoothed else filled[1:-1, 1:-1]
    height, width = ((n - 4) // 4 * 4 for n in surface.shape)
    return seen[: height + 2, : width + 2], np.isnan(surface[2 : height + 2, 2 : width + 2])


def block_percentiles(values, counts):
    area = box_sums(counts, 4)
    return np.percentile(
        box_sums(np.where(counts, values, 0), 4)[area > 0] / area[area > 0], PERCENTS
    )


def averages(image, n_octaves):
    octaves, found = list(scan_octaves(image, n_octaves)), {}
    slopes = np.array([means[0] for means, *_ in octaves])
    contrasts = np.log(slopes / slopes.mean() + 1e-4)
    labels = [*SHAPES, "alignment", "relief", *(f"finer_{name}" for name in SHAPES[:3])]
    for octave, (means, codimensions, covariance, direction) in enumerate(octaves):
        own = {"contrast": contrasts[octave] - contrasts.mean()}
        own["vertical"], own["diagonal"] = direction / means[0]
        for (shape, box), codimension in np.ndenumerate(codimensions):
            own[f"{SHAPES[shape]}_q0.5_r{2**box}"] = np.log(codimension + 1e-3)
        spread, same = (
            np.sqrt(covariance.diagonal() + (0.01 * means.sum()) ** 2),
            np.eye(len(covariance)),
        )
        logs = logm(np.where(same, 1, covariance / np.outer(spread, spread)) + 0.03 * same)
        for i, j in combinations(range(len(logs)), 2):
            if i < 10:
                own[f"{labels[i]}_with_{labels[j]}"] = logs[i, j]
        found |= {f"o{octave}_{name}": value for name, value in own.items()}
    return found


def structure(image, octave):
    surface = np.ma.filled(np.ma.array(image, dtype=float), np.nan)
    seen, hidden = level(surface, max(octave - 1, 0), octave > 0)
    masses, doubled = shapes(seen)
    counts = ~hidden & ~np.isnan(masses[0])
    tone, edge = seen[1:-1, 1:-1], masses[0]
    ranked = [tone[counts].min(), *block_percentiles(tone, counts), tone[counts].max()]
    scores = (ranked - tone[counts].mean()) / tone[counts].std()
    found = {f"tone_p{p}": np.arcsinh(z) for p, z in zip((0, *PERCENTS, 100), scores, strict=True)}
    found["slope_to_spread"] = np.log(edge[counts].mean() / tone[counts].std() + 0.01)
    for name, mass in zip(SHAPES, masses[:, counts], strict=True):
        if name in SHAPES[:5]:
            found[f"{name}_peak"] = np.log(mass.max() / mass.mean() + 0.1)
        found[f"{name}_share"] = np.log(np.mean(mass / masses[:, counts].sum(axis=0)) + 0.003)

    direction = np.where(counts, doubled[0] + 1j * doubled[1], 0) / np.where(counts, edge, 1)
    for prefix, weight in (("strong_", np.where(counts, edge, 0)), ("", counts)):
        for name, power in (("parallel", 1), ("square", 2)):
            wave = weight * direction**power
            found[f"{prefix}{name}_whole"] = np.sqrt(abs(wave.sum()) / weight.sum())
            for r in (4, 8, 16) if octave < 3 else (4, 8):
                coherence = abs(box_sums(wave, r, 4)).sum() / box_sums(weight, r, 4).sum()
                found[f"{prefix}{name}_r{r}"] = np.log(coherence + 0.02)
    return {f"o{octave}_{name}": value for name, value in found.items()}


def components(image):
    """Return the names and the maps of the cosine components of the means of 2 × 2 boxes."""
    n_bands = image.shape[2]
    bands = np.moveaxis(np.ma.array(image, dtype=float), 2, 0)
    area = box_sums(~np.ma.getmaskarray(bands).any(axis=0), 2)
    means = box_sums(bands.filled(0), 2) / np.where(area >= 2, area, np.nan)
    order = np.arange(min(n_bands, 8))
    waves = np.cos(np.pi * np.outer(order, np.arange(n_bands) + 0.5) / n_bands)
    maps = np.tensordot(waves / np.linalg.norm(waves, axis=1, keepdims=True), means, 1)
    others = ["red_blue", "purple_green"] if n_bands == 3 else [f"cosine{k}" for k in order[1:]]
    return ["light", *others], maps


def colour(image, octave):
    names, maps = components(image)
    seen, hidden = map(
        np.array, zip(*(level(m, max(octave - 2, 0), octave > 1) for m in maps), strict=True)
    )
    values = seen[:, 1:-1, 1:-1]
    down, across = (part[:, 1:-1, 1:-1] for part in np.gradient(seen, axis=(1, 2)))
    counts = ~hidden[0] & ~np.isnan(values + down + across)[0]
    gradients = np.hstack([down[:, counts], across[:, counts]])
    slopes = np.hypot(down, across)[:, counts]
    spread = np.sqrt(values[:, counts].var(axis=1).sum())
    steepness = np.sqrt((slopes**2).mean(axis=1).sum())

    slope_names = [f"{name}_slope" for name in names]
    found = dict(zip(slope_names, np.log(slopes.mean(axis=1) / steepness + 0.003), strict=True))
    products = gradients @ gradients.T / counts.sum() / steepness**2
    covariance = np.cov([*values[:, counts] / spread, *slopes / steepness], bias=True)
    gradient_names = [f"{name}_gradient" for name in names]
    for labels, matrix in ((gradient_names, products), (names + slope_names, covariance)):
        logs = logm(matrix + 1e-3 * np.eye(len(matrix)))
        for i, j in zip(*np.triu_indices(len(matrix)), strict=True):
            found[labels[i] + ("_variance" if i == j else f"_with_{labels[j]}")] = logs[i, j]
    if octave == 1:
        saturation = np.sqrt((values[1:, counts] ** 2).mean(axis=1).sum()) + 0.03 * spread
        found["saturation"] = np.log(saturation / spread)
        for name, value in zip(names[1:], values[1:], strict=True):
            hues = block_percentiles(value, counts) / saturation
            found |= {f"{name}_p{p}": hue for p, hue in zip(PERCENTS, hues, strict=True)}
    return {f"o{octave}_{k}": v * np.clip(abs(v) / 0.005 - 1, 0, 1) for k, v in found.items()}
