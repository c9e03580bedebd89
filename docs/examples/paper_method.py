"""
The paper's method
==================

Fit the four models of Lauschmann et al. (2008), search over pj and q, and set each in-sample
figure beside the one from leaving a specimen out. With no arguments, the images are simulated and
the target is ln(growth rate).

For your own images, give a CSV manifest with a row for each file::

    python paper_method.py manifest.csv --file file --target rate --group specimen --log
"""

import argparse
import csv
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import FeatureUnion, Pipeline

from skfractal import (
    BoxCountingFeatures,
    ImageNormalizer,
    MultifractalFluctuations,
    SequentialBackwardSelector,
    make_fractal_pipeline,
)
from skfractal.datasets import make_fatigue_specimens

# %%
# The four models
# ---------------
# Each normalises the images, extracts its fractal features, reduces and selects them, and ends in
# least squares. ``"default"`` is what this library would use instead.
PAPER_MODELS = ["multiparametric", "multifractal", "fluctuation", "combined"]


def make_models(n_specimens):
    models = {name: make_fractal_pipeline(name) for name in PAPER_MODELS}
    models["q by least sigma"] = search_as_in_the_paper()
    models["pj and q by search"] = search_by_held_out_error(n_specimens)
    # As a plain pipeline, it does not warn of the odd held-out image that is unfamiliar to it.
    models["default"] = Pipeline(make_fractal_pipeline().steps)
    return models


# %%
# Choosing q and pj
# -----------------
# The paper chooses ``q`` by the least sigma of a fit to all the training images.
class InSample:
    """One split, with every image on both sides."""

    def split(self, X, y=None, groups=None):
        yield np.arange(len(X)), np.arange(len(X))

    def get_n_splits(self, X=None, y=None, groups=None):
        return 1


def minus_sigma(pipeline, X, y):
    return -pipeline["select"].sigma_


def search_as_in_the_paper():
    grid = {"features__q": np.linspace(0, 15, 15)}
    model = make_fractal_pipeline("fluctuation")
    return GridSearchCV(model, grid, scoring=minus_sigma, cv=InSample())


# %%
# ``pj`` and ``q`` can also be searched together, on a union, by the error on held-out specimens.
# The extractors share a cache, so each image is still normalised and scanned only once.
def search_by_held_out_error(n_specimens):
    counts = BoxCountingFeatures(preprocess=ImageNormalizer())
    fluctuations = MultifractalFluctuations(preprocess=ImageNormalizer())
    model = make_fractal_pipeline("fluctuation").set_params(
        features=FeatureUnion([("counts", counts), ("fluctuations", fluctuations)]),
        select=SequentialBackwardSelector(criterion="bic"),
    )
    grid = {"features__counts__pj": [0.5, 1.5, 2.5], "features__fluctuations__q": [15 / 14, 3, 7.5]}
    folds = GroupKFold(min(n_specimens - 1, 4))
    return GridSearchCV(model, grid, scoring="neg_mean_squared_error", cv=folds)


# %%
# In-sample and held out
# ----------------------
# The error is the RMSE over the target's standard deviation, so 1 is no better than guessing the
# mean. Each search is run again without the specimen that it is tested on. Metadata routing takes
# the specimens to the splitters and to the models that use them.
def compare(models, images, y, specimen):
    folds = list(LeaveOneGroupOut().split(y, groups=specimen))
    held_out, figures = {}, {}
    for name, model in models.items():
        groups = {"groups": specimen} if name in ("pj and q by search", "default") else {}
        with config_context(enable_metadata_routing=True):
            fitted = model.fit(images, y, **groups).predict(images)
            held_out[name] = cross_val_predict(model, images, y, cv=folds, params=groups)
        figures[name] = {}
        for kind, estimate in (("in-sample", fitted), ("specimen left out", held_out[name])):
            figures[name][kind, "r"] = np.corrcoef(y, estimate)[0, 1]
            figures[name][kind, "error"] = root_mean_squared_error(y, estimate) / y.std()
    return pd.DataFrame(figures).T, held_out


# %%
# Your own images
# ---------------
# This part only reads the command line and a manifest, as a spreadsheet may have saved it.
parser = argparse.ArgumentParser(description="Run the paper's models, in-sample and held out.")
parser.add_argument("manifest", nargs="?", type=Path, help="a CSV file; default: simulated images")
parser.add_argument("--file", default="file", help="its column of paths, relative to itself")
parser.add_argument("--target", default="target", help="its column of values to predict")
parser.add_argument("--group", default="group", help="its column of specimens")
parser.add_argument("--where", help='keep only some rows, such as "magnification == 500"')
parser.add_argument("--log", action="store_true", help="fit the logarithm of the target")
parser.add_argument(
    "--decimal", default=".", choices=[".", ","], metavar="MARK", help="its decimal mark"
)
parser.add_argument("--encoding", default="utf-8-sig", help="its encoding, such as cp1252")
parser.add_argument("--plot", default="paper_method.png", help="where to save the figure")
options = parser.parse_args()


def read_cells():
    """Return every cell as text, so that specimens 1.1, 1.10 and NA stay what they are."""
    try:
        cells = pd.read_csv(
            options.manifest,
            sep=None,
            engine="python",
            encoding=options.encoding,
            header=None,  # or a row with too many cells would be shifted, not refused
            dtype=str,
            keep_default_na=False,
        )
    except UnicodeError:
        parser.error(
            f"{options.manifest} is not {options.encoding} text. Save it as CSV UTF-8, or give "
            "its --encoding, such as cp1252 or utf-16"
        )
    except (OSError, LookupError, ValueError, csv.Error) as error:
        parser.error(f"{options.manifest} is missing, empty or not a table with a header: {error}")
    cells = cells.fillna("").map(str.strip)
    cells = cells[cells.ne("").any(axis=1)]
    if len(cells) < 2:
        parser.error(f"{options.manifest} is empty: it needs a header and a row for each image")
    needed = {name.lower(): name for name in (options.file, options.target, options.group)}
    header = [needed.get(cell.lower(), cell) for cell in cells.iloc[0]]
    for name in needed.values():
        if header.count(name) != 1:
            problem = "more than one" if name in header else "no"
            parser.error(f"the manifest has {problem} column {name!r}; its first row is {header}")
    return cells[1:].set_axis(header, axis=1)


def as_numbers(column):
    """Return NaN for what is not a number, as for one with the other decimal mark."""
    swapped = column.str.translate(str.maketrans(",.", ".,"))
    return pd.to_numeric(swapped if options.decimal == "," else column, errors="coerce")


def is_missing(column):
    return column.str.lower().isin(["", "na", "n/a", "#n/a", "nan", "null"])


def as_numbers_if_they_are(column):
    numbers = as_numbers(column)
    merges_specimens = column.name == options.group and numbers.nunique() < column.nunique()
    is_numeric = (numbers.notna() | is_missing(column)).all()
    return numbers if is_numeric and not merges_specimens else column


def refuse(rows, cause):
    if len(rows):
        parser.error(f"{cause} in this row of the manifest:\n{rows.iloc[0].to_string()}")


def read_manifest():
    rows = read_cells()
    if options.where:
        try:
            kept = rows.apply(as_numbers_if_they_are).query(options.where).index
        except Exception as error:  # the expression can raise anything
            parser.error(f"--where {options.where!r} cannot be applied: {error}")
        print(f"--where keeps {len(kept)} of {len(rows)} rows.")
        rows = rows.loc[kept]
    missing = is_missing(rows[options.target])
    if missing.any():
        print(f"Left out {missing.sum()} rows with no {options.target}.")
    rows = rows[~missing]

    target = as_numbers(rows[options.target]).to_numpy(float)
    paths = rows[options.file].map(lambda name: options.manifest.parent / name)
    refuse(
        rows[~np.isfinite(target)],
        f"{options.target} is not a number with the decimal mark {options.decimal!r} "
        "(for decimal commas, give --decimal ,)",
    )
    refuse(rows[options.log & (target <= 0)], f"--log needs a positive {options.target}")
    refuse(rows[rows[options.group] == ""], f"{options.group} is blank")
    refuse(rows.loc[[not path.is_file() for path in paths]], "the file does not exist")
    refuse(rows[paths.duplicated()], "the file is listed for a second time")
    specimens = rows[options.group].factorize(sort=True)[0]
    return list(paths), np.log(target) if options.log else target, specimens


# %%
# The results
# -----------
if options.manifest:
    images, y, specimen = read_manifest()
    source, target_name = options.manifest.name, "ln " * options.log + options.target
else:
    data = make_fatigue_specimens(n_specimens=4, n_images=36, shape=(384, 384), random_state=0)
    images, y, specimen = list(data.images), np.log(data.rate), data.specimen
    source, target_name = "simulated specimens", "ln rate (mm/cycle)"
n_specimens = len(set(specimen))
if n_specimens < 3:
    parser.error(f"testing a search on unseen specimens needs 3 of them, not {n_specimens}")
if y.min() == y.max():
    parser.error(f"every image has the same {target_name}, so there is nothing to predict")

models = make_models(n_specimens)
figures, held_out = compare(models, images, y, specimen)
print(f"{target_name} from {len(y)} images of {n_specimens} specimens ({source})\n")
print(figures.round(2), "\n")
for name in ("q by least sigma", "pj and q by search"):
    chosen = models[name].best_params_.items()
    print(f"{name}:", ", ".join(f"{key.split('__')[-1]} = {value:.3g}" for key, value in chosen))

# %%
# Estimated against measured
# --------------------------
figure, axes = plt.subplots(2, 3, figsize=(11, 7.4), sharex=True, sharey=True, layout="constrained")
shown = [*PAPER_MODELS, "pj and q by search", "default"]
for ax, name in zip(axes.flat, shown, strict=True):
    ax.scatter(y, held_out[name], c=specimen, s=12)
    ax.axline((y.mean(), y.mean()), slope=1, color="grey", linewidth=1, zorder=0)
    ax.set_title(name)
figure.supxlabel(f"Measured {target_name}", parse_math=False)
figure.supylabel(f"Estimated {target_name}", parse_math=False)
figure.suptitle(f"Each specimen left out in turn, one colour each ({source})", parse_math=False)
figure.savefig(options.plot)
print(f"\nSaved {options.plot}")
