"""Maps and explanations: speed, accuracy against cut-out windows, and how steady importance is.

python benchmarks/maps.py DATA [speed] [cut_outs] [small_windows] [importance] [contributions]
    [contribution_speed]
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import micrographs, ms, print_header, print_row, side_by_side
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skfractal as sf
from skfractal import inspection
from skfractal.io import read_image

WINDOW, STEP = 64, 8


def load(folder):
    table = pd.read_csv(folder / "manifest.csv")
    return table, np.array([read_image(folder / name, crop=None) for name in table.file])


def steel_tasks(data):
    """Yield the name, the kind of model, the images, the targets and the specimens of each task."""
    table, images = load(data / "steel")
    annealed = ((table.magnification == 1964) & table.anneal_temp_C.notna()).to_numpy()
    for name, kind, rows, target in (
        ("steel_temperature", sf.FractalRegressor, annealed, table.anneal_temp_C),
        ("steel_scale", sf.FractalRegressor, slice(None), np.log(table.um_per_px)),
        ("steel_class", sf.FractalClassifier, slice(None), table.label),
    ):
        yield name, kind, images[rows], np.array(target)[rows], np.array(table.specimen)[rows]


def windows_of(image, side, step):
    return sliding_window_view(image, (side, side))[::step, ::step].reshape(-1, side, side)


def speed(data):
    """Time one pass against predicting each window as an image of its own."""
    tiles = list(micrographs(200, (WINDOW, WINDOW), data))
    model = sf.FractalRegressor(ignore=()).fit(tiles, np.std(tiles, axis=(1, 2)))
    runs = [
        partial(sf.feature_map, model, window=WINDOW, step=STEP),
        lambda image: model.predict(windows_of(image, WINDOW, STEP)),
    ]
    print_header("image", "one pass, ms", "cut out, ms", "ratio")
    for shape in ((484, 645), (1200, 1600)):
        images = list(micrographs(4 if shape[0] < 1000 else 2, shape, data))
        pooled, cut_out = side_by_side(runs, images)
        print_row(f"{shape[0]} × {shape[1]}", ms(pooled), ms(cut_out), f"{cut_out / pooled:.0f}×")


def cut_outs(data):
    """Train on cut-out tiles, and predict the same windows of other images in both ways."""
    table, defects = load(data / "defects")
    tasks = [("defects", sf.FractalClassifier, defects, np.array(table.label), np.arange(600))]
    print_header("task", "error, cut out", "error, one pass")
    for name, kind, images, y, groups in [*steel_tasks(data), *tasks]:
        train, test = np.flatnonzero(groups % 2 == 0), np.flatnonzero(groups % 2)[::3]
        tiles = np.array([windows_of(images[i], WINDOW, 136)[:4] for i in train])
        model = kind(ignore=()).fit(np.vstack(tiles), y[train].repeat(4), groups[train].repeat(4))
        step = 5 * STEP  # so that windows fall at every offset from the blocks
        alone = [model.predict(windows_of(images[i], WINDOW, step)) for i in test]
        pooled = [sf.feature_map(model, images[i], WINDOW, step).ravel() for i in test]
        print_row(name, *(f"{error(np.array(found), y[test]):.3f}" for found in (alone, pooled)))


def error(found, true):
    """Return the share of wrong labels, or the RMSE over the targets' standard deviation."""
    if true.dtype.kind not in "fi":
        return np.mean(found != true[:, np.newaxis])
    return np.sqrt(np.nanmean((found - true[:, np.newaxis]) ** 2)) / true.std()


def small_windows(data):
    """Show why small windows are refused, by predicting them as images."""
    _, _, images, y, groups = next(steel_tasks(data))
    train = groups % 2 == 0
    model = sf.make_fractal_pipeline().fit(images[train], y[train])
    print_header("window", "error", "least °C", "greatest °C")
    for side in (384, 256, 192, 128, 96):
        found = np.array([model.predict(windows_of(x, side, 96)) for x in images[~train]])
        print_row(side, f"{error(found, y[~train]):.2f}", round(found.min()), round(found.max()))


def importance(data, n_splits=10):
    """Fit and explain each of two disjoint halves of the specimens, and correlate the results."""
    print_header("task", "by measure", "by scale", "table", "table, with other tasks")
    rows, tables = {}, {}
    for name, kind, images, y, groups in steel_tasks(data):
        found = []
        for seed in range(n_splits):
            half = np.isin(groups, np.random.default_rng(seed).permutation(np.unique(groups))[::2])
            both = [explain(kind(ignore=()), images[h], y[h], groups[h]) for h in (half, ~half)]
            found.append([correlation(*pair) for pair in zip(*both, strict=True)])
            tables.setdefault(name, []).append([each[2] for each in both])
        rows[name] = np.median(found, axis=0)
    for name, medians in rows.items():
        others = [
            correlation(own[0], other[1])
            for task in tables.keys() - {name}
            for own, other in zip(tables[name], tables[task], strict=True)
        ]
        print_row(name, *(f"{value:.2f}" for value in (*medians, np.median(others))))


def explain(model, images, y, groups):
    found = inspection.grouped_importance(model.fit(images, y, groups), images)
    order = np.argsort(found.measures)
    return found.by_measure[order], found.by_scale, found.importances[order].ravel()


def correlation(a, b):
    return pd.Series(a).corr(pd.Series(b))


def contributions(data, side=96, n_images=60):
    """Paste a patch of one class into an image of another, and see if the map's peak is on it."""
    _, _, images, y, groups = list(steel_tasks(data))[2]
    train = (groups % 2 == 0) & np.isin(y, ["spheroidite", "network"])
    hosts, donors = (images[(groups % 2 == 1) & (y == c)] for c in ("spheroidite", "network"))
    linear = make_pipeline(sf.FractalFeatures(), StandardScaler(), LogisticRegression(C=0.01))
    print_header("model", f"peaks on the patch, of {n_images}")
    for name, model in (("logistic", linear), ("FractalClassifier", sf.FractalClassifier())):
        model.fit(images[train], y[train])
        rng, hits = np.random.default_rng(0), 0
        for _ in range(n_images):
            image, patch = rng.choice(hosts).astype(float), rng.choice(donors)[:side, :side]
            top, left = corner = rng.integers(len(image) - side, size=2)
            patch = (patch - patch.mean()) / patch.std() * image.std() + image.mean()
            image[top : top + side, left : left + side] = patch
            found = inspection.contribution_map(model, image, target="network")
            peak = np.unravel_index(np.nanargmax(found.contributions), found.contributions.shape)
            offset = np.multiply(peak, found.step) + np.divide(found.window, 2) - corner
            hits += ((offset >= 0) & (offset <= side)).all()
        print_row(name, hits)


def contribution_speed(data):
    """Time one pass against masked copies, which a model that cannot be taken apart is given."""
    tiles = list(micrographs(40, (256, 256), data))
    y = np.std(tiles, axis=(1, 2))
    opaque = VotingRegressor([("only", sf.FractalRegressor(ignore=()))]).fit(tiles, y)
    runs = [partial(inspection.contribution_map, m) for m in (opaque.estimators_[0], opaque)]
    print_header("image", "one pass, ms", "masked copies, ms", "ratio")
    for shape in ((480, 640), (1520, 2020)):
        images = [tiles[0], *micrographs(1, shape, data)]  # the first only compiles
        pooled, masked = side_by_side(runs, images)
        print_row(f"{shape[0]} × {shape[1]}", ms(pooled), ms(masked), f"{masked / pooled:.0f}×")


if __name__ == "__main__":
    warnings.simplefilter("ignore", sf.UnfamiliarImageWarning)
    every = speed, cut_outs, small_windows, importance, contributions, contribution_speed
    parts = {part.__name__: part for part in every}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
