"""How often intervals hold and flags are right, on the real images of the accuracy tasks.

Usage: python benchmarks/trust.py DATA [flags pipeline without_groups independent few_images]

For the flags, each task's model reads its own held-out images, which it should not flag, and then
strangers: a black frame, frames of noise, a sample of each other set of images, and the aluminium
fractures of DATA/fatigue, whole and in tiles.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from tasks import IMAGE_SETS, images_of, is_regression, load

from skfractal import FractalClassifier, FractalRegressor, make_fractal_pipeline
from skfractal.datasets import make_fbm_surface
from skfractal.io import read_image

N_STRANGERS = 20  # of each set


def strangers(data, own):
    """Return images by kind. Sets whose images are too small for the task's model are left out."""
    shape, rng = images_of(data, own).shape[1:], np.random.default_rng(0)
    noise = [rng.normal(mean, spread, shape) for mean, spread in ((0, 2), (10, 1), (128, 20))]
    others = [images_of(data, name) for name in IMAGE_SETS if name != own]
    fractures = [read_image(path) for path in sorted(Path(data, "fatigue").glob("*.tif"))]
    return {
        "black": [np.zeros(shape, np.uint8)],
        "noise": [frame.clip(0, 255).astype(np.uint8) for frame in noise],
        "other sets": [
            image
            for images in others
            if min(images.shape[1:3]) >= 128
            for image in images[:: len(images) // N_STRANGERS]
        ],
        "aluminium": fractures,
        "tiles": [
            np.asarray(image)[rows, left : left + 384]
            for image in fractures
            for rows in (slice(384), slice(-384, None))
            for left in (0, 320, 640)
        ],
    }


def flags_of(data, task, fit):
    images, odd = images_of(data, task.image_set), strangers(data, task.image_set)
    found = {name: [] for name in ("false alarms", *odd)}
    for train, test in task.splits:
        model = fit(
            images[train], task.y[train], None if task.groups is None else task.groups[train]
        )
        for name, given in {"false alarms": images[test], **odd}.items():
            found[name].extend(model.flag_unfamiliar(given))
    return {name: np.mean(flags) for name, flags in found.items()}


def model_for(task):
    return FractalRegressor() if is_regression(task) else FractalClassifier()


def flags(data):
    return {name: flags_of(data, task, model_for(task).fit) for name, task in load(data).items()}


def pipeline(data):
    def fit(X, y, groups):
        return make_fractal_pipeline().fit(X, y, model__groups=groups)

    return {n: flags_of(data, task, fit) for n, task in load(data).items() if is_regression(task)}


def judge(model, images, y):
    """Return, for each new image, what the model says of its errors and what they are."""
    if isinstance(model, FractalClassifier):
        doubt, wrong = 1 - model.predict_proba(images).max(axis=1), model.predict(images) != y
        found = {"wrong": wrong, "doubt": doubt, "over 0.9 sure": doubt < 0.1}
        return pd.DataFrame(found | {"held_out_error_": model.held_out_error_})
    lower, upper = model.predict_interval(images).T
    return pd.DataFrame({"covered": (lower <= y) & (y <= upper)})


def without_groups(data):
    """New specimens of steel, where the model was or was not told which images share one."""
    results = {}
    for name, task in load(data).items():
        for told in (True, False) if task.groups is not None else ():
            images, found = images_of(data, task.image_set), []
            for train, test in task.splits:
                model = model_for(task)
                model.fit(images[train], task.y[train], task.groups[train] if told else None)
                found.append(judge(model, images[test], task.y[test]))
            results[f"{name}, {'with' if told else 'no'} groups"] = pd.concat(found).mean()
    return results


def draws(model, images, n_images, n_draws, make_y, groups=None):
    """Train on a few images at random, and judge 200 others."""
    rng, found = np.random.default_rng(0), []
    for _ in range(n_draws):
        rows = rng.permutation(len(images))[: n_images + 200]
        X, y = images[rows], make_y(rows, rng)
        model.fit(X[:n_images], y[:n_images], groups)
        found.append(judge(model, X[n_images:], y[n_images:]))
    return pd.concat(found).mean()


def independent(data):
    """Images that share no specimen, for which look-alikes are too hard a test."""
    hurst = np.random.default_rng(0).uniform(0.1, 0.9, 600)
    surfaces = np.array(
        [make_fbm_surface((64, 64), h, random_state=i) for i, h in enumerate(hurst)]
    )
    land = images_of(data, "eurosat")[::2]
    sets = {"Hurst": (surfaces, hurst), "brightness": (land, np.log(land.mean(axis=(1, 2, 3))))}
    return {
        f"{name} from {n}": draws(FractalRegressor(), X, n, count, lambda rows, _, y=y: y[rows])
        for name, (X, y) in sets.items()
        for n, count in ((24, 20), (100, 8), (400, 3))
    }


def few_images(data):
    """Targets that have nothing to do with the images."""
    images, groups = images_of(data, "defects")[::2, :64, :64], np.arange(24) // 4

    def labels(rows, _):
        return np.arange(len(rows)) % 2

    def numbers(rows, rng):
        return rng.normal(size=len(rows))

    def shared(rows, rng):
        return np.append(rng.normal(size=6)[groups], rng.normal(size=200))

    return {
        "4 labels": draws(FractalClassifier(), images, 4, 60, labels),
        "10 labels": draws(FractalClassifier(), images, 10, 60, labels),
        "10 numbers": draws(FractalRegressor(), images, 10, 100, numbers),
        "24 numbers in 6 groups": draws(FractalRegressor(), images, 24, 60, numbers, groups),
        "a number for each of 6 groups": draws(FractalRegressor(), images, 24, 100, shared, groups),
    }


if __name__ == "__main__":
    parts = {f.__name__: f for f in (flags, pipeline, without_groups, independent, few_images)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*(unlike the training images|all of one group)")
    for part in options.parts:
        table = 100 * pd.DataFrame(parts[part](options.data)).T
        print(f"\n{part}, per cent", table.round(1).to_string(na_rep=""), sep="\n", flush=True)
