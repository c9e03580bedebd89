"""Held-out accuracy, calibration and speed of FractalClassifier and FractalRegressor.

python benchmarks/accuracy.py DATA_DIR [PART ...] [--store FOLDER] [--precision bfloat16]

docs/accuracy.md says how to lay out the data. ResNet-50 needs torch and transformers.
"""

import argparse
import warnings
from functools import cache, partial

import numpy as np
import rivals
import tasks
from harness import ms, print_header, print_row, seconds, side_by_side
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_score

from skfractal import (
    FractalClassifier,
    FractalFeatures,
    FractalRegressor,
    UnfamiliarImageWarning,
    make_fractal_pipeline,
)

VARIANTS = {
    "ignore=()": {"ignore": ()},
    "kernel=False": {"kernel": False},
    "extended=False": {"extractor__extended": False},
    "colour=False": {"extractor__colour": False},
    "alpha=0.1, every view": {"alpha": 0.1, "ignore": ("zoom", "tilt", "position")},
}


class Benchmark:
    def __init__(self, data, store, precision):
        self.tasks, self.images = tasks.load(data), partial(tasks.images_of, data)
        self.stored = partial(rivals.stored, store)
        self.precision = precision
        self.default_models = cache(self.models)

    def models(self, name, **parameters):
        """Return a fitted model for each split, with the images that it has not seen."""
        task = self.tasks[name]
        model = FractalRegressor() if tasks.is_regression(task) else FractalClassifier()
        images, fitted = self.images(task.image_set), []
        for train, test in task.splits:
            groups = None if task.groups is None else task.groups[train]
            copy = clone(model).set_params(**parameters)
            copy.fit(images[train], task.y[train], groups)
            fitted.append((copy, [images[i] for i in test]))
        return fitted

    def lbp(self, task):
        extract = partial(rivals.lbp_glcm_tones, self.images(task.image_set))
        return self.stored(f"lbp-{task.image_set}", extract)

    def resnet(self, task, view="whole", make=None):
        def extract():
            return rivals.resnet(make() if make else self.images(task.image_set), self.precision)

        return self.stored(f"resnet-{self.precision}-{task.image_set}-{view}", extract)

    def resnet_with_views(self, task):
        views = enumerate(rivals.views_of(self.images(task.image_set)))
        tables = [(kind, self.resnet(task, index, make)) for index, (kind, make) in views]
        return rivals.with_views(task, self.resnet(task), tables)

    def print_errors(self, methods):
        """Print a row for each method, which maps a task's name to held-out predictions."""
        titles = "score", "without outex", "steel_class, balanced accuracy"
        print_header("error", *self.tasks, *titles)
        methods = {"ResNet-50": self.by_rival(lambda t: rivals.linear(t, self.resnet(t)))} | methods
        baseline, others = None, [name != "outex" for name in self.tasks]
        for title, predict in methods.items():
            found = {name: predict(name) for name in self.tasks}
            errors = np.array([tasks.error(task, found[name]) for name, task in self.tasks.items()])
            baseline = errors if baseline is None else baseline
            scores = tasks.score(errors, baseline), tasks.score(errors[others], baseline[others])
            steel = tasks.truth(self.tasks["steel_class"]), found["steel_class"]
            figures = [f"{value:.2f}" for value in (*scores, balanced_accuracy_score(*steel))]
            print_row(title, *(f"{error:.3f}" for error in errors), *figures)

    def by_rival(self, predict):
        return lambda name: predict(self.tasks[name])

    def ours(self, name):
        return pooled(self.default_models(name), "predict")

    def ours_alone(self):
        """Print our errors with and without views, which needs no rival."""
        print_header("error", *self.tasks)
        for title, models in (
            ("default", self.default_models),
            ("ignore=()", partial(self.models, ignore=())),
        ):
            errors = [tasks.error(t, pooled(models(n), "predict")) for n, t in self.tasks.items()]
            print_row(title, *(f"{error:.4f}" for error in errors))

    def accuracy(self):
        balanced = {"class_weight": "balanced"}
        self.print_errors(
            {
                "skfractal": self.ours,
                "LBP + GLCM + tones": self.by_rival(lambda t: rivals.linear(t, self.lbp(t))),
                "ResNet-50 with our views": self.by_rival(self.resnet_with_views),
            }
        )
        truth = tasks.truth(self.tasks["steel_class"])
        predicted = pooled(self.models("steel_class", **balanced), "predict")
        print(
            f"\nsteel_class with {balanced}: error {np.mean(predicted != truth):.3f}, "
            f"balanced accuracy {balanced_accuracy_score(truth, predicted):.2f}"
        )

    def variants(self):
        def predict(parameters, name):
            return pooled(self.models(name, **parameters), "predict")

        self.print_errors({title: partial(predict, given) for title, given in VARIANTS.items()})

    def paper(self):
        task = self.tasks["steel_temperature"]
        images = self.images(task.image_set)
        print_header("make_fractal_pipeline", "steel_temperature")
        for method in ("default", "multiparametric", "multifractal", "fluctuation", "combined"):
            predicted = []
            for train, test in task.splits:
                groups = {"model__groups": task.groups[train]} if method == "default" else {}
                model = make_fractal_pipeline(method).fit(images[train], task.y[train], **groups)
                predicted.append(model.predict(images[test]))
            print_row(method, f"{tasks.error(task, np.concatenate(predicted)):.3f}")

    def calibration(self):
        titles = "calibration error", "90% intervals cover", "false alarms", "blank frames flagged"
        print_header("task", *titles, "ignored, share of folds")
        for name, task in self.tasks.items():
            models, truth = self.default_models(name), tasks.truth(task)
            calibration = coverage = ""
            if tasks.is_regression(task):
                low, high = pooled(models, "predict_interval").T
                coverage = f"{np.mean((low <= truth) & (truth <= high)):.1%}"
            else:
                confidence = np.concatenate([m.predict_proba(X).max(axis=1) for m, X in models])
                calibration = f"{calibration_error(confidence, self.ours(name) == truth):.3f}"
            blanks = [np.full_like(models[0][1][0], level) for level in (0, 128, 255)]
            flagged = (
                pooled(models, "flag_unfamiliar").mean(),
                np.mean([model.flag_unfamiliar(blanks) for model, _ in models]),
            )
            ignored = ", ".join(
                f"{kind} {np.mean([kind in model.ignored_ for model, _ in models]):.0%}"
                for kind in ("zoom", "tilt", "position")
            )
            print_row(name, calibration, coverage, *(f"{share:.1%}" for share in flagged), ignored)

    def prediction_speed(self):
        print_header("ms an image", "predict", "ResNet-50, float32", "ratio")
        for name in ("steel_class", "defects", "usptex", "eurosat"):
            task = self.tasks[name]
            images, (train, _) = self.images(task.image_set), task.splits[0]
            model = FractalClassifier().fit(images[train], task.y[train])
            few = images[: max(2**19 // images[0].size, 2)]
            runs = [lambda _, m=model, X=images: m.predict(X), lambda _, X=few: rivals.resnet(X)]
            ours, theirs = np.divide(side_by_side(runs, range(4)), [len(images), len(few)])
            print_row(name, ms(ours), ms(theirs), f"{theirs / ours:.0f}")

    def single_images(self):
        print_header("64 × 64, ms an image", "in a batch", "one a call", "ratio")
        task, colour = self.tasks["eurosat"], self.images("eurosat")
        train, test = task.splits[0]
        for title, images in ("grey", colour[..., 1].copy()), ("colour", colour):
            model, new = FractalClassifier().fit(images[train], task.y[train]), images[test]
            runs = [
                lambda _, m=model, X=new: m.predict(X),
                lambda _, m=model, X=new: [m.predict([image]) for image in X],
            ]
            batch, single = np.divide(side_by_side(runs, range(4)), len(new))
            print_row(title, ms(batch), ms(single), f"{single / batch:.1f}")

    def fitting_speed(self):
        print_header("task", "images", "fit, s", "in extractions", "5 folds, in fits")
        for name in ("steel_class", "defects", "usptex", "eurosat"):
            task = self.tasks[name]
            rows = task.splits[0][0] if name == "defects" else np.concatenate(task.splits[0])
            X, y = self.images(task.image_set)[rows], task.y[rows]
            groups = None if task.groups is None else task.groups[rows]
            runs = [
                lambda _, X=X: FractalFeatures(extended=True).fit_transform(X),
                lambda _, given=(X, y, groups): FractalClassifier().fit(*given),
                lambda _, given=(X, y, groups): cross_validate(*given),
            ]
            FractalClassifier().fit(X[:: len(X) // 20], y[:: len(X) // 20])  # compiles
            extraction, fit, folds = (seconds(run, None) for run in runs)
            print_row(name, len(X), f"{fit:.1f}", f"{fit / extraction:.1f}", f"{folds / fit:.2f}")


def cross_validate(X, y, groups):
    splitter = StratifiedKFold(5) if groups is None else GroupKFold(5)
    params = None if groups is None else {"groups": groups}
    return cross_val_score(FractalClassifier(), X, y, groups=groups, cv=splitter, params=params)


def pooled(models, method):
    return np.concatenate([getattr(model, method)(images) for model, images in models])


def calibration_error(confidence, right, n_bins=15):
    """Return the mean gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum(confidence * n_bins, n_bins - 1).astype(int)
    return np.abs(np.bincount(bins, confidence - right)).sum() / len(right)


def main():
    parts = ["ours_alone", "accuracy", "calibration", "variants", "paper"]
    parts += ["prediction_speed", "single_images", "fitting_speed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds the image sets")
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    parser.add_argument("--store", help="a folder that keeps the rivals' features from run to run")
    parser.add_argument("--precision", default="float32", help="of ResNet-50, for its accuracy")
    given = parser.parse_args()
    warnings.simplefilter("ignore", UnfamiliarImageWarning)  # "calibration" counts them
    warnings.filterwarnings("ignore", ".*all of one group")  # as steel's rarest class may be
    benchmark = Benchmark(given.data, given.store, given.precision)
    for part in given.parts:
        getattr(benchmark, part)()


if __name__ == "__main__":
    main()
