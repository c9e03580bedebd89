import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import stdtr
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import Pipeline, make_pipeline

from skfractal import PCTransform, SequentialBackwardSelector

CRITERIA = ["bic", "aicc", "sigma", "pvalue", "cv"]


def least_squares(X, y):
    """The intercept and coefficients, the RSS, and the coefficients' p-values."""
    design = np.column_stack([np.ones(len(y)), X])
    inverse = np.linalg.pinv(design)
    beta = inverse @ y
    rss, dof = ((y - design @ beta) ** 2).sum(), len(y) - design.shape[1]
    t = beta / np.sqrt(rss / dof * (inverse**2).sum(axis=1))
    return beta, rss, 2 * stdtr(dof, -np.abs(t[1:]))


def backward_path(X, y):
    """The columns left at each size, from none to all, by refitting without each in turn."""
    path = [list(range(X.shape[1]))]
    while path[0]:
        rests = [[j for j in path[0] if j != dropped] for dropped in path[0]]
        path.insert(0, min(rests, key=lambda rest: least_squares(X[:, rest], y)[1]))
    return path


def problem(seed, n=40, k=7):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, k)) @ rng.normal(size=(k, k)) * rng.lognormal(size=k) + 5
    return X, X[:, :3] @ rng.normal(size=3) + rng.normal(size=n)


@given(st.integers(0, 10_000), st.integers(16, 60), st.integers(1, 7))
def test_elimination_follows_the_definition(seed, n, size):
    X, y = problem(seed, n)
    path = backward_path(X, y)
    selector = SequentialBackwardSelector(size).fit(X, y)
    assert [sorted(selector.elimination_order_[7 - k :]) for k in range(8)] == path
    assert list(selector.get_support(indices=True)) == path[size]
    beta, rss, pvalues = least_squares(X[:, path[size]], y)
    assert_allclose([selector.intercept_, *selector.coef_], beta, rtol=1e-6)
    assert_allclose(selector.pvalues_, pvalues, rtol=1e-6)
    assert_allclose(selector.sigma_, np.sqrt(rss / (n - size - 1)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("criterion", CRITERIA[:4])
def test_each_criterion_follows_its_formula(criterion, seed):
    X, y = problem(seed)
    fits = [least_squares(X[:, columns], y) for columns in backward_path(X, y)]
    n, k, rss = len(y), np.arange(8), np.array([fit[1] for fit in fits])
    p = k + 2
    expected = {
        "sigma": np.sqrt(rss / (n - k - 1)),
        "bic": n * np.log(rss / n) + p * np.log(n),
        "aicc": n * np.log(rss / n) + 2 * p + 2 * p * (p + 1) / (n - p - 1),
        "pvalue": np.array([fit[2].max(initial=0) for fit in fits]),
    }[criterion]
    selector = SequentialBackwardSelector(criterion=criterion).fit(X, y)
    assert_allclose(selector.criterion_values_, expected, rtol=1e-6)
    best = k[expected <= 0.05].max() if criterion == "pvalue" else expected.argmin()
    assert selector.support_.sum() == best


def held_out_errors(X, y, splits):
    errors = np.zeros((len(y), X.shape[1] + 1))
    for train, test in splits:
        for k, columns in enumerate(backward_path(X[train], y[train])):
            beta = least_squares(X[train][:, columns], y[train])[0]
            errors[test, k] = y[test] - beta[0] - X[test][:, columns] @ beta[1:]
    return (errors**2).mean(axis=0)


def test_cv_eliminates_again_inside_each_fold_and_takes_a_generator():
    X, y = problem(0)
    selector = SequentialBackwardSelector(criterion="cv", cv=KFold(4).split(X)).fit(X, y)
    assert_allclose(selector.criterion_values_, held_out_errors(X, y, KFold(4).split(X)))
    with pytest.raises(ValueError, match="pass a list"):
        selector.fit(X, y)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [5, GroupKFold(4)])
def test_no_specimen_is_on_both_sides(cv, routing):
    X, y = problem(1)
    groups = np.array(list("abcd") * 10)
    selector = SequentialBackwardSelector(criterion="cv", cv=cv)
    pipeline = Pipeline([("select", selector), ("model", LinearRegression())])
    with config_context(enable_metadata_routing=routing):
        pipeline.fit(X, y, **{"groups" if routing else "select__groups": groups})
        search = GridSearchCV(pipeline, {"select__alpha": [0.1]}, cv=GroupKFold(4))
        search.set_params(estimator__select__cv=3)
        search.fit(X, y, groups=groups, **({} if routing else {"select__groups": groups}))
    expected = held_out_errors(X, y, GroupKFold(4).split(X, y, groups))
    assert_allclose(selector.criterion_values_, expected)
    expected = held_out_errors(X, y, GroupKFold(3).split(X, y, groups))
    assert_allclose(search.best_estimator_["select"].criterion_values_, expected)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_perfect_fit_keeps_exactly_its_columns(criterion):
    X = np.random.default_rng(0).normal(size=(30, 6))
    for given_columns in (X[:, :3], X):
        selector = SequentialBackwardSelector(criterion=criterion)
        selector.fit(given_columns, X[:, :3].sum(axis=1))
        assert_array_equal(selector.get_support(indices=True), [0, 1, 2])


def test_asking_for_more_columns_than_there_are():
    X, y = problem(0, k=3)
    assert SequentialBackwardSelector(3).fit(X, y).support_.all()
    assert SequentialBackwardSelector(4, allow_fewer=True).fit(X, y).support_.all()
    with pytest.raises(ValueError, match="is 4, but X has 3"):
        SequentialBackwardSelector(4).fit(X, y)


def test_copies_and_constants_are_never_kept_and_units_do_not_matter():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 50))
    X = np.column_stack([np.full(50, 0.1), a * 1e150, a * 1e150, b * 1e-150, np.zeros(50)])
    for selector in (SequentialBackwardSelector(), SequentialBackwardSelector(4)):
        selector.fit(X, a + b + 0.1 * noise)
        assert_array_equal(selector.get_support(indices=True), [1, 3])
        assert sorted(selector.elimination_order_) == list(range(5))


@pytest.mark.parametrize("whiten", [False, True])
def test_pure_noise_keeps_few_components(whiten):
    kept = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        steps = make_pipeline(PCTransform(whiten=whiten), SequentialBackwardSelector())
        selector = steps.fit(rng.normal(size=(36, 67)), rng.normal(size=36))[-1]
        kept.append(selector.support_.sum())
    assert np.median(kept) <= 4


@pytest.mark.parametrize(
    ("parameters", "start"),
    [
        ({}, 10),
        ({"max_start": "all"}, 18),
        ({"max_start": 4}, 4),
        ({"n_features_to_select": 2}, 18),
    ],
)
def test_the_set_that_elimination_starts_from(parameters, start):
    X, y = problem(0, n=20, k=50)
    assert len(SequentialBackwardSelector(**parameters).fit(X, y).criterion_values_) == start + 1


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("constant", ["X", "y"])
def test_with_no_informative_column_the_mean_is_predicted(constant, criterion):
    X, y = problem(0)
    X, y = (X * 0, y) if constant == "X" else (X, y * 0 + 0.1)
    model = make_pipeline(SequentialBackwardSelector(criterion=criterion), LinearRegression())
    assert_allclose(model.fit(X, y).predict(X + 1), y.mean())
    assert not model[0].get_support().any()
    assert list(model[0].get_feature_names_out()) == ["none"]
    assert model[0].inverse_transform(model[0].transform(X)).shape == X.shape


def wide(seed, shape=(60, 200), weights=(2, 1.5, 1), noise=0.3):
    """A table whose last columns make y."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape)
    return X, X[:, shape[1] - len(weights) :] @ weights + noise * rng.normal(size=shape[0])


@pytest.mark.parametrize(
    "parameters",
    [
        *({"criterion": criterion} for criterion in CRITERIA),
        {"n_features_to_select": 10},
        {"max_start": 5},
        {"max_start": "all", "criterion": "sigma"},
    ],
    ids=str,
)
def test_the_true_columns_of_a_wide_table_are_kept(parameters):
    selector = SequentialBackwardSelector(**parameters)
    assert all(selector.fit(*wide(seed)).support_[-3:].all() for seed in range(20))


@pytest.mark.parametrize("shape", [(60, 200), (36, 34), (20, 1000)])
def test_the_criterion_pays_for_the_search(shape):
    selector = SequentialBackwardSelector()
    kept = [selector.fit(*wide(seed, shape, weights=[])).support_.sum() for seed in range(20)]
    assert np.median(kept) <= 1


def test_bic_charges_ln_p_after_a_screen():
    X, y = wide(0)
    selector = SequentialBackwardSelector().fit(X, y)
    rss = least_squares(X[:, -3:], y)[1]
    expected = 60 * np.log(rss / 60) + 5 * np.log(60) + 3 * np.log(200)
    assert_allclose(selector.criterion_values_[3], expected)


def test_any_one_of_many_correlated_columns_is_found():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 150)).cumsum(axis=1) * rng.lognormal(0, 3, size=150)
    for j in range(0, 150, 7):
        y = X[:, j] / X[:, j].std() + 0.01 * rng.normal(size=50)
        assert SequentialBackwardSelector().fit(X, y).support_[j]


def test_columns_that_only_matter_together_are_found():
    for seed in range(10):
        X, noise = wide(seed, (60, 50), weights=[])
        X[:, -1] = X[:, -2] + 0.1 * X[:, -1]
        selector = SequentialBackwardSelector().fit(X, X[:, -1] - X[:, -2] + 0.01 * noise)
        assert selector.support_[-2:].all()


@pytest.mark.parametrize(("shape", "noise"), [((20, 12), 0.1), ((5, 3), 0)])
def test_more_true_columns_than_half_the_rows_are_all_kept(shape, noise):
    X, y = wide(0, shape, np.ones(shape[1]), noise)
    assert SequentialBackwardSelector().fit(X, y).support_.all()


def mixtures(seed, offset=0):
    rng = np.random.default_rng(seed)
    sources = rng.normal(size=(60, 4))
    X = np.column_stack([sources + offset, (sources + offset) @ rng.normal(size=(4, 20))])
    return X, sources.sum(axis=1) + 0.3 * rng.normal(size=60)


def test_of_dependent_columns_the_one_that_makes_y_is_kept():
    X, _ = mixtures(0)
    for j in range(24):
        assert list(SequentialBackwardSelector().fit(X, X[:, j]).get_support(indices=True)) == [j]


@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("widened", [False, True])
def test_the_rounding_of_float32_is_not_independence(widened, offset):
    for seed in range(30):
        X, y = mixtures(seed, offset)
        X = X.astype(np.float32).astype(np.float64 if widened else np.float32)
        for selector in (SequentialBackwardSelector(), SequentialBackwardSelector(10)):
            assert len(selector.fit(X, y).criterion_values_) == 5
            assert np.abs(selector.coef_).max() < 1e3


def test_large_counts_are_exact_though_they_fit_in_float32():
    steps = np.random.default_rng(0).integers(2, size=(40, 2))
    selector = SequentialBackwardSelector().fit(steps + 1.6e7, steps[:, 1])
    assert list(selector.get_support(indices=True)) == [1]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_fit_that_is_perfect_in_float32_keeps_exactly_its_columns(criterion):
    for seed in range(10):
        X, y = wide(seed, (40, 12), noise=0)
        selector = SequentialBackwardSelector(criterion=criterion)
        assert selector.fit(X.astype(np.float32), y.astype(np.float32)).support_.sum() == 3


def test_one_poor_fold_does_not_cap_the_size_for_cv():
    X, noise = wide(0, (40, 2), weights=[])
    X[8:, 1] = 0  # constant once the first fold is left out
    X[:8, 1] *= 0.1
    splits = [*KFold(5).split(X), (np.arange(1, 40, 2), np.arange(0, 40, 2))]
    selector = SequentialBackwardSelector(criterion="cv", cv=splits)
    assert selector.fit(X, X.sum(axis=1) + 0.001 * noise).support_.all()
