"""scikit-learn's own checks of an estimator, all of them."""

import inspect
import pickle
import re

import numpy as np
import pytest
from extractors import ESTIMATORS, EXTRACTORS
from sklearn.exceptions import SkipTestWarning
from sklearn.utils import estimator_checks, get_tags

from skfractal import GroupRidgeCV, ImageNormalizer, PCTransform, SequentialBackwardSelector
from skfractal._images.collection import holds_rows

CALLED_SEPARATELY = [
    "check_dataframe_column_names_consistency",
    "check_global_output_transform_pandas",
    "check_global_set_output_transform_polars",
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_set_output_transform_polars",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
]


class AnyWidth:
    """Take the checks' tiny rows, of whatever width, through the real validation as images."""

    def _collect(self, X, *, reset):
        self.image_shape, given = (1, _width(X)), self.image_shape
        try:
            return [self._enlarge(image) for image in super()._collect(X, reset=reset)]
        finally:
            self.image_shape = given

    def _enlarge(self, row):
        return row


class Tiling(AnyWidth):
    def _enlarge(self, row):
        return np.resize(np.append(np.abs(row), 1), (32, 37))


def _width(X):
    shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    return max(shape[-1], 1) if holds_rows(X) else 1


def for_checks(estimator, adapter):
    name = f"Checked{estimator.__name__}"
    globals()[name] = type(name, (adapter, estimator), {"__module__": __name__})  # for pickle
    return globals()[name](image_shape=(1, 1))


TRANSFORMERS = [
    *(for_checks(extractor, Tiling) for extractor in EXTRACTORS),
    for_checks(ImageNormalizer, AnyWidth),
    PCTransform(),
    PCTransform(standardize=True, whiten=True),
    SequentialBackwardSelector(),
    SequentialBackwardSelector(1),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [*TRANSFORMERS, GroupRidgeCV()], ids=repr)
def test_the_common_checks_all_run_and_pass(estimator):
    results = estimator_checks.check_estimator(estimator)
    skipped = {result["check_name"] for result in results if result["status"] != "passed"}
    assert skipped <= {"check_array_api_input"}
    assert len(results) >= 45


@pytest.mark.parametrize("cls", [*EXTRACTORS, ImageNormalizer])
def test_as_it_stands_an_extractor_says_that_it_takes_no_table(cls):
    with pytest.warns(SkipTestWarning, match="requires input"):
        estimator_checks.check_estimator(cls())
    with pytest.raises(ValueError, match="table"):
        cls().fit(np.ones((30, 30)))


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("check", CALLED_SEPARATELY)
@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=repr)
def test_names_and_output_containers(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "estimator", [t for t in TRANSFORMERS if get_tags(t).requires_fit], ids=repr
)
def test_names_need_a_fit(estimator):
    estimator_checks.check_get_feature_names_out_error(type(estimator).__name__, estimator)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_a_pickle_names_only_the_public_class(cls):
    stored = pickle.dumps(cls(), protocol=0)
    assert set(re.findall(rb"(?<!_)skfractal[\w.]*", stored)) == {b"skfractal"}
    assert inspect.getsource(cls).count(f"class {cls.__name__}(") == 1
