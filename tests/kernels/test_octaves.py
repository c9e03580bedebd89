import naive_measures
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skfractal._kernels.octaves import images
from skfractal._kernels.octaves.local_shapes import SHAPES
from skfractal._kernels.octaves.measure_maps import measure_maps
from skfractal._kernels.octaves.statistics import Statistics
from skfractal._kernels.octaves.walk import side_needed
from skfractal._kernels.stack import Stack


def rough_image(shape, seed, hidden_share):
    rng = np.random.default_rng(seed)
    image = rng.normal(size=shape).cumsum(axis=0) + 5 * rng.random(shape) ** 4
    hidden = rng.random(shape) < hidden_share
    if hidden_share:
        hidden[shape[0] * 3 // 4 :, shape[1] * 2 // 3 :] = True
    return np.ma.array(image, mask=hidden)


def as_stack(image):
    visible = (~image.mask).astype(np.uint8)[np.newaxis] if image.mask.any() else None
    return Stack(image.filled(0)[np.newaxis], visible)


def assert_matches_the_definition(image, n_octaves):
    (sums,), _, (unit,) = images.sum_images(as_stack(image), range(n_octaves), mend=False)
    scale = unit / (image.max() - image.min())
    for octave, literal in enumerate(naive_measures.scan_octaves(image, n_octaves)):
        found = Statistics(sums[octave, :, np.newaxis], octave)
        ours = (
            found.means[:8] * scale,
            found.codimensions(range(8)),
            found.covariance(range(13 if octave > 1 else 10)) * scale**2,
            found.direction * scale,
        )
        for values, expected in zip(ours, literal, strict=True):
            assert_allclose(values[..., 0], expected, rtol=1e-4, atol=1e-5 * abs(expected).max())


@given(
    st.tuples(st.integers(48, 75), st.integers(48, 75)),
    st.integers(0, 2**32 - 1),
    st.sampled_from([0, 0.02, 0.2]),
)
def test_small_images_match_the_definition(shape, seed, hidden_share):
    assert_matches_the_definition(rough_image(shape, seed, hidden_share), 3)


@pytest.mark.parametrize("hidden_share", [0, 0.1])
@pytest.mark.parametrize(("shape", "n_octaves"), [((531, 101), 5), ((99, 543), 5), ((141, 135), 3)])
def test_tiles_leave_no_seam(shape, n_octaves, hidden_share, monkeypatch):
    monkeypatch.setattr(images, "_TILE_SIDE", 1)
    monkeypatch.setattr(images, "_BLOCKS_IN_A_SLOT", 100)
    assert_matches_the_definition(rough_image(shape, 0, hidden_share), n_octaves)


@pytest.mark.parametrize("region", [np.s_[101:170, 133:201], np.s_[:61, -70:]])
def test_leaving_out_hidden_surroundings_changes_nothing(region):
    image = rough_image((256, 290), 0, 0)
    image.mask = True
    image.mask[region] = False
    assert_matches_the_definition(image, 4)


def test_an_octave_is_not_compared_with_one_further_away():
    stack = as_stack(rough_image((100, 100), 0, 0.2))
    (alone,), (after_a_gap,) = (images.sum_images(stack, o, mend=False)[0] for o in ([3], [1, 3]))
    assert_array_equal(after_a_gap[1], alone[0])


@pytest.mark.parametrize(("octave", "side"), list(enumerate([20, 20, 40, 48, 96, 192])))
def test_the_side_needed_is_enough(octave, side):
    assert side_needed(octave) == side
    sums, _, _ = images.sum_images(as_stack(rough_image((side, side), 0, 0)), [octave], mend=False)
    assert (Statistics(sums[0].T, octave).codimensions(range(8)) > 0).all()


def test_maps_lie_on_the_pixels_that_they_measure():
    image = rough_image((44, 80), 0, 0)
    image[30:] = np.ma.masked
    maps = measure_maps(as_stack(image), 0)
    expected, _ = naive_measures.shapes(naive_measures.without_hot_pixels(image)[1:-1, 1:-1])
    found = np.array([maps[name][0] for name in SHAPES])
    assert_allclose(found[:, 2:-2, 2:-2], expected, rtol=1e-3, atol=1e-4)
    assert np.isnan(found[:, [0, 1, -2, -1]]).all()


def test_a_dark_line_shows_in_the_coarse_map_of_dark_ridges():
    image = np.ma.array(np.ones((101, 110)), mask=False)
    image[:, 60:64] = 0
    ridges = measure_maps(as_stack(image), 3)["dark_ridge"][0]
    assert ridges.shape == image.shape
    assert_array_equal(np.flatnonzero(ridges[50] == np.nanmax(ridges)), range(60, 64))
