import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import CARPET, CASCADE, EDGES, NOISE, WEIGHTS, images

from skfractal import GeneralizedDimensions, MultifractalFluctuations, SingularitySpectrum
from skfractal._kernels import box_sums as masses

Q = [-128, -40, -3.3, 0, 0.5, 1, 15 / 14, 2, 15, 60, 128]
SIZES = st.tuples(st.floats(1, 2), st.floats(2.5, 4), st.floats(4.5, 6))
DEFINITIONS = [
    (GeneralizedDimensions, naive.dimensions, 1e-8),
    (MultifractalFluctuations, naive.fluctuations, 1e-7),
    (SingularitySpectrum, naive.spectrum, 1e-6),
]


@pytest.mark.parametrize(("extractor", "definition", "tolerance"), DEFINITIONS)
@given(image=images(), r=SIZES, edges=EDGES)
def test_features_follow_the_definition(extractor, definition, tolerance, image, r, edges):
    found = extractor(Q, r, edges).fit_transform([image])[0]
    assert_allclose(found, definition(image, Q, r, edges), atol=tolerance, rtol=0)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("dtype", [np.uint16, np.float64])
@pytest.mark.usefixtures("cold_cache")
def test_an_image_of_many_strips_follows_the_definition(dtype, masked, monkeypatch):
    monkeypatch.setattr(masses, "_BOXES_PER_STRIP", 5000)
    masses._lay_out.cache_clear()
    image = (NOISE[:201].astype(int) * 257).astype(dtype)
    image[100:140, 200:] = 0
    image[120, 230] = 1
    image = np.ma.array(image, mask=masked & (NOISE.T[:201] < 20))
    extractor = GeneralizedDimensions(q=[-40, -1, 0, 2, 60]).fit([image])
    expected = naive.dimensions(image, extractor.q_, extractor.r_)
    assert_allclose(extractor.transform([image])[0], expected, atol=1e-10, rtol=0)


@pytest.mark.parametrize("scale", [np.uint8(1), 1 / 255])
def test_a_full_size_image_with_a_dark_corner_follows_the_definition(scale):
    image = np.random.default_rng(2).integers(100, 256, (1200, 1600), dtype=np.uint8) * scale
    image[-60:, -60:] = 0
    image[-20, -20] = scale
    q, r = [-40, -5, 0, 15, 60], np.geomspace(4, 75, 67)[::6]
    found = GeneralizedDimensions(q, r).fit_transform([image])[0]
    assert_allclose(found, naive.dimensions(image, q, r), atol=1e-10, rtol=0)


def test_the_cascade_has_its_analytic_dimensions_and_tidy_names():
    extractor = GeneralizedDimensions(np.arange(-5, 5.1, 0.1), r=2 ** np.arange(1, 7))
    values = extractor.fit_transform([CASCADE])[0]
    found = dict(zip(extractor.get_feature_names_out(), values, strict=True))
    assert len(found) == 101
    assert max(map(len, found)) == len("D_q-4.9")
    assert_allclose(
        [found[f"D_q{q}"] for q in (0, 1, 2, -5)], [2, 1.84644, 1.73697, 2.77686], atol=1e-5
    )


def test_the_cascade_has_its_analytic_spectrum():
    q = np.linspace(-10, 10, 21)
    shares = WEIGHTS.ravel() ** q[:, np.newaxis]
    shares /= shares.sum(axis=1, keepdims=True)
    alpha, f = -shares @ np.log2(WEIGHTS.ravel()), -(shares * np.log2(shares)).sum(axis=1)
    spectrum = SingularitySpectrum(q, r=2 ** np.arange(7))
    assert_allclose(spectrum.fit_transform([CASCADE])[0], [*alpha, *f], atol=1e-9)

    low, centre, high = alpha[-1], alpha[10], alpha[0]
    summary = [centre, low, high, high - low, ((centre - low) - (high - centre)) / (high - low)]
    assert_allclose(spectrum.set_params(output="summary").fit_transform([CASCADE])[0], summary)


def test_the_carpet_survives_sizes_that_miss_whole_numbers():
    found = GeneralizedDimensions(r=np.geomspace(3, 81, 4)).fit_transform([CARPET])
    assert_allclose(found, np.log(8) / np.log(3), atol=1e-10)


def test_dimensions_are_smooth_through_one():
    offsets = np.array([-1e-3, -1.01e-4, -0.99e-4, -1e-8, 0, 1e-6, 0.99e-4, 1.01e-4, 1e-3])
    found = GeneralizedDimensions(1 + offsets).fit_transform([CASCADE])[0]
    assert_allclose(found, np.polyval(np.polyfit(offsets, found, 2), offsets), atol=1e-9, rtol=0)


@pytest.mark.parametrize("scale", [1e-9, 1e-300, 1e300])
def test_masses_need_no_scale(scale):
    found = GeneralizedDimensions().fit_transform([NOISE, NOISE * scale])
    assert_allclose(found[1], found[0], atol=1e-11, rtol=0)


def test_fluctuations_that_are_zero_in_theory_are_exactly_zero():
    found = MultifractalFluctuations(q=[0, 1, 1 + 1e-14]).fit_transform([NOISE, NOISE[:201] / 255])
    assert_array_equal(found, 0)
    assert_array_equal(MultifractalFluctuations().fit_transform([np.full((200, 300), 0.3)]), 0)


def test_columns_run_over_r_within_q():
    extractor = MultifractalFluctuations().fit([NOISE])
    names = extractor.get_feature_names_out()
    assert len(set(names)) == 1005
    assert list(names[[0, 1, 67, -1]]) == ["f_q0_r4", "f_q0_r4.182", "f_q1.071_r4", "f_q15_r75"]
    alone = MultifractalFluctuations(q=extractor.q_[1]).fit_transform([NOISE])
    assert_array_equal(extractor.transform([NOISE])[:, 67:134], alone)


def test_an_image_with_mass_only_outside_the_whole_boxes_is_refused():
    image = np.zeros((10, 10))
    image[9, 9] = 1
    with pytest.raises(ValueError, match="Image 0: it has no mass in any box of size 3"):
        GeneralizedDimensions(r=[2, 3]).fit_transform([image])
