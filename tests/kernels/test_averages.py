import naive_families
import naive_measures
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skfractal import FractalFeatures
from skfractal._images.stacking import stack_of_one
from skfractal._kernels.texture import pooling
from skfractal._kernels.texture.octaves import side_needed
from skfractal._kernels.texture.scan import ScanSettings, scan_images


def rough_image(shape, seed, hidden_share):
    rng = np.random.default_rng(seed)
    image = rng.normal(size=shape).cumsum(axis=0) + 5 * rng.random(shape) ** 4
    hidden = rng.random(shape) < hidden_share
    if hidden_share:
        hidden[shape[0] * 3 // 4 :, shape[1] * 2 // 3 :] = True
    return np.ma.array(image, mask=hidden)


def named(image, **parameters):
    extractor = FractalFeatures(**parameters)
    row = extractor.fit_transform([image])[0]
    return dict(zip(extractor.columns_, row, strict=True))


def assert_matches_the_definition(image, n_octaves):
    found = named(image, octaves=n_octaves, directional=True, hot_pixels="keep")
    assert found == pytest.approx(naive_families.averages(image, n_octaves), abs=1e-4)


@pytest.fixture
def small_tiles(monkeypatch, cold_cache):
    monkeypatch.setattr(pooling, "_TILE_SIDE", 1)
    monkeypatch.setattr(pooling, "_BLOCKS_IN_A_SLOT", 100)
    pooling.WholeTile.covering.cache_clear()
    yield
    pooling.WholeTile.covering.cache_clear()


@settings(max_examples=20)
@given(
    st.tuples(st.integers(48, 75), st.integers(48, 75)),
    st.integers(0, 2**32 - 1),
    st.sampled_from([0, 0.02, 0.2]),
)
def test_small_images_match_the_definition(shape, seed, hidden_share):
    assert_matches_the_definition(rough_image(shape, seed, hidden_share), 3)


@pytest.mark.parametrize("hidden_share", [0, 0.1])
@pytest.mark.parametrize(("shape", "n_octaves"), [((531, 101), 5), ((99, 543), 5), ((141, 135), 3)])
def test_tiles_leave_no_seam(shape, n_octaves, hidden_share, small_tiles):
    assert len(pooling.WholeTile.covering(shape, ScanSettings((n_octaves - 1,), None).block)) > 1
    assert_matches_the_definition(rough_image(shape, 0, hidden_share), n_octaves)


def test_tiles_leave_no_seam_in_quantiles_colour_or_hot_pixels(request):
    image = np.ma.dstack([rough_image((270, 141), seed, 0.02) for seed in range(3)])
    image[[0, 95, 96, 269], [0, 95, 98, 70]] = 999
    whole = named(image, octaves=3, extended=True)
    request.getfixturevalue("small_tiles")
    assert named(image, octaves=3, extended=True) == pytest.approx(whole, abs=1e-4)


@pytest.mark.parametrize("region", [np.s_[101:170, 133:201], np.s_[:61, -70:]])
def test_leaving_out_hidden_surroundings_changes_nothing(region):
    image = rough_image((256, 290), 0, 0)
    image.mask = True
    image.mask[region] = False
    assert_matches_the_definition(image, 4)


def test_an_octave_is_not_compared_with_one_further_away():
    stack = stack_of_one(rough_image((100, 100), 0, 0.2), 2)
    alone, after_a_gap = (
        next(scan_images(stack, ScanSettings(o, None)))[0] for o in ((3,), (1, 3))
    )
    assert_array_equal(after_a_gap[3::2], alone[2:])


@pytest.mark.parametrize(("octave", "side"), list(enumerate([20, 20, 40, 48, 96, 192])))
def test_the_side_needed_is_enough(octave, side):
    assert side_needed(octave) == side
    found = named(rough_image((side, side), 0, 0), octaves=[octave])
    assert all(value > np.log(1.1e-3) for name, value in found.items() if "q0.5" in name)


def test_hot_pixels_add_to_the_mean_square_of_the_spots():
    image = rough_image((64, 64), 0, 0).data
    image[[5, 20, 40, 63], [0, 9, 33, 50]], image[30, 30] = 500, -500
    means, _, covariance, _ = next(
        naive_measures.scan_octaves(naive_measures.without_hot_pixels(image), 1)
    )
    expected = np.log((1 + covariance.diagonal()[3:5] / means[3:5] ** 2) * [1 + 4 / 8, 1 + 1 / 5])
    found = named(image)
    assert [found["o0_hot_pixels"], found["o0_dead_pixels"]] == pytest.approx(expected, abs=1e-3)
