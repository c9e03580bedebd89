"""FractalSegmenter beside scikit-image's trainable segmentation: mean IoU and time.

python benchmarks/segmentation.py DATA [steel] [coating] [mosaics] [speed]
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from harness import ms, print_header, print_row, side_by_side
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from skfractal import FractalSegmenter

SCRIBBLED_SHARE = 0.01
STROKE_LENGTH = 40
N_TEXTURES = 4
MOSAIC_SIDE = 256


class Peer:
    """The recipe of scikit-image's gallery, on as many pixels as we train on, chosen alike.

    ``standardize`` gives each image a mean of 0 and a deviation of 1 first.
    """

    def __init__(self, standardize=False, **forest):
        self.standardize = standardize
        self.forest = RandomForestClassifier(**{"n_estimators": 50, "random_state": 0, **forest})

    def features(self, image):
        image = image.astype(np.float32) / 255
        image = (image - image.mean()) / image.std() if self.standardize else image
        found = multiscale_basic_features(
            image, sigma_min=1, sigma_max=16, channel_axis=-1 if image.ndim == 3 else None
        )
        return found.reshape(-1, found.shape[-1])

    def fit(self, images, label_images):
        labels = np.concatenate([each.ravel() for each in label_images])
        known = np.flatnonzero(labels >= 0)
        chances = np.bincount(labels[known])[labels[known]] ** -0.4
        size = min(len(known), 60_000)
        drawn = np.zeros(len(labels), bool)
        rng = np.random.default_rng(0)
        drawn[rng.choice(known, size, replace=False, p=chances / chances.sum())] = True
        pairs = zip(images, drawn.reshape(len(images), -1), strict=True)
        self.forest.fit(np.vstack([self.features(x)[rows] for x, rows in pairs]), labels[drawn])
        return self

    def predict(self, images):
        return [self.forest.predict(self.features(x)).reshape(x.shape[:2]) for x in images]


MODELS = {
    "FractalSegmenter": FractalSegmenter,
    "scikit-image": lambda: Peer(max_depth=10, max_samples=0.25),
    "scikit-image, standardised, deep": lambda: Peer(True, min_samples_leaf=5, max_samples=0.25),
}


def scribble(labels, rng):
    """Keep 1% of the labels, in straight strokes that stay in a class and take turns among them."""
    kept, places = np.full(labels.shape, -1), [np.argwhere(labels == c) for c in np.unique(labels)]
    wanted, turn = round(SCRIBBLED_SHARE * labels.size), 0
    while (left := wanted - np.count_nonzero(kept >= 0)) > 0:
        start, angle = rng.choice(places[turn % len(places)]), rng.uniform(0, 2 * np.pi)
        steps = np.outer(np.arange(min(STROKE_LENGTH, left)), [np.sin(angle), np.cos(angle)])
        y, x = np.rint(start + steps).astype(int).clip(0, np.subtract(labels.shape, 1)).T
        same = np.logical_and.accumulate(labels[y, x] == labels[tuple(start)])
        kept[y[same], x[same]] = labels[tuple(start)]
        turn += 1
    return kept


def ious(true, predicted):
    true, predicted = np.ravel(true), np.ravel(predicted)
    pairs = [(true == label, predicted == label) for label in np.unique(true)]
    return np.array([np.sum(a & b) / np.sum(a | b) for a, b in pairs])


@cache
def steel_regions(data):
    folder = data / "steel_regions"
    table = pd.read_csv(folder / "manifest.csv")
    images, labels = (
        np.array([Image.open(folder / name) for name in table[column]])
        for column in ("file", "labels")
    )
    return images, labels.astype(int), table.fold.to_numpy()


def steel(data):
    images, labels, folds = steel_regions(data)
    rng = np.random.default_rng(0)
    scribbles = np.array([scribble(each, rng) for each in labels])
    print_header("labels", "model", "mean IoU", "by class", "folds 2 and 3", "error of areas")
    for kind, given in (("all", labels), ("1%", scribbles)):
        for name, make in MODELS.items():
            predicted = np.empty_like(labels)
            for test in (folds == fold for fold in np.unique(folds)):
                predicted[test] = make().fit(images[~test], given[~test]).predict(images[test])
            found, later = ious(labels, predicted), ious(labels[folds > 1], predicted[folds > 1])
            errors = [
                np.mean(predicted == c, (1, 2)) - np.mean(labels == c, (1, 2)) for c in range(4)
            ]
            figures = found.mean(), later.mean(), np.abs(errors).mean()
            first, *others = (f"{figure:.3f}" for figure in figures)
            print_row(kind, name, first, found.round(2), *others)


def coating(data):
    folder = data / "coating"
    table = pd.read_csv(folder / "manifest.csv")
    images, labels = (
        np.array([Image.open(folder / name) for name in table[column]])
        for column in ("file", "labels")
    )
    test = (table.split == "test").to_numpy()
    print_header("model", "mean IoU", "by class", "cracks found", "cracks labelled")
    for name, make in MODELS.items():
        predicted = np.array(make().fit(images[~test], labels[~test]).predict(images[test]))
        found = ious(labels[test], predicted)
        areas = (f"{np.mean(each == 2):.2%}" for each in (predicted, labels[test]))
        print_row(name, f"{found.mean():.3f}", found.round(2), *areas)


def mosaic(sources, rng):
    """Fill smooth random regions, each from its own texture, mirrored out to the mosaic's size."""
    noise = rng.normal(size=(len(sources), MOSAIC_SIDE, MOSAIC_SIDE))
    labels = gaussian_filter(noise, 32, axes=(1, 2), mode="wrap").argmax(axis=0)
    layers = []
    for source in sources:
        widths = [(0, MOSAIC_SIDE)] * 2 + [(0, 0)] * (source.ndim - 2)
        layers.append(np.pad(source, widths, "symmetric")[:MOSAIC_SIDE, :MOSAIC_SIDE])
    return np.array(layers)[(labels, *np.indices(labels.shape))], labels


def mosaic_tasks(folder, n_tasks=3):
    """Yield two training mosaics and three to test on, no two of which share a photograph."""
    table, rng = pd.read_csv(folder / "manifest.csv"), np.random.default_rng(0)
    mode = "RGB" if folder.name in ("usptex", "eurosat") else "L"
    for _ in range(n_tasks):
        chosen = rng.choice(table.label.unique(), N_TEXTURES, replace=False)
        files = [rng.choice(table.file[table.label == c], 5, replace=False) for c in chosen]
        made = [
            mosaic([np.asarray(Image.open(folder / name).convert(mode)) for name in names], rng)
            for names in zip(*files, strict=True)
        ]
        images, labels = map(np.array, zip(*made, strict=True))
        yield images, labels, np.array([scribble(each, rng) for each in labels])


def mosaics(data):
    print_header("textures", "labels", *MODELS)
    for name in ("uiuc", "usptex", "outex", "defects"):
        scores = {"all": [], "1%": []}
        for images, labels, scribbles in mosaic_tasks(data / name):
            for kind, given in (("all", labels), ("1%", scribbles)):
                fitted = [make().fit(images[:2], given[:2]) for make in MODELS.values()]
                scores[kind].append(
                    [ious(labels[2:], m.predict(images[2:])).mean() for m in fitted]
                )
        for kind, found in scores.items():
            print_row(name, kind, *(f"{score:.2f}" for score in np.mean(found, axis=0)))


def speed(data):
    images, labels, _ = steel_regions(data)
    ours, peer = (make().fit(images[:4], labels[:4]) for make in list(MODELS.values())[:2])
    print_header("image", "FractalSegmenter, ms", "scikit-image, ms", "its features alone, ms")
    for shape in ((128, 128), (484, 645), (1200, 1600)):
        count = 2 if shape[0] > 1000 else 7
        inputs = [np.tile(image, (3, 3))[: shape[0], : shape[1]] for image in images[-count:]]
        functions = [lambda x: ours.predict([x]), lambda x: peer.predict([x]), peer.features]
        print_row(f"{shape[0]} × {shape[1]}", *map(ms, side_by_side(functions, inputs)))


PARTS = {"steel": steel, "coating": coating, "mosaics": mosaics, "speed": speed}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
