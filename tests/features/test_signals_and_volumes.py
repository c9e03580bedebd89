from fractions import Fraction
from functools import reduce

import naive
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import EDGES

from skfractal import (
    BoxCountingFeatures,
    GeneralizedDimensions,
    Lacunarity,
    MultifractalFluctuations,
    SingularitySpectrum,
    set_cache_size,
)
from skfractal._kernels import box_sums, cubes

EXTRACTORS = [
    BoxCountingFeatures,
    GeneralizedDimensions,
    MultifractalFluctuations,
    SingularitySpectrum,
    Lacunarity,
]
SPONGE = reduce(np.kron, [(np.indices((3, 3, 3)) == 1).sum(axis=0) < 2] * 4)
CANTOR = reduce(np.kron, [np.array([True, False, True])] * 8)
SIZES = st.lists(st.integers(1, 5), min_size=2, max_size=3, unique=True)
few = settings(max_examples=20)


@st.composite
def arrays(draw):
    """Signals and volumes with empty parts and mass in the first corner, some of them masked."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    shape = rng.integers(6, 12, 3) if draw(st.booleans()) else rng.integers(20, 90, 1)
    values = rng.integers(0, 256, shape) * (rng.random(shape) < rng.choice([0.1, 1]))
    values.flat[0] = 200
    values = values.astype(np.uint8) if draw(st.booleans()) else values / 256
    hidden = (rng.random(shape) < 0.15) | (np.indices(shape).min(axis=0) > 0.6 * shape.min())
    hidden[(slice(3),) * len(shape)] = False
    return np.ma.array(values, mask=hidden) if draw(st.booleans()) else values


def measure(extractor, array, **parameters):
    return extractor(ndim=array.ndim, **parameters).fit_transform([array])[0]


@few
@given(arrays(), SIZES, EDGES, st.integers(1, 2))
def test_counts_follow_the_definition(array, r, edges, n):
    white, shifts = 255 if array.dtype == np.uint8 else 1, [Fraction(k, n) for k in range(n)]
    common = {"r": r, "edges": edges, "n_offsets": n, "output": "counts"}
    assert_allclose(
        measure(BoxCountingFeatures, array, pj=0.3, data_range=white, **common),
        np.mean([naive.cube_counts(array, r, 0.3, edges, white, s) for s in shifts], axis=0),
    )
    assert_allclose(
        measure(BoxCountingFeatures, array, method="binary", threshold=0.7 * white, **common),
        np.mean([naive.shape_counts(array, r, 0.7 * white, edges, s) for s in shifts], axis=0),
    )


@few
@given(arrays(), st.tuples(st.floats(1, 2), st.floats(2.5, 4), st.floats(4.5, 5)), EDGES)
def test_dimensions_follow_the_definition(array, r, edges):
    q = [-40, -1, 0, 1, 2, 60]
    found = measure(GeneralizedDimensions, array, q=q, r=r, edges=edges)
    assert_allclose(found, naive.dimensions(array, q, r, edges), atol=1e-8, rtol=0)


@few
@given(arrays(), SIZES)
def test_lacunarity_follows_the_definition(array, r):
    assert_allclose(measure(Lacunarity, array, r=r), naive.lacunarity(array, r), rtol=1e-10)


@pytest.mark.usefixtures("cold_cache")
def test_a_masked_volume_taken_in_many_slabs_follows_the_definition(monkeypatch):
    monkeypatch.setattr(cubes, "SLAB_BYTES", 1)
    monkeypatch.setattr(box_sums, "_FLATTENED_PIXELS", 1)
    rng = np.random.default_rng(0)
    values = rng.integers(0, 256, (110, 38, 37), dtype=np.uint8) // rng.integers(1, 9, (110, 1, 1))
    volume = np.ma.array(values.astype(np.uint8), mask=rng.random(values.shape) < 0.45)
    r, q = [6, 17, 35], [-5, 2]
    found = measure(BoxCountingFeatures, volume, r=r, output="counts", edges="keep")
    assert_allclose(found, naive.cube_counts(volume, r, edges="keep"))
    assert_allclose(
        measure(GeneralizedDimensions, volume, q=q, r=r), naive.dimensions(volume, q, r)
    )


@pytest.mark.parametrize(("shape", "n_parts"), [(SPONGE, 20), (CANTOR, 2)])
def test_the_menger_sponge_and_the_cantor_set(shape, n_parts):
    dimension, boxes = np.log(n_parts) / np.log(3), {"method": "binary", "output": "dimension"}
    assert_allclose(measure(BoxCountingFeatures, shape, r=[1, 3, 9, 27], **boxes), dimension)
    assert_allclose(measure(GeneralizedDimensions, shape, r=[3, 9, 27]), dimension)
    moved = np.pad(shape, (2, 5))
    assert_allclose(measure(BoxCountingFeatures, moved, **boxes), dimension, atol=0.1)
    assert_allclose(measure(GeneralizedDimensions, moved, q=range(-10, 11)), dimension, atol=0.15)


@pytest.mark.parametrize(("ndim", "levels"), [(1, 12), (3, 5)])
def test_cascades_have_their_closed_form(ndim, levels):
    weights = np.arange(1.0, 2**ndim + 1)
    weights /= weights.sum()
    cascade, q = reduce(np.kron, [weights.reshape((2,) * ndim)] * levels), np.array([-9, 0, 2, 30])
    expected = np.log2((weights ** q[:, np.newaxis]).sum(axis=1)) / (1 - q)
    assert_allclose(measure(GeneralizedDimensions, cascade, q=q, r=[1, 2, 4, 16]), expected)


@pytest.mark.parametrize("shape", [(1001,), (33, 41, 37)])
def test_what_is_flat_has_the_dimension_of_its_space(shape):
    flat = np.full(shape, 9, np.uint8)
    assert_allclose(measure(GeneralizedDimensions, flat), len(shape))
    assert_allclose(measure(BoxCountingFeatures, flat, output="dimension"), len(shape))
    assert_array_equal(measure(MultifractalFluctuations, flat), 0)
    assert_allclose(measure(Lacunarity, flat), 1)


def test_a_tiff_of_many_pages_is_a_volume(tmp_path):
    tifffile.imwrite(tmp_path / "sponge.tif", SPONGE * np.uint8(255))
    counter = BoxCountingFeatures([3, 9], method="binary", output="counts", ndim=3)
    assert_array_equal(counter.fit_transform([tmp_path / "sponge.tif"]), [[20**3, 20**2]])


@pytest.mark.usefixtures("cold_cache")
@pytest.mark.parametrize("extractor", EXTRACTORS)
@pytest.mark.parametrize("shape", [(300,), (64, 64), (190, 190), (12, 13, 14)])
def test_a_row_is_the_same_whatever_its_batch_and_the_cache(extractor, shape):
    rng = np.random.default_rng(1)
    stack = rng.integers(0, 256, (40 if shape == (64, 64) else 4, *shape), dtype=np.uint8)
    stack[1] = 255 * (stack[1] > 99)
    stack[2] //= 16
    fitted = extractor(ndim=len(shape)).fit(stack)
    together = fitted.transform(stack)
    set_cache_size(0)
    assert_array_equal(together, [fitted.transform([image])[0] for image in stack])
