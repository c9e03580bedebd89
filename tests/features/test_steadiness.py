"""A change that nobody can see barely moves the classical features of real images."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from skimage import data

from skfractal import (
    BoxCountingFeatures,
    DetrendedFluctuations,
    GeneralizedDimensions,
    Lacunarity,
    SingularitySpectrum,
)

Q = [-2, 0, 2]
GREY = [
    BoxCountingFeatures(output="dimension"),
    GeneralizedDimensions(Q),
    SingularitySpectrum(Q),
    Lacunarity(),
    DetrendedFluctuations(Q),
]
SHAPES = [BoxCountingFeatures(method="binary", output="dimension"), *GREY[1:4]]
CASES = [(each, getattr(data, name)()[:300, :280]) for each in GREY for name in ("grass", "coins")]
CASES += [(each, ~data.horse() * np.uint8(255)) for each in SHAPES]


@pytest.mark.filterwarnings("ignore::skfractal.NoScalingWarning")
@pytest.mark.parametrize(("extractor", "image"), CASES)
def test_invisible_changes(extractor, image):
    rng, file = np.random.default_rng(0), io.BytesIO()
    Image.fromarray(image).save(file, "jpeg", quality=95)
    nudged = np.array([image] * 5)
    nudged[range(5), *rng.integers(image.shape, size=(5, 2)).T] ^= 1
    expected = extractor.fit_transform([image])[[0] * 5]
    assert_allclose(extractor.transform(nudged), expected, atol=1e-3)
    assert_allclose(extractor.transform([file.getvalue(), image[1:]]), expected[:2], atol=0.02)
    # By definition, grids start at the top left, and segments are summed from there.
    flips = [image[::-1], image[:, ::-1], image.T]
    assert_allclose(extractor.transform(flips), expected[:3], atol=0.1)
