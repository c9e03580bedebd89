import gzip
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import sklearn
from extractors import ESTIMATORS
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import skfractal
from skfractal import make_fractal_pipeline
from skfractal.fractography import CrackGrowthRegressor

FILES = sorted(Path(__file__).parent.glob("*.pickle.gz"))


RELEASES = sorted({path.name.split("-")[0] for path in FILES} | {skfractal.__version__})


@pytest.fixture(params=RELEASES)
def stored(request):
    path = Path(__file__).with_name(f"{request.param}-sklearn-{sklearn.__version__}.pickle.gz")
    if not path.exists() and not request.config.getoption("--require-stored-models"):
        pytest.skip("stored on another scikit-learn")
    return pickle.loads(gzip.decompress(path.read_bytes()))


@pytest.mark.parametrize("stored_again", [False, True])
def test_stored_estimators_open_and_answer_the_same(stored, stored_again):
    calls = pickle.loads(pickle.dumps(stored)) if stored_again else stored
    for model, method, arguments, expected in calls:
        found = getattr(model, method)(*arguments)
        if expected.dtype.kind == "f":
            assert_allclose(found, expected, rtol=1e-4, atol=1e-5 * abs(expected).max())
        else:
            assert_array_equal(found, expected)


def test_stored_estimators_have_every_parameter(stored):
    for model, *_ in stored:
        assert repr(clone(model)) == repr(model)


@pytest.mark.parametrize("cls", [*ESTIMATORS, CrackGrowthRegressor, make_fractal_pipeline])
def test_a_pickle_records_the_version_that_made_it(cls):
    assert cls().__getstate__()["_skfractal_version"] == skfractal.__version__


def test_stored_estimators_name_no_private_module():
    assert FILES
    for path in FILES:
        modules = set(re.findall(rb"(?<!_)skfractal[a-z_.]*", gzip.decompress(path.read_bytes())))
        assert modules == {b"skfractal", b"skfractal.fractography"}


def test_a_model_from_a_later_release_says_so():
    with pytest.warns(UserWarning, match=r"stored by skfractal 9\.0\.0"):
        skfractal.Lacunarity().__setstate__({"_skfractal_version": "9.0.0"})


def test_a_normalizer_of_the_first_release_keeps_its_output_container():
    stored = object.__new__(skfractal.ImageNormalizer)
    stored.__setstate__({"window": 3, "_sklearn_output_config": {"transform": "pandas"}})
    assert stored.transform([np.eye(4)]).columns.tolist() == ["image"]


@pytest.mark.parametrize("version", ["1.0rc1", "0.4.dev0"])
def test_a_version_need_not_be_plain_numbers(version):
    with pytest.warns(UserWarning, match=f"stored by skfractal {version}"):
        skfractal.Lacunarity().__setstate__({"_skfractal_version": version})
