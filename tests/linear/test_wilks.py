"""Selection for classes and for several targets, against refitting every model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline, make_union

import skfractal as sf
from skfractal import SequentialBackwardSelector
from skfractal.datasets import make_fbm_surface
from skfractal.linear._elimination import wilks_pvalues

CRITERIA = ["bic", "aicc", "sigma", "pvalue", "cv"]


def residuals(X, Y, train=slice(None), test=slice(None)):
    design = np.column_stack([np.ones(len(Y)), X])
    return Y[test] - design[test] @ np.linalg.lstsq(design[train], Y[train], rcond=None)[0]


def det_e(X, Y):
    left = residuals(X, Y)
    return np.linalg.det(left.T @ left)


def backward_path(columns, judge):
    path = [list(columns)]
    while path[0]:
        path.insert(0, min(([j for j in path[0] if j != i] for i in path[0]), key=judge))
    return path


def partial_pvalues(X, Y):
    (n, k), m = X.shape, Y.shape[1]
    ratios = np.array([det_e(np.delete(X, j, axis=1), Y) / det_e(X, Y) for j in range(k)])
    return stats.f.sf((ratios - 1) * (n - k - m) / m, m, n - k - m)


def problem(seed, m, as_classes, n=48, p=6):
    """Return X, y as it is given, and y as a table."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) @ rng.normal(size=(p, p)) * rng.lognormal(size=p) + 5
    if not as_classes:
        Y = (X[:, :3] @ rng.normal(size=(3, m)) + rng.normal(size=(n, m))) * rng.lognormal(0, 3, m)
        return X, Y, Y
    y = np.arange(n) % (m + 1)
    X[:, :3] += rng.normal(size=(m + 1, 3))[y]
    return X, y, np.eye(m + 1)[y][:, 1:]


@given(st.integers(0, 10_000), st.integers(1, 4), st.integers(20, 70))
def test_classes_follow_stepwise_discriminant_analysis(seed, m, n):
    X, y, _ = problem(seed, m, True, n)
    within = X - np.array([X[y == label].mean(axis=0) for label in range(m + 1)])[y]
    total = X - X.mean(axis=0)

    def wilks(kept):
        w, t = within[:, kept], total[:, kept]
        return np.linalg.det(w.T @ w) / np.linalg.det(t.T @ t)

    order = SequentialBackwardSelector(3).fit(X, y).elimination_order_
    assert [sorted(order[6 - k :]) for k in range(7)] == backward_path(range(6), wilks)


@pytest.mark.parametrize("as_classes", [False, True])
@pytest.mark.parametrize("m", [2, 4])
@pytest.mark.parametrize("criterion", CRITERIA[:4])
def test_each_criterion_follows_its_formula(criterion, m, as_classes):
    X, y, Y = problem(m, m, as_classes)
    path = backward_path(range(6), lambda kept: det_e(X[:, kept], Y))
    n, k, dets = len(y), np.arange(7), np.array([det_e(X[:, kept], Y) for kept in path])
    misfit, parameters = n * np.log(dets / n**m), m * (k + 1) + m * (m + 1) / 2
    expected = {
        "sigma": np.sqrt(dets ** (1 / m) / (n - k - 1)),
        "bic": misfit + parameters * np.log(n),
        "aicc": misfit + 2 * parameters * n / (n - k - m - 2),
        "pvalue": [partial_pvalues(X[:, kept], Y).max(initial=0) for kept in path],
    }[criterion]
    selector = SequentialBackwardSelector(criterion=criterion).fit(X, y)
    assert_allclose(selector.criterion_values_, expected, rtol=1e-6)
    kept = selector.transform(X)
    assert list(selector.get_support(indices=True)) == path[kept.shape[1]]
    assert_allclose(selector.pvalues_, partial_pvalues(kept, Y), rtol=1e-6)
    assert_allclose(kept @ selector.coef_.T + selector.intercept_, Y - residuals(kept, Y))


@pytest.mark.parametrize("as_classes", [False, True])
def test_cv_judges_held_out_residuals_alike(as_classes):
    X, y, Y = problem(0, 3, as_classes)
    errors = np.zeros((7, *Y.shape))
    for train, test in KFold(4).split(X):
        path = backward_path(range(6), lambda kept, rows=train: det_e(X[rows][:, kept], Y[rows]))
        errors[:, test] = [residuals(X[:, kept], Y, train, test) for kept in path]
    expected = np.linalg.det(errors.swapaxes(1, 2) @ errors / len(y)) ** (1 / 3)
    selector = SequentialBackwardSelector(criterion="cv", cv=KFold(4)).fit(X, y)
    assert_allclose(selector.criterion_values_, expected)


@pytest.mark.parametrize(("m", "d"), [(1, 2), (2, 1), (2, 3), (4, 5)])
def test_pvalues_of_noise_are_uniform(m, d):
    rng = np.random.default_rng(0)
    tables = [(rng.normal(size=(20, d)), rng.normal(size=(20, m))) for _ in range(500)]
    lambdas = np.array([det_e(X, Y) / det_e(X[:, :0], Y) for X, Y in tables])
    assert stats.kstest(wilks_pvalues(lambdas, m, d, 19 - d), "uniform").pvalue > 0.01


def middle_class_stands_out(n=300, p=40):
    y, X = np.arange(n) % 3, np.random.default_rng(0).normal(size=(n, p))
    X[y == 1, 5] += 3
    return X, y


@pytest.mark.parametrize("criterion", CRITERIA)
def test_neither_the_names_nor_the_order_of_classes_matter(criterion):
    X, y = middle_class_stands_out()
    X, y = X[np.argsort(y)], np.sort(y)
    selector = SequentialBackwardSelector(criterion=criterion)
    expected = selector.fit(X, y).criterion_values_
    assert selector.elimination_order_[-1] == 5
    assert criterion != "bic" or selector.support_.sum() == 1
    names, spaced = np.array(["b", "c", "a"])[y], pd.Categorical(np.array([7.5, 2, 30])[y])
    forms = [y + 1, (y + 1) % 3, y.astype(object), y.astype(np.uint8)[:, None], list(names)]
    forms += [pd.Series(y, dtype="Int64"), pd.Series(names), pl.Series(names, dtype=pl.Categorical)]
    for labels in [*forms, spaced, pd.DataFrame({"kind": spaced})]:
        assert_allclose(selector.fit(X, labels).criterion_values_, expected, rtol=1e-7)
        assert len(selector.classes_) == 3


@pytest.mark.parametrize(
    ("y", "target", "classes"),
    [
        ([0, 1, 3] * 4, "auto", None),
        ([2, 3, 4] * 4, "auto", None),
        ([0.0, 1.0, 2.0] * 4, "auto", None),
        (range(12), "auto", None),
        ([True, False] * 6, "auto", [False, True]),
        ([0, 1, 2] * 4, "numbers", None),
        ([0.5, 9, 2] * 4, "classes", [0.5, 2, 9]),
    ],
)
def test_what_counts_as_classes(y, target, classes):
    selector = SequentialBackwardSelector(target=target).fit(np.eye(12)[:, :3], list(y))
    assert_array_equal(selector.classes_, classes)


@pytest.mark.parametrize("criterion", CRITERIA[:4])
def test_two_classes_are_a_regression_on_0_and_1(criterion):
    X, y, _ = problem(0, 1, True)
    numbers = SequentialBackwardSelector(criterion=criterion).fit(X, y.astype(float))
    classes = SequentialBackwardSelector(criterion=criterion).fit(X, np.array(["a", "b"])[y])
    assert_allclose(classes.criterion_values_, numbers.criterion_values_)
    assert_allclose(classes.coef_, numbers.coef_)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_repeated_and_constant_targets_add_nothing(criterion):
    X, Y, _ = problem(0, 2, False)
    more = np.column_stack([Y, Y @ [1, -2], np.full(len(Y), 3.0), np.zeros(len(Y))])
    selector = SequentialBackwardSelector(criterion=criterion)
    expected = selector.fit(X, Y).pvalues_
    assert_allclose(selector.fit(X, more).pvalues_, expected, rtol=1e-6)
    assert_allclose(
        selector.coef_, LinearRegression().fit(selector.transform(X), more).coef_, atol=1e-9
    )


@pytest.mark.parametrize("criterion", ["bic", "pvalue", "cv"])
def test_a_target_that_is_fitted_perfectly_does_not_hide_another(criterion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 8))
    Y = np.column_stack([X[:, 2], X[:, 6] + 0.3 * rng.normal(size=80)])
    selector = SequentialBackwardSelector(criterion=criterion, alpha=0.001).fit(X, Y)
    assert selector.support_[[2, 6]].all()
    assert selector.support_.sum() <= 2 + (criterion == "cv")  # which often keeps one too many


def test_a_wide_table_keeps_what_tells_the_classes_and_no_noise():
    y, found, false = np.arange(60) % 4, [], []
    for seed in range(20):
        X = np.random.default_rng(seed).normal(size=(60, 200))
        false.append(SequentialBackwardSelector().fit(X, y).support_.sum())
        X[:, -3:] += 3 * np.eye(4)[y, :3]
        found.append(SequentialBackwardSelector().fit(X, y).support_[-3:].all())
    assert all(found)
    assert np.median(false) == 0


@pytest.mark.parametrize("criterion", CRITERIA)
def test_one_class_keeps_nothing_and_a_class_for_each_row_is_refused(criterion):
    X, selector = problem(0, 1, True, n=10)[0], SequentialBackwardSelector(criterion=criterion)
    assert not selector.fit(X, ["a"] * 10).support_.any()
    with pytest.raises(ValueError, match="too many classes"):
        selector.fit(X, list("abcdefghij"))


@pytest.mark.parametrize("gap", [None, np.nan, np.inf])
@pytest.mark.parametrize("label", ["a", 1])
def test_a_missing_label_is_refused(label, gap):
    with pytest.raises(ValueError, match="contains"):
        SequentialBackwardSelector().fit(np.eye(4), np.array([label] * 3 + [gap], dtype=object))


def test_the_papers_pipeline_classifies_in_a_search():
    y = np.array(["medium", "rough", "smooth"] * 12)
    hurst = {"rough": 0.2, "medium": 0.5, "smooth": 0.8}
    images = [make_fbm_surface((48, 48), hurst[label], seed) for seed, label in enumerate(y)]
    images = [(255 * (z - z.min()) / np.ptp(z)).astype(np.uint8) for z in images]
    steps = [
        ("features", make_union(sf.BoxCountingFeatures(), sf.MultifractalFluctuations())),
        ("pct", sf.PCTransform(standardize=True)),
        ("select", SequentialBackwardSelector()),
        ("model", LogisticRegression()),
    ]
    grid = {
        "features__boxcountingfeatures__pj": [1, 2.5],
        "features__multifractalfluctuations__q": [0, 2],
    }
    assert GridSearchCV(Pipeline(steps), grid, cv=3).fit(images, y).best_score_ > 0.7
