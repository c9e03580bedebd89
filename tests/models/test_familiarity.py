import numpy as np
import pytest
from scipy.spatial.distance import cdist

from skfractal import FractalFeatures, Lacunarity
from skfractal.models._familiarity import MAX_IMAGES, fine_columns, fit_familiarity, is_unfamiliar

MIXING = np.random.default_rng(0).normal(size=(20, 80))
KINDS = 3 * np.random.default_rng(1).normal(size=(4, 20))


def specimens(rng, n_specimens, n_images, kinds=KINDS):
    """Features of specimens that are of a few kinds, with an offset for each specimen."""
    groups = np.arange(n_specimens).repeat(n_images)
    own = kinds[np.arange(n_specimens) % len(kinds)] + rng.normal(0, 0.5, (n_specimens, 20))
    hidden = rng.normal(own[groups], 0.5)
    return rng.normal(hidden @ MIXING), groups


@pytest.mark.parametrize("with_groups", [True, False])
@pytest.mark.parametrize("n_images", [6, 50])
def test_new_specimens_pass_and_new_kinds_do_not(with_groups, n_images):
    rng = np.random.default_rng(2)
    features, groups = specimens(rng, 32, n_images)
    known = fit_familiarity(features, groups if with_groups else None)
    assert len(known["places"]) <= MAX_IMAGES
    if with_groups or n_images == 6:  # 50 lookalikes are more than are held out together
        assert is_unfamiliar(known, specimens(rng, 400, 3)[0]).mean() <= 0.03
    assert is_unfamiliar(known, specimens(rng, 40, 1, 3 * rng.normal(size=(40, 20)))[0]).all()


def test_many_classes_of_two_images():
    rng, kinds = np.random.default_rng(3), 3 * np.random.default_rng(4).normal(size=(90, 20))
    known = fit_familiarity(specimens(rng, 180, 1, kinds)[0], classes=np.arange(180) % 90)
    assert is_unfamiliar(known, specimens(rng, 900, 1, kinds)[0]).mean() <= 0.03


def test_units_constant_columns_and_batch_mates_change_nothing():
    rng = np.random.default_rng(5)
    features, groups = specimens(rng, 12, 5)
    new = specimens(rng, 50, 1)[0] + np.linspace(0, 12, 50)[:, np.newaxis]
    expected = is_unfamiliar(fit_familiarity(features, groups), new)
    assert 5 < expected.sum() < 45

    def changed(table):
        return np.column_stack([table * np.geomspace(1e-9, 1e9, 80), np.full(len(table), 0.1)])

    known = fit_familiarity(changed(features), groups)
    assert [is_unfamiliar(known, row[np.newaxis])[0] for row in changed(new)] == expected.tolist()


def test_spacing_is_the_mean_distance_to_five_images_of_other_specimens():
    features, groups = np.random.default_rng(6).normal(size=(60, 1)), np.arange(60) % 3
    distances = cdist(features, features) / features.std() / np.sqrt(1.5)  # 1.5 is 1 + shrinkage
    distances[groups[:, np.newaxis] == groups] = np.inf
    expected = np.sort(distances)[:, :5].mean(axis=1)
    expected = np.maximum(expected, np.median(expected) / 2)
    np.testing.assert_allclose(fit_familiarity(features, groups)["spacing"], expected, atol=2e-3)


@pytest.mark.parametrize("n_columns", [1, 3, 30, 300])
def test_false_alarms_on_independent_rows_of_one_kind(n_columns):
    rng = np.random.default_rng(8)
    tables = rng.normal(size=(5, 1200, n_columns))
    assert (
        np.mean([is_unfamiliar(fit_familiarity(table[:200]), table[200:]) for table in tables])
        <= 0.03
    )


def test_a_slight_departure_in_the_fine_columns_is_not_drowned_by_the_rest():
    rng = np.random.default_rng(9)

    def with_coarse(fine):
        return np.hstack([fine, rng.normal(size=(len(fine), 30)).repeat(10, axis=1)])

    def images(n_images):
        return with_coarse(rng.normal(rng.normal(size=(n_images, 4)) @ MIXING[:4], 0.1))

    training, strangers = images(300), with_coarse(rng.normal(0, 0.15, (100, 80)))
    known = fit_familiarity(training, fine=np.arange(80))
    assert is_unfamiliar(known, images(500)).mean() <= 0.03
    assert is_unfamiliar(known, strangers).mean() > 0.9
    assert is_unfamiliar(fit_familiarity(training), strangers).mean() < 0.5


def test_fine_columns_are_those_of_octaves_0_and_1():
    images = np.random.default_rng(10).integers(0, 256, (2, 48, 48), dtype=np.uint8)
    n_fine = FractalFeatures(octaves=2).fit_transform(images).shape[1]
    assert fine_columns(FractalFeatures(octaves=4).fit(images)).tolist() == list(range(n_fine))
    assert fine_columns(FractalFeatures(octaves=[2, 3]).fit(images)) is None
    assert fine_columns(Lacunarity()) is None


def test_specimens_of_one_or_two_images_leave_a_limit():
    rng = np.random.default_rng(11)
    features = rng.normal(size=(3, 80))[[0, 0, 0, 0, 1]] + rng.normal(0, 1e-3, (5, 80))
    known = fit_familiarity(features, np.array([0, 0, 0, 0, 1]))
    assert is_unfamiliar(known, np.full((1, 80), 100.0)).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_images", [1, 2, 5, 30])
@pytest.mark.parametrize("spread", [0, 1])
def test_few_or_identical_training_images_are_familiar(n_images, spread):
    features = np.random.default_rng(7).normal(1, spread, (n_images, 40))
    assert not is_unfamiliar(fit_familiarity(features), features).any()
