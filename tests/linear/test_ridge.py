import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.preprocessing import StandardScaler, scale

from skfractal import GroupRidgeCV
from skfractal.linear._ridge import RidgePath

ALPHAS = [0.001, 1, 30, 1e4]


@pytest.mark.parametrize("n_columns", [4, 60])
@pytest.mark.parametrize("groups", [None, np.repeat(["x", "a", "b", "c"], [1, 2, 7, 20])])
def test_the_closed_form_equals_refitting_without_each_group(groups, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, n_columns)) * rng.lognormal(size=n_columns) + 3
    y = X[:, 0] + rng.normal(size=30)
    folds = list(LeaveOneGroupOut().split(X, y, np.arange(30) if groups is None else groups))
    errors = [
        np.mean((y - cross_val_predict(Ridge(a), scale(X), y, cv=folds)) ** 2) for a in ALPHAS
    ]

    model = GroupRidgeCV(ALPHAS).fit(X, y, groups)
    assert_allclose(model.held_out_errors_, errors, rtol=1e-6)
    assert model.alpha_ == ALPHAS[np.argmin(errors)]
    assert_allclose(model.predict(X), Ridge(model.alpha_).fit(scale(X), y).predict(scale(X)))


def test_features_that_only_tell_specimens_apart_are_seen_through():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(10), 8)
    X = rng.normal(size=(10, 30))[groups] + 0.01 * rng.normal(size=(80, 30))
    y = rng.normal(size=10)[groups]
    assert GroupRidgeCV().fit(X, y).held_out_errors_.min() < 0.01 * y.var()
    assert GroupRidgeCV().fit(X, y, groups).held_out_errors_.min() > 0.5 * y.var()


@pytest.mark.parametrize(("groups", "cause"), [([1, 2], "3 labels"), (["a", None, "b"], "row 1")])
def test_bad_groups_are_named(groups, cause):
    with pytest.raises(ValueError, match=cause):
        GroupRidgeCV().fit(np.eye(3), [1, 2, 3], groups)


def table(n, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_columns)) + 3
    return X, X[:, :1] * [1, 1000] + rng.normal(size=(n, 2)) * [3, 1], rng.uniform(0.2, 3, n)


@pytest.mark.parametrize(
    ("sizes", "n_columns"),
    [
        ([1, 1, 2, 5, 4, 9], 40),  # wide
        ([70, 80, 90], 12),  # large groups only
        ([70, 66], 1),
        ([100, 30, 26, 24, 13, 3, 1], 12),  # every way of solving at once
        ([14] * 8, 30),  # iterations that run out
    ],
)
def test_weighted_residuals_of_several_outputs_equal_refitting(sizes, n_columns):
    groups = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    X, y, weights = table(len(groups), n_columns)
    if n_columns > 3:
        X[:, 1], X[:, 2], X[:, 3] = X[:, 0], 7, groups == 1  # a copy, a constant, a group's own
    X -= np.average(X, axis=0, weights=weights)
    path = RidgePath(X.copy(), y, np.array(ALPHAS), weights)
    found = path.held_out_residuals(groups)
    for index, alpha in enumerate(ALPHAS):
        ridge = Ridge(alpha, solver="svd")
        for train, test in LeaveOneGroupOut().split(X, groups=groups):
            expected = y[test] - ridge.fit(X[train], y[train], weights[train]).predict(X[test])
            assert_allclose(found[test, index], expected, atol=1e-6 * np.abs(expected).max())
        fitted = X @ path.coefficients(index) + np.average(y, axis=0, weights=weights)
        assert_allclose(fitted, ridge.fit(X, y, weights).predict(X), rtol=1e-6)


def test_each_output_is_fitted_as_if_alone():
    X, y, weights = table(40, 8)
    groups = np.arange(40) // 8
    together = GroupRidgeCV().fit(X, y, groups, weights)
    assert together.alpha_[0] > together.alpha_[1]
    scaled = StandardScaler().fit(X, sample_weight=weights).transform(X)
    for j in range(2):
        alone = GroupRidgeCV().fit(X, y[:, j], groups, weights)
        assert_allclose(together.held_out_errors_[:, j], alone.held_out_errors_)
        expected = Ridge(alone.alpha_).fit(scaled, y[:, j], weights).predict(scaled)
        assert_allclose(together.predict(X)[:, j], expected)


@pytest.mark.parametrize("grouped", [False, True])
def test_whole_weights_are_repeats_and_their_unit_does_not_matter(grouped):
    X, y, _ = table(30, 50)
    weights, groups = np.arange(30) % 4, np.arange(30) // 6
    weights[:6] = 0
    rows = np.repeat(np.arange(30), weights)
    repeated = GroupRidgeCV().fit(X[rows], y[rows], groups[rows] if grouped else None)
    for unit in (1, 1e8):
        weighted = GroupRidgeCV().fit(X, y, groups if grouped else None, weights * unit)
        assert_allclose(weighted.held_out_errors_, repeated.held_out_errors_, rtol=1e-6)
        assert_allclose(weighted.predict(X), repeated.predict(X), rtol=1e-6)


@pytest.mark.parametrize(
    ("sizes", "one_value_each"),
    [([20, 1], False), ([1, 20], True), ([10, 11], True), ([21], False)],
)
def test_groups_that_say_nothing_of_the_penalty_give_way_to_rows(sizes, one_value_each):
    X, y, _ = table(21, 5)
    groups = np.repeat(range(len(sizes)), sizes)
    y = 100.0 * groups if one_value_each else y[:, 0]
    assert_allclose(GroupRidgeCV().fit(X, y, groups).coef_, GroupRidgeCV().fit(X, y).coef_)


def test_one_target_value_a_specimen_is_learnt():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(12), 6)
    y = rng.permutation(np.linspace(-2, 2, 12))[groups]
    X = np.outer(y, np.ones(20)) + rng.normal(size=(12, 20))[groups] + rng.normal(size=(72, 20))
    assert GroupRidgeCV().fit(X[:48], y[:48], groups[:48]).score(X[48:], y[48:]) > 0.6


@pytest.mark.parametrize("n", [1, 5])
def test_with_nothing_to_learn_from_the_mean_is_predicted(n):
    model = GroupRidgeCV().fit(np.full((n, 3), 0.1), np.arange(n) + 2)
    assert_allclose(model.predict([[5, 6, 7]]), (n + 3) / 2)


@pytest.mark.parametrize(
    ("weights", "cause"), [([1, -1, 1], "row 1"), ([0, 0, 0], "zero"), ([1, 1], "shape")]
)
def test_bad_weights_are_named(weights, cause):
    with pytest.raises(ValueError, match=cause):
        GroupRidgeCV().fit(np.eye(3), [1, 2, 3], sample_weight=weights)


@pytest.mark.parametrize(("dtype", "flicker"), [(np.float32, 2.4e-7), (np.float64, 1e-13)])
def test_a_column_that_only_flickers_by_rounding_is_constant(dtype, flicker):
    X, y, _ = table(30, 3)
    X[:, 2] = 2 + flicker * (np.arange(30) % 2)
    model = GroupRidgeCV().fit(X.astype(dtype), y[:, 0])
    assert_allclose(model.predict([[3, 3, 1.9]]), model.predict([[3, 3, 2]]))
