"""scikit-learn's own checks of the classifier and the regressor."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from skfractal import FractalClassifier, FractalFeatures, FractalRegressor
from skfractal._images.collection import holds_rows
from skfractal.models import _image_models

NOISE = np.random.default_rng(0).normal(size=(11, 20, 20))
PATTERNS = np.array([gaussian_filter(field, k % 3) for k, field in enumerate(NOISE)])
PATTERNS /= PATTERNS.std(axis=(1, 2), keepdims=True)


class RowsAsTextures(FractalFeatures):
    """Validates the checks' rows as flattened images, and then weighs a pattern by each column."""

    def _collect(self, X, *, reset):
        shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
        self.image_shape = 1, max(shape[-1], 1) if holds_rows(X) else 1
        rows = super()._collect(X, reset=reset)
        self.image_shape = 1, 1
        return [np.tensordot(np.resize([5, *row.ravel()], 11), PATTERNS, 1) for row in rows]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("extractor", [None, StandardScaler()], ids=["default", "table"])
@pytest.mark.parametrize("cls", [FractalClassifier, FractalRegressor])
def test_the_common_checks_pass(cls, extractor, monkeypatch):
    def default(**parameters):
        return RowsAsTextures(image_shape=(1, 1), **parameters)

    monkeypatch.setattr(_image_models, "FractalFeatures", default)
    expected = {
        "check_sample_weight_equivalence_on_dense_data": "a repeated row is more evidence",
        "check_sample_weight_equivalence_on_sparse_data": "images are never sparse",
    }
    if extractor is None:
        expected["check_dtype_object"] = "a dict may hold an image"
    model = cls(extractor, ignore=())  # views would take five times as long
    results = check_estimator(model, expected_failed_checks=expected, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert len(results) >= 45
