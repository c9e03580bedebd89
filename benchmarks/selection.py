"""Classify real images with the paper's pipeline, with and without the selector.

    python benchmarks/selection.py DATA

The first split of each task is scored. pj and q are searched on the training images alone.
"""

import sys

import numpy as np
from harness import print_header, print_row
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline
from tasks import images_of, load

import skfractal as sf

GRID = {"features__counts__pj": [1.5, 3.5], "features__f__q": [15 / 14, 3]}


def paper_pipeline(selector):
    counts, fluctuations = sf.BoxCountingFeatures(), sf.MultifractalFluctuations()
    parts = [("counts", counts), ("dq", sf.GeneralizedDimensions()), ("f", fluctuations)]
    steps = [
        ("features", FeatureUnion(parts)),
        ("pct", sf.PCTransform(standardize=True)),
        ("select", selector),
        ("model", LogisticRegression(max_iter=1000)),
    ]
    return Pipeline(steps)


def main(data):
    tasks = load(data)
    print_header("task", "selector", "columns", "accuracy")
    for name in ("eurosat", "defects"):
        task = tasks[name]
        images, (train, test) = images_of(data, task.image_set), task.splits[0]
        for criterion in (None, "bic", "aicc"):
            selector = criterion and sf.SequentialBackwardSelector(criterion=criterion)
            search = GridSearchCV(paper_pipeline(selector), GRID, cv=3)
            search.fit(images[train], task.y[train])
            columns = np.shape(search.best_estimator_["model"].coef_)[1]
            accuracy = search.score(images[test], task.y[test])
            print_row(name, criterion or "none", columns, f"{accuracy:.2f}")


if __name__ == "__main__":
    main(sys.argv[1])
