"""Our features beside a network's embeddings, against the embeddings alone, with one learner.

python benchmarks/embeddings.py DATA --store FOLDER
"""

import argparse
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
import rivals
import tasks
from sklearn.preprocessing import FunctionTransformer

from skfractal import FractalClassifier, FractalFeatures, FractalRegressor


@cache
def _dinov2():
    import torch
    from transformers import AutoModel

    torch.set_num_threads(1)
    return AutoModel.from_pretrained("facebook/dinov2-small").eval()


def dinov2(images):
    """The class token and the mean patch token of facebook/dinov2-small, at 224 × 224."""
    import torch

    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    rows = []
    with torch.inference_mode():
        for batch in torch.tensor(images).split(8):
            batch = batch.permute(0, 3, 1, 2) if batch.ndim == 4 else batch[:, None]
            batch = torch.nn.functional.interpolate(
                batch / 255, 224, mode="bicubic", antialias=True
            )
            tokens = _dinov2()((batch - mean) / spread).last_hidden_state
            rows.append(torch.hstack([tokens[:, 0], tokens[:, 1:].mean(dim=1)]).numpy())
    return np.concatenate(rows, dtype=float)


NETWORKS = {"DINOv2-small": dinov2, "ResNet-50": partial(rivals.resnet, precision="bfloat16")}


def embedded(data, store, network, image_set):
    embed = partial(NETWORKS[network], tasks.images_of(data, image_set))
    return rivals.stored(store, f"{network}-{image_set}", embed)


def error_on(task, table):
    """Fit our learner to a table, as it is fitted to what a union of extractors returns."""
    learner = FractalRegressor if tasks.is_regression(task) else FractalClassifier
    predicted = []
    for train, test in task.splits:
        groups = None if task.groups is None else task.groups[train]
        model = learner(FunctionTransformer()).fit(table[train], task.y[train], groups)
        predicted.append(model.predict(table[test]))
    return tasks.error(task, np.concatenate(predicted))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--store", help="a folder that keeps the embeddings between runs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    errors = {}
    for name, task in tasks.load(options.data).items():
        images = tasks.images_of(options.data, task.image_set)
        ours = FractalFeatures(extended=True).fit_transform(images)  # it learns nothing from them
        errors[name] = {}
        for network in NETWORKS:
            theirs = embedded(options.data, options.store, network, task.image_set)
            errors[name][network] = error_on(task, theirs)
            errors[name][f"{network} and ours"] = error_on(task, np.hstack([ours, theirs]))
    table = pd.DataFrame(errors)
    print(table.round(3).to_string())
    for network in NETWORKS:
        for title, kept in (("all tasks", table), ("without outex", table.drop(columns="outex"))):
            ratio = tasks.score(kept.loc[f"{network} and ours"], kept.loc[network])
            print(f"With ours, over {network} alone, {title}: {ratio:.2f}")


if __name__ == "__main__":
    main()
