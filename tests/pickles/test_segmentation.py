import gzip
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from skfractal import FractalSegmenter

FOLDER = Path(__file__).parent


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("index", [0, 1], ids=["grey", "colour"])
def test_a_stored_segmenter_keeps_its_probabilities(index):
    with gzip.open(FOLDER / "segmenters" / "0.2.0.pkl.gz") as file:
        segmenter, image, expected = pickle.load(file)[index]
    assert isinstance(segmenter, FractalSegmenter)
    assert_allclose(segmenter.predict_proba([image])[0, ::4, ::4], expected, atol=1e-3)
    assert segmenter.predict([image[:30, :40]]).shape == (1, 30, 40)
    with pytest.raises(ValueError, match="fit it again"):
        segmenter.flag_unfamiliar([image])
