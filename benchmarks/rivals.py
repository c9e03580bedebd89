"""What our models are compared with: rival features, and the linear models that they are given."""

from functools import cache, partial
from pathlib import Path
from typing import get_args

import numpy as np
import tasks
from PIL import Image
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skfractal import FractalFeatures
from skfractal._images.resampling import resample
from skfractal.models._learner import Learner, kernel_values
from skfractal.models._views import Changes, Nuisance, views_for

ALPHAS = np.logspace(-3, 5, 17)
LDA = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.2)
GLCM_PROPERTIES = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation", "entropy")
PIXELS_AT_A_TIME = 2**17


def lbp_glcm_tones(images):
    """Local binary patterns at three radii, co-occurrences of 32 levels, and channels' tones."""
    rows = []
    for image in images:
        grey = np.asarray(Image.fromarray(image).convert("L"))
        rows.append(np.concatenate([*_patterns(grey), *_cooccurrences(grey), *_tones(image)]))
    return np.array(rows)


def _patterns(image):
    for radius in (1, 2, 3):
        codes = local_binary_pattern(image, 8 * radius, radius, method="uniform")
        yield np.bincount(codes.astype(int).ravel(), minlength=8 * radius + 2) / codes.size


def _cooccurrences(image):
    angles = np.arange(4) * np.pi / 4
    matrix = graycomatrix(image // 8, [1, 2, 4, 8], angles, 32, symmetric=True, normed=True)
    return [graycoprops(matrix, name).ravel() for name in GLCM_PROPERTIES]


def _tones(image):
    for channel in np.moveaxis(np.atleast_3d(image), 2, 0):
        yield [*np.quantile(channel, [0.05, 0.25, 0.5, 0.75, 0.95]), np.log(channel.std() + 1e-3)]


def resnet(images, precision="float32"):
    """The mean of the third stage of microsoft/resnet-50, on a stack of images at their size."""
    import torch

    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    dtype = getattr(torch, precision)
    network, step = _first_three_stages(dtype), max(PIXELS_AT_A_TIME // images[0].size, 1)
    rows = []
    with torch.inference_mode():
        for start in range(0, len(images), step):
            batch = torch.tensor(images[start : start + step])
            batch = batch.permute(0, 3, 1, 2) if batch.ndim == 4 else batch[:, None]
            batch = ((batch / 255 - mean) / spread).to(dtype, memory_format=torch.channels_last)
            rows.append(network(batch).float().mean(dim=(2, 3)).numpy())
    return np.concatenate(rows, dtype=float)


@cache
def _first_three_stages(dtype):
    import torch
    from transformers import ResNetModel

    torch.set_num_threads(1)
    model = ResNetModel.from_pretrained("microsoft/resnet-50")
    network = torch.nn.Sequential(model.embedder, *model.encoder.stages[:3]).eval()
    return network.to(dtype, memory_format=torch.channels_last)


def stored(folder, name, extract):
    """Return ``extract()``, from a folder if an earlier run has left it there."""
    if folder is None:
        return extract()
    path = Path(folder, f"{name}.npy")
    if not path.exists():
        np.save(path, extract())
    return np.load(path)


def views_of(images):
    """Yield each nuisance, and a function that makes one of our models' views of the images."""

    def make(view):
        top, bottom, left, right = np.rint(np.repeat(images.shape[1:3], 2) * view.tile).astype(int)
        return np.array([resample(image[top:bottom, left:right], view.zoom) for image in images])

    for kind, view in views_for(FractalFeatures().fit(images[:1]), get_args(Nuisance)):
        yield kind, partial(make, view)


def linear(task, table):
    """Return the predictions of the better of a ridge and, for labels, shrunk discriminants."""
    models = [RidgeCV(ALPHAS)] if tasks.is_regression(task) else [RidgeClassifierCV(ALPHAS), LDA]
    return _best(task, [_held_out(task, model, table, []) for model in models])


def with_views(task, table, views):
    """Return the predictions of the better of our own model and discriminants trained on views too.

    ``views`` holds a nuisance and a table for each view.
    """
    found = [np.concatenate([_our_model(task, table, views, *split) for split in task.splits])]
    if not tasks.is_regression(task):
        found.append(_held_out(task, LDA, table, [rows for _, rows in views]))
    return _best(task, found)


def _best(task, predictions):
    return min(predictions, key=partial(tasks.error, task))


def _held_out(task, model, table, copies):
    tables, pipeline = [table, *copies], make_pipeline(StandardScaler(), model)
    predicted = []
    for train, test in task.splits:
        pipeline.fit(np.vstack([t[train] for t in tables]), np.tile(task.y[train], len(tables)))
        predicted.append(pipeline.predict(table[test]))
    return np.concatenate(predicted)


def _our_model(task, table, views, train, test):
    """Fit as FractalClassifier and FractalRegressor do, to features that are not ours."""
    y, of_classes, changes = task.y[train], not tasks.is_regression(task), {}
    for kind in get_args(Nuisance):
        differences = [rows[train] - table[train] for of_view, rows in views if of_view == kind]
        images = np.tile(np.arange(len(train)), len(differences))
        changes[kind] = Changes(images, np.vstack(differences), 1 / len(views))
    targets = y[:, None] == np.unique(y) if of_classes else y[:, None]
    groups = None if task.groups is None else np.unique(task.groups[train], return_inverse=True)[1]
    learner = Learner(table[train], targets, np.ones(len(y)), changes)
    learnt = learner.learn(groups, None, drops_views=True, has_kernel=True)
    scores = table[test] @ learnt.coef.T + learnt.intercept
    scores += 0 if learnt.kernel is None else kernel_values(learnt.kernel, table[test])
    return np.unique(y)[scores.argmax(axis=1)] if of_classes else scores[:, 0]
