"""The closed forms of the image models, against refitting from the rows themselves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge

from skfractal import FractalFeatures
from skfractal.models import _learner as learner
from skfractal.models import _views as views
from skfractal.models._learner import deal_folds, fit_kernel, kernel_values
from skfractal.models._linear_fits import Choice, LinearFits
from skfractal.models._views import Changes


def literal_scores(X, Y, weights, differences, their_weights, alpha, of_classes, new, noise):
    shares = weights / weights.sum()
    centre, target_means = shares @ X, shares @ Y
    if of_classes:
        means = np.array([np.average(X, axis=0, weights=shares * member) for member in Y.T])
        residuals, signal = X - Y @ means, means - centre
        explained = target_means @ signal**2
    else:
        residuals, signal = X - centre, ((Y - target_means).T * shares) @ (X - centre)
        explained = np.sum(signal**2, axis=0)
    matrix = (residuals.T * shares) @ residuals
    matrix += (differences.T * their_weights) @ differences / weights.sum()
    variance = matrix.diagonal() + 0.01
    relevance = explained / variance + 0.2 * np.mean(explained / variance)
    matrix += np.diag(variance * (alpha * np.exp(np.log(relevance).mean()) / relevance + 1e-4))
    slopes = np.linalg.solve(matrix, signal.T)
    if not of_classes:
        return (new - centre) @ slopes + target_means
    sizes = np.array(
        [shares[member > 0].sum() ** 2 / np.sum(shares[member > 0] ** 2) for member in Y.T]
    )
    level = (np.median(noise) / sizes - np.diag(signal @ slopes)) / 2
    return (new - centre) @ slopes + level


@given(st.integers(0, 999), st.integers(1, 50), st.booleans(), st.sampled_from([None, 0, 3]))
def test_a_fold_and_its_views_are_left_out_exactly(seed, n_features, of_classes, fold):
    rng = np.random.default_rng(seed)
    X, weights, folds = (
        rng.normal(size=(30, n_features)),
        rng.uniform(0.2, 3, 30),
        np.arange(30) % 5,
    )
    Y = np.eye(3)[np.arange(30) % 3] if of_classes else rng.normal(size=(30, 2))
    zoom = Changes(rng.integers(30, size=40), rng.normal(size=(40, n_features)), 0.3)
    changes = {"zoom": zoom, "tilt": zoom._replace(weight=9.0)}
    line = LinearFits(X, Y, weights, folds, changes, of_classes=of_classes).fit(
        Choice(("zoom",), 0.1), fold
    )

    kept = folds != fold
    seen = kept[zoom.images]
    of_views = zoom.differences[seen], 0.3 * weights[zoom.images[seen]]
    expected = literal_scores(
        X[kept], Y[kept], weights[kept], *of_views, 0.1, of_classes, X, line.distances
    )
    assert_allclose(X @ line.slopes + line.offsets, expected, atol=1e-3)


def test_the_kernel_is_scikit_learns():
    rng = np.random.default_rng(0)
    X, y, new = rng.normal(size=(50, 4)), rng.normal(size=(50, 2)), rng.normal(size=(300, 4))
    weights, metric = rng.uniform(0.5, 1.5, 50), np.array([1, 2, 0, 0.5])
    gamma = 0.5 / np.average(np.sum((X * metric) ** 2, axis=1), weights=weights)
    mean = np.average(y, axis=0, weights=weights)
    theirs = KernelRidge(0.02, kernel="rbf", gamma=gamma).fit(X * metric, y - mean, weights)
    found = kernel_values(fit_kernel(X, y, weights, metric, (0.5, 0.02)), new)
    assert_allclose(found, theirs.predict(new * metric) + mean, atol=1e-3)


def test_folds_keep_groups_whole_and_share_out_each_class():
    groups = np.random.default_rng(0).permutation(np.arange(60) // 3)
    classes = groups % 4
    folds = deal_folds(groups, classes, np.random.default_rng(1).random(60))
    assert len(set(zip(groups, folds, strict=True))) == 20
    assert len(set(zip(classes, folds, strict=True))) == 20


def test_large_sets_are_sampled_evenly(monkeypatch):
    monkeypatch.setattr(views, "MOST_IMAGES_A_VIEW", 5)
    monkeypatch.setattr(learner, "MOST_EXAMPLES", 12)
    monkeypatch.setattr(learner, "ROOM_FOR_VIEWS", 15)
    images = list(np.random.default_rng(0).random((20, 48, 48)))
    extractor = FractalFeatures(octaves=1)
    table = extractor.fit_transform(images)
    changes = views.measure_changes(extractor, images, np.arange(20), table, ("zoom", "tilt"))
    assert [len(found.images) for found in changes.values()] == [15, 10]
    assert [found.weight for found in changes.values()] == pytest.approx([20 / 25] * 2)

    learning = learner.Learner(
        table, np.eye(2, dtype=bool)[np.arange(20) // 10], np.ones(20), changes
    )
    kernel = learning.learn(None, 0.1, drops_views=False, has_kernel=True).kernel
    assert len(kernel["examples"]) == 15
