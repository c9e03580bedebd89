import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skfractal.models._held_out import fit_spread, interval_around

GROUPS = np.arange(6).repeat([1, 2, 5, 10, 20, 40])


def errors(rng, groups, shared):
    return rng.normal(rng.normal(0, shared, groups.max() + 1)[groups], 1)


@pytest.mark.parametrize("shared", [0, 1, 5])
def test_coverage_with_specimens_of_uneven_size(shared):
    rng = np.random.default_rng(0)
    residuals = np.column_stack([errors(rng, GROUPS, shared) for _ in range(400)])
    _, upper = interval_around(0, fit_spread(residuals, GROUPS), 0.9).T
    assert 0.85 < np.mean(2 * stats.norm.cdf(upper / np.hypot(shared, 1)) - 1) < 0.96


def test_outputs_are_independent_and_free_of_their_unit():
    residuals = errors(np.random.default_rng(1), GROUPS, 1)
    alone = interval_around(np.zeros(3), fit_spread(residuals, GROUPS), 0.8)
    units = np.array([1e-30, 1e30, 0])
    together = interval_around(
        np.zeros((3, 3)), fit_spread(np.outer(residuals, units), GROUPS), 0.8
    )
    assert_allclose(together, alone[:, np.newaxis] * units[:, np.newaxis])


def test_single_images_give_the_textbook_interval():
    values = np.array([0.1, -0.3, 0.5, 0.2])
    against_the_others = values - (values.sum() - values) / 3
    textbook = stats.t.ppf(0.95, 3) * values.std(ddof=1) * np.sqrt(1 + 1 / 4)
    assert_allclose(
        interval_around(0, fit_spread(against_the_others, np.arange(4)), 0.9), [-textbook, textbook]
    )
