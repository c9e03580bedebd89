import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA

from skfractal import PCTransform

RNG = np.random.default_rng(0)
TABLE = RNG.normal(size=(30, 6)) * [9, 5, 3, 2, 1, 0.5] + 7


@pytest.mark.parametrize("n_components", [None, 2, 0.9])
@pytest.mark.parametrize("whiten", [False, True])
def test_on_a_plain_table_it_is_pca(n_components, whiten):
    ours = PCTransform(n_components, whiten=whiten)
    theirs = PCA(n_components, whiten=whiten, svd_solver="full")
    assert_allclose(ours.fit_transform(TABLE), theirs.fit_transform(TABLE), atol=1e-10)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("whiten", [False, True])
def test_the_inverse_gives_the_table_back(standardize, whiten):
    table = np.column_stack([TABLE, np.full(30, 0.1)])
    pct = PCTransform(standardize=standardize, whiten=whiten)
    assert_allclose(pct.inverse_transform(pct.fit_transform(table)), table)
    assert pct.n_components_ == 6


def test_standardizing_makes_units_irrelevant():
    pct = PCTransform(standardize=True)
    assert_allclose(pct.fit_transform(TABLE * np.logspace(-9, 9, 6)), pct.fit_transform(TABLE))


def test_small_components_are_kept_down_to_tol():
    rotation = np.linalg.qr(RNG.normal(size=(4, 4)))[0]
    table = RNG.normal(size=(200, 4)) * [1, 1e-4, 1e-7, 1e-10] @ rotation
    assert_allclose(np.sqrt(PCTransform().fit(table).explained_variance_), [1, 1e-4, 1e-7], 0.2)
    assert PCTransform(tol=1e-5).fit(table).n_components_ == 2


def test_the_rounding_of_float32_is_not_a_component():
    table = RNG.random((500, 2)) @ RNG.random((2, 9))
    assert PCTransform().fit(table.astype(np.float32)).n_components_ == 2


def test_whitening_a_wide_table_does_not_blow_up():
    pct = PCTransform(whiten=True, tol=0).fit(RNG.normal(size=(10, 40)))
    assert pct.n_components_ == 9
    assert np.abs(pct.transform(RNG.normal(size=(20, 40)))).max() < 5


@pytest.mark.parametrize("table", [np.zeros((5, 3)), 2 + 1e-15 * TABLE[:, 3:], np.ones((1, 3))])
def test_a_table_with_no_variation_gives_one_column_of_zeros(table):
    pct = PCTransform(standardize=True, whiten=True).fit(table)
    assert_array_equal(pct.transform(TABLE[:, :3]), np.zeros((30, 1)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("standardize", [False, True])
def test_the_rounding_of_a_large_column_does_not_drown_small_ones(standardize, dtype):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(100, 5)) * [0.1, 1e-3, 1e-3, 1e-3, 1e-3] + [1e5, 0, 0, 0, 0]
    table = np.column_stack([table, table[:, 1] - table[:, 2]]).astype(np.float32).astype(dtype)
    pct = PCTransform(standardize=standardize).fit(table)
    assert pct.n_components_ == 5
    assert_allclose(pct.inverse_transform(pct.transform(table)), table, rtol=0, atol=1e-8)


def test_a_column_that_was_constant_in_training_is_ignored():
    pct = PCTransform(whiten=True).fit(np.insert(TABLE, 2, 0.1, axis=1))
    assert_allclose(
        pct.transform(np.insert(TABLE, 2, 1e20, axis=1)),
        PCTransform(whiten=True).fit_transform(TABLE),
    )
